"""Odd boards, and links that break."""

import os
import random
import shutil
import socket
import stat
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import paramiko
import pytest

from crosskern.errors import ProgramFailed, Unreachable
from crosskern.transport import connect, launch, link, master
from tests.support.ssh import SERVERS, proxy, ssh_server, wait_until


@pytest.mark.parametrize("name", SERVERS)
@pytest.mark.parametrize(("shell", "file"), [("bash", ".bashrc"), ("tcsh", ".tcshrc")])
def test_noisy_login_shells(kind, name, sshd, shell, file):
    with ssh_server(name, like=sshd, shell=f"/bin/{shell}") as server:
        (server.home / file).write_text("sh -c 'echo warning >&2'\necho -n Welcome\n")
        with connect(server.at, kind=kind, ssh_config=server.ssh_config) as board:
            done = board.run('printf %s "$1"\necho e >&2', "it's\n!\\")
        assert (done.status, done.stdout, done.stderr) == (0, b"it's\n!\\", b"e\n")


def test_an_account_that_runs_no_commands(reach, sshd):
    with ssh_server("openssh", like=sshd, options=["ForceCommand echo Go away"]) as server:
        with pytest.raises(Unreachable, match="its shell ended before it ran sh") as failure:
            reach(server.at, server.ssh_config)
        assert "Go away" in failure.value.detail


def test_a_board_with_a_few_busybox_tools_and_no_setsid(kind, sshd, tmp_path):
    tools = tmp_path / "bin"
    tools.mkdir()
    for tool in ["sh", "cat", "dd", "ls", "mkdir", "mv", "rm", "sleep"]:
        (tools / tool).symlink_to(shutil.which("busybox"))
    data = random.Random(4).randbytes(400_000)
    with ssh_server("dropbear", like=sshd, shell="/bin/bash") as server:
        (server.home / ".bashrc").write_text(f"PATH={tools}\n")
        with connect(server.at, kind=kind, ssh_config=server.ssh_config) as board:
            board._round_trip = 0.05  # Calls for stripes.
            board.upload(data, "-relative/file")
            assert (server.home / "-relative/file").read_bytes() == data
            assert board.run("# e\n" * 3000 + "cat", stdin=b"in").stdout == b"in"
            with board.start("sleep 600 & echo; wait") as process:
                process.read_line()
                process.kill()
                assert (process.read(1, 30), process.wait(30)) == (b"", 137)


@pytest.mark.parametrize("name", SERVERS)
def test_an_upload_with_no_room_keeps_the_old_file(kind, name, sshd, tmp_path):
    (tmp_path / "file").write_text("old")
    with ssh_server(name, like=sshd, shell="/bin/bash") as server:
        (server.home / ".bashrc").write_text("ulimit -f 200; trap '' XFSZ\n")
        with connect(server.at, kind=kind, ssh_config=server.ssh_config) as board:
            board._round_trip = 0.05
            with pytest.raises(ProgramFailed, match="File too large"):
                board.upload(bytes(600_000), str(tmp_path / "file"))
            wait_until(lambda: os.listdir(tmp_path) == ["file"], "the draft has gone")
    assert (tmp_path / "file").read_text() == "old"


def test_a_cut_upload_keeps_the_old_file(kind, server, tmp_path):
    rng = random.Random(5)
    (tmp_path / "file").write_text("old")
    with proxy(server) as line:
        for _ in range(2):
            with connect(line.at, kind=kind, ssh_config=server.ssh_config) as board:
                board._round_trip = 0.05
                line.cut_after(rng.randrange(500_000), "up")
                with pytest.raises(Unreachable, match="was lost"):
                    board.upload(rng.randbytes(500_000), str(tmp_path / "file"))
            wait_until(lambda: os.listdir(tmp_path) == ["file"], "the draft has gone")
    assert (tmp_path / "file").read_text() == "old"


def test_only_dropbear_at_a_distance_gets_stripes(kind, server, tmp_path, caplog):
    data = random.Random(8).randbytes(2_000_000)
    with (
        proxy(server, rtt_ms=60) as line,
        connect(line.at, kind=kind, ssh_config=server.ssh_config) as board,
    ):
        caplog.set_level("DEBUG", "crosskern")
        board.upload(data, str(tmp_path / "file"))
    assert (tmp_path / "file").read_bytes() == data
    assert (caplog.text.count("[Receive a file]") > 1) == (server.kind == "dropbear")


def test_a_cut_download_is_never_taken_for_the_end(kind, server):
    with proxy(server) as line, connect(line.at, kind=kind, ssh_config=server.ssh_config) as board:
        line.cut_after(100_000, "down")
        with pytest.raises(Unreachable, match="was lost"):
            board.run("head -c 1000000 /dev/zero")
        with pytest.raises(Unreachable, match="was lost"):
            board.run("true")


