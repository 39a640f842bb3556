"""`interact`, from a process of its own with real pipes and a real terminal."""

import os
import select
import subprocess
import sys
import termios

import pytest

PROGRAM = """
import sys
from crosskern.transport import connect
with connect(sys.argv[1], kind=sys.argv[2]) as board:
    sys.exit(board.interact(*sys.argv[3:]))
"""


@pytest.fixture(params=["local", "fabric", "openssh"])
def interact(request, dropbear):
    at = "local" if request.param == "local" else dropbear.at
    env = os.environ | {"CROSSKERN_SSH_CONFIG": str(dropbear.ssh_config), "SHELL": "/bin/sh"}
    env["HOME"] = str(dropbear.home)

    def start(*command, **streams):
        argv = [sys.executable, "-c", PROGRAM, at, request.param, *command]
        return subprocess.Popen(argv, env=env, **streams)

    return start


@pytest.fixture
def terminal():
    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (31, 97))
    yield ours, theirs
    os.close(ours)
    os.close(theirs)


def read_until(descriptor, text):
    seen = b""
    while text not in seen:
        assert select.select([descriptor], [], [], 60)[0], seen
        seen += os.read(descriptor, 4096)
    return seen


def test_pipes_get_exact_bytes_and_a_terminal_no_control_codes(interact, terminal):
    ours, theirs = terminal
    command = r"cat; printf '\033[2Jend' >&2; exit 9"
    with interact(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=theirs) as child:
        assert child.communicate(bytes(range(256)))[0] == bytes(range(256))
    assert child.returncode == 9
    assert read_until(ours, b"end") == rb"\x1b[2Jend"


def test_a_login_shell_has_the_terminal_and_gives_it_back(interact, terminal):
    ours, theirs = terminal
    modes = termios.tcgetattr(theirs)
    with interact(stdin=theirs, stdout=theirs, stderr=theirs) as child:
        os.write(ours, b"stty size; exit 5\n")
        read_until(ours, b"31 97")
    assert child.returncode == 5
    assert termios.tcgetattr(theirs) == modes
