"""An emulated board from its first start to its end."""

import os
import shutil
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from crosskern.emulator import Emulator, debian
from crosskern.errors import BadInput, Unreachable
from tests.support.emulator import EmulatedBoard
from tests.support.ssh import wait_until


def run(emulator, script):
    board = EmulatedBoard(emulator, emulator.start())
    try:
        return board.run(script)
    finally:
        board.close()


@pytest.mark.emulator
def test_keeps_its_disk_through_a_reboot_a_power_cut_and_idleness(own_emulator, project):
    with ThreadPoolExecutor() as pool:
        [endpoint] = set(pool.map(lambda _: Emulator("arm").start(), range(4)))
    [state] = project.invoke("emulator", "--board", "rk3288", "--json").records
    assert (state["running"], state["at"]) == (True, endpoint.at)

    boot = "cat /proc/sys/kernel/random/boot_id"
    first = run(own_emulator, f"echo kept >file; sync; {boot}; (sleep 1; reboot -f) &>/dev/null &")
    wait_until(
        lambda: "reboot: " in (own_emulator.folder / "console.log").read_text(), "it reboots"
    )
    assert run(own_emulator, boot) != first
    assert own_emulator.state().pid == state["pid"]

    os.kill(state["pid"], 9)
    wait_until(lambda: not own_emulator.state().running, "the power is off")
    assert "starts again with its changes" in project.invoke("emulator").stdout

    impatient = Emulator("arm", idle_seconds=2)
    port = int(impatient.start().at.rpartition(":")[2])
    with socket.create_connection(("127.0.0.1", port)):
        pid = impatient.state().pid
        assert run(impatient, "cat file") == "kept\n"
        time.sleep(3.5)
        assert impatient.state().pid == pid, "it ended while a connection was open"
    wait_until(lambda: not impatient.state().running, "it ends itself")
    assert impatient.state().has_disk

    own_emulator._power_on()
    pid = own_emulator.state().pid
    assert "discarded" in project.invoke("emulator", "--stop", "--board", "rk3288").stdout
    assert not own_emulator.folder.exists()
    wait_until(lambda: not command_line(pid), "qemu has gone")


def command_line(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/cmdline").read_bytes()
    return b""


@pytest.mark.emulator
def test_a_board_that_cannot_boot_says_so(own_emulator):
    own_emulator._make_disk()
    os.truncate(own_emulator.folder / "disk.img", 1024)
    with pytest.raises(Unreachable, match=r"(?s)did not boot.*--stop.*/changes failed"):
        own_emulator.start()
    assert not own_emulator.state().running


@pytest.mark.emulator
@pytest.mark.parametrize("fixture", ["emulated_board", "emulated_board64"])
def test_is_a_minimal_board(request, fixture):
    board = request.getfixturevalue(fixture)
    tools = "ldd readelf clinfo scp sftp-server rsync python3 bash gcc gdbserver ldconfig"
    found = board.run(f"uname -m; for t in {tools}; do command -v $t; done; true").split()
    machine = {"arm": "armv7l"}.get(board.arch, board.arch)
    assert found == [machine, "/usr/bin/gdbserver", "/sbin/ldconfig"]


@pytest.mark.emulator
def test_a_64_bit_profile_gets_the_64_bit_board(project, emulated_board64):
    words = ("--board", "rk3588", "--at", "emulator", "--program", "vector_add", "--json")
    records = project.invoke("run", *words, "--timeout", 600, "validate").records
    assert [(record["ok"], record["emulated"]) for record in records] == [(True, True)] * 2
    project.invoke("undeploy")


@pytest.mark.emulator
def test_only_this_users_key_on_loopback_gets_in(emulated_board):
    port = int(emulated_board.at.rpartition(":")[2])
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
    listening = [row[1] for row in rows if row[1].endswith(f":{port:04X}") and row[3] == "0A"]
    assert listening == [f"{socket.htonl(0x7F000001):08X}:{port:04X}"]
    assert emulated_board.ssh_config.parent.stat().st_mode & 0o077 == 0

    login = ["ssh", "-F", emulated_board.ssh_config, f"ssh://{emulated_board.at}"]
    assert subprocess.run([*login, "true"]).returncode == 0
    keyless = [*login, "-oPubkeyAuthentication=no", "true"]
    assert "denied (publickey)" in subprocess.run(keyless, capture_output=True, text=True).stderr


def test_a_disk_of_a_newer_release_is_refused_and_kept(tmp_path, monkeypatch):
    monkeypatch.setenv("CROSSKERN_CACHE", str(tmp_path))
    emulator = Emulator("arm")
    emulator.folder.mkdir()
    for name in ("disk.img", "format"):
        (emulator.folder / name).write_text("2")
    with pytest.raises(BadInput, match="another version of crosskern"):
        emulator.start()
    assert emulator.state().has_disk


def test_missing_programs_give_the_install_command(tmp_path, monkeypatch):
    for name in ("dpkg-deb", "tar"):
        (tmp_path / name).symlink_to(shutil.which(name))
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("CROSSKERN_CACHE", str(tmp_path / "cache"))
    with pytest.raises(BadInput, match=r"apt-get install mmdebstrap qemu-system-arm$"):
        Emulator("aarch64").start()


def test_a_mirror_without_debian_is_a_clear_error(tmp_path, monkeypatch):
    monkeypatch.setenv("CROSSKERN_DEBIAN_MIRROR", f"copy://{tmp_path}")
    with pytest.raises(Unreachable, match="could not be downloaded"):
        debian.download("armhf", ["busybox"], tmp_path / "debs")


def test_the_task_starts_nothing_and_refuses_what_it_cannot_emulate(project, tmp_path):
    env = {"CROSSKERN_CACHE": str(tmp_path / "cache")}
    records = project.invoke("emulator", "--stop", "--json", env=env).records
    assert [(r["arch"], r["running"]) for r in records] == [("arm", False), ("aarch64", False)]
    refused = project.invoke("emulator", "--board", "x86-nvidia", env=env, code=2)
    assert "no emulated board for x86_64" in refused.output
    named = project.invoke("emulator", "--stop", env=env | {"CROSSKERN_EMULATOR": "../x"}, code=2)
    assert "cannot be the name" in named.output