@pytest.mark.slow
def test_silence_is_noticed_and_a_quiet_command_is_not_mistaken_for_it(sshd, dropbear):
    """All at once, because each takes as long as the real timeouts."""

    def opened(at, kind):
        return stack.enter_context(connect(at, kind=kind, ssh_config=sshd.ssh_config))

    with ThreadPoolExecutor(32) as pool, ExitStack() as stack:
        lost, unanswered, quiet = [], [], []
        for server in (sshd, dropbear):
            line = stack.enter_context(proxy(server))
            processes = []
            for kind in ("fabric", "openssh"):
                quiet.append(opened(server.at, kind).start("cat"))
                board = opened(line.at, kind)
                processes += [board.start("echo; cat >/dev/null") for _ in range(3)]
            for process in processes:
                process.read_line()
            line.go_silent()
            lost += [pool.submit(process.read, 1) for process in processes[0::3]]
            lost += [pool.submit(process.write, bytes(30 << 20)) for process in processes[1::3]]
            lost += [pool.submit(process.wait) for process in processes[2::3]]
            unanswered += [pool.submit(opened, line.at, kind) for kind in ("fabric", "openssh")]
        for futures, words in [(lost, "was lost"), (unanswered, "no answer in time")]:
            for future in futures:
                with pytest.raises(Unreachable, match=words):
                    future.result(60)
        for process in quiet:
            process.write(b"still here\n")
            assert process.read_line() == b"still here"


def test_the_system_ssh_logs_in_once_until_the_board_reboots(server):
    def client_port():
        with connect(line.at, kind="openssh", ssh_config=server.ssh_config) as board:
            return board.run("echo $SSH_CONNECTION").stdout.split()[1]

    with proxy(server) as line:
        first = client_port()
        assert client_port() == first
        line.cut_after(1, "up")  # As with a reboot, the connection fails only when it is used.
        assert client_port() != first


@pytest.mark.parametrize("script", ["cat", "# long\n" * 100 + "cat"], ids=["short", "long"])
def test_a_later_process_can_use_the_connection_by_itself(dropbear, script):
    with connect(dropbear.at, kind="openssh", ssh_config=dropbear.ssh_config) as board:
        argv, socket = board.launcher_command()
    assert socket.is_socket()
    output = subprocess.check_output(argv, input=launch.request(script, []) + b"data")
    assert output.splitlines()[2:] == [b"data"]


def test_sockets_never_go_in_a_folder_that_others_can_enter(monkeypatch, tmp_path_factory):
    parent = tmp_path_factory.mktemp("r")
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(parent))
    own = parent / f"crosskern-ssh-{os.getuid()}"
    own.mkdir()
    own.chmod(0o755)
    chosen = master._private_folder()
    assert chosen != own
    assert stat.S_IMODE(chosen.stat().st_mode) == 0o700


def test_a_server_cannot_queue_more_than_the_window():
    inbox = link.Inbox(set())
    inbox.feed(bytes(link.WINDOW))
    with pytest.raises(paramiko.SSHException):
        inbox.feed(b"x")


def test_commands_that_start_and_end_across_each_other(kind, dropbear):
    def work(number):
        return board.run(f"sleep 0.0{number % 4}", stdin=bytes(20_000)).status

    with (
        proxy(dropbear, rtt_ms=30) as line,
        connect(line.at, kind=kind, ssh_config=dropbear.ssh_config) as board,
        ThreadPoolExecutor(4) as pool,
    ):
        assert work(0) == 0
        assert set(pool.map(work, range(20))) == {0}


def test_commands_follow_closely_where_start_up_files_print(kind, sshd):
    """dropbear aborts if a shell prints after the end of another command closed its channel."""
    with ssh_server("dropbear", like=sshd, shell="/bin/bash") as server:
        (server.home / ".bashrc").write_text("echo Welcome\n")
        with (
            proxy(server, rtt_ms=40) as line,
            connect(line.at, kind=kind, ssh_config=server.ssh_config) as board,
        ):
            for _ in range(4):
                with board.start("echo up; cat; sleep 0.02") as process:
                    assert process.read_line() == b"up"


def test_new_keys_are_agreed_while_commands_come_and_go(server, monkeypatch):
    monkeypatch.setattr(paramiko.Packetizer, "REKEY_BYTES", 200_000)
    data = random.Random(7).randbytes(150_000)
    with connect(server.at, ssh_config=server.ssh_config) as board, ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: board.run("cat", stdin=data).stdout, range(24))) == {data}


def test_a_closed_transport_starts_nothing(kind, dropbear):
    board = connect(dropbear.at, kind=kind, ssh_config=dropbear.ssh_config)
    board.close()
    board.close()
    with pytest.raises(Unreachable, match="closed"):
        board.run("true")


def test_a_server_with_too_many_logins_under_way_is_tried_again(reach, sshd):
    with ssh_server("dropbear", like=sshd) as server, ExitStack() as crowd:
        while crowd.enter_context(socket.create_connection(("127.0.0.1", server.port))).recv(1):
            pass
        threading.Timer(1, crowd.close).start()
        reach(server.at, server.ssh_config)
