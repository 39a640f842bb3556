"""`adopt` on live boards, and the tasks that follow it."""

import platform
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from crosskern.elf import read_elf_file
from tests.support import mali

SOURCE = Path(__file__).with_name("musl_shell.c")


def profile(project, name):
    return tomllib.loads((project.root / "boards" / f"{name}.toml").read_text())


@pytest.mark.slow
def test_an_adopted_board_passes_its_tests_and_is_remembered(project, dropbear):
    env = {"CROSSKERN_SSH_CONFIG": str(dropbear.ssh_config)}
    words = ("adopt", "--name", "bench", "--at", dropbear.at, "test", "--program", "vector_add")
    records = project.invoke(*words, "--json", env=env).records
    assert {(r["task"], r["board"], r["ok"]) for r in records} == {
        ("adopt", "bench", True),
        ("test", "bench", True),
    }
    assert profile(project, "bench")["libc"]["version"] == platform.libc_ver()[1]
    [later] = project.invoke("shell", "--command", "true", "--json", env=env).records
    assert later["board"] == "bench"


@pytest.mark.slow
def test_never_replaces_a_profile_silently(project, tmp_path):
    env = mali.environment(tmp_path)
    adopt = ("adopt", "--name", "bench", "--at", "local")
    project.invoke(*adopt, env=env)
    assert "up to date" in project.invoke(*adopt, env=env).stdout
    path = project.root / "boards/bench.toml"
    edited = path.read_text() + "\n[deploy]\nkeep_releases = 9\n"
    path.write_text(edited)
    refused = project.invoke("adopt", "--name", "BENCH", "--at", "local", env=env, code=2)
    assert "-keep_releases = 9" in refused.output
    assert path.read_text() == edited
    project.invoke(*adopt, "--force", env=env)
    assert "keep_releases" not in path.read_text()
    assert path.with_name("bench.toml.1.old").read_text() == edited


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--at", "local"], "add --name"),
        (["--name", "../x", "--at", "local"], "cannot be a board's name"),
        (["--name", "RK3288", "--at", "local"], "bundled profile"),
        (["--name", "bench"], "--at"),
    ],
)
def test_bad_flags_write_nothing(project, words, message):
    assert message in project.invoke("adopt", *words, code=2).output
    assert not (project.root / "boards").exists()


@pytest.mark.emulator
def test_an_rk3288_with_a_lying_uname_and_a_noexec_home(project, fresh_board):
    mali.install(fresh_board, "vendor")
    fresh_board.run("rm /bin/uname; mount -o bind /root /root; mount -o remount,bind,noexec /root")
    fresh_board.put({"/bin/uname": "#!/bin/sh\nbusybox uname $* | sed s/armv7l/aarch64/\n"})
    words = ("adopt", "--name", "bench", "--at", fresh_board.at, "run", "--program", "vector_add")
    records = project.invoke(*words, "validate", "--json", env=fresh_board.env).records
    assert (records[-1]["ok"], records[-1]["device"]) == (True, "Mali-T760")
    written = profile(project, "bench")
    assert (written["extends"], written["cpu"]["arch"]) == ("rk3288", "arm")
    assert written["libc"] == {"kind": "glibc", "version": "2.36"}
    assert written["opencl"]["max_work_items"] == [256, 16, 1]
    assert written["deploy"] == {"folder": "/data/crosskern"}


@pytest.mark.emulator
def test_a_musl_board_is_recognised_and_built_for(project, fresh_board, tmp_path):
    zig = [sys.executable, "-m", "ziglang", "cc", "-target", "arm-linux-musleabihf", "-O2"]
    subprocess.run([*zig, "-dynamic", SOURCE, "-o", tmp_path / "sh"], check=True)
    fresh_board.put({"/bin/musl-sh": tmp_path / "sh"})
    fresh_board.run("cp /opt/tools/ld-musl-* /lib && mv /bin/musl-sh /bin/sh")
    project.write("host_src/hello/main.c", '#include <stdio.h>\nint main(void) { puts("hi"); }\n')
    words = ("adopt", "--name", "alpine", "--at", fresh_board.at, "run")
    ran = project.invoke(*words, env=fresh_board.env)
    assert "hi\n" in ran.stdout
    assert "no GPU answers" in ran.stdout  # Debian's PoCL is for glibc
    written = profile(project, "alpine")
    assert (written["libc"], written["cpu"]["model"]) == ({"kind": "musl"}, "cortex-a15")
    built = read_elf_file(project.root / "build/alpine/hello/hello")
    assert built.interpreter == "/lib/ld-musl-armhf.so.1"
