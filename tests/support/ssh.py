"""Real SSH servers on loopback, with throw-away keys, accounts and home folders.

    with ssh_server("dropbear") as board, proxy(board, rtt_ms=5) as link:
        connect(link.at, ssh_config=board.ssh_config)

nss_wrapper gives each server a passwd file of its own, so they run as root or not, and touch
neither the system's accounts nor ~/.ssh. Commands run as the current user.
"""

import os
import pwd
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pytest

USER = pwd.getpwuid(os.getuid()).pw_name
SERVERS = ["openssh", "dropbear"]


@dataclass(frozen=True)
class Server:
    kind: str
    host: str
    port: int
    folder: Path
    """Holds `key` (the client's), `host_key`, `known_hosts` and `ssh_config`."""
    home: Path

    @property
    def at(self):
        return f"{USER}@{f'[{self.host}]' if ':' in self.host else self.host}:{self.port}"

    @property
    def ssh_config(self):
        """Logs in to this server on any port, so also through a proxy. Works with `ssh -F`."""
        return self.folder / "ssh_config"


def make_key(path, kind="ed25519", passphrase=""):
    subprocess.run(["ssh-keygen", "-q", "-t", kind, "-N", passphrase, "-f", path], check=True)
    return path


def free_port(host="127.0.0.1"):
    with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
        probe.bind((host, 0))
        return probe.getsockname()[1]


def wait_until(condition, what, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.02)
    return result


def listening(port, host="127.0.0.1"):
    with suppress(OSError), socket.create_connection((host, port)):
        return True
    return False


@contextmanager
def ssh_server(
    kind,
    *,
    like=None,
    password=None,
    shell="/bin/sh",
    host="127.0.0.1",
    host_key="ed25519",
    options=(),
    env=None,
):
    """Start "openssh" or "dropbear".

    `like` is a server whose keys and ssh_config this one shares, as boards of a fleet would.
    `password` allows password logins, and may be empty. `options` are lines of sshd_config, or
    dropbear's arguments. `env` is added to the environment of commands.
    """
    with tempfile.TemporaryDirectory(prefix="sshd-", ignore_cleanup_errors=True) as scratch:
        own = Path(scratch)
        folder = like.folder if like else _make_keys(own, host_key)
        server = Server(kind, host, free_port(host), folder, own / "home")
        (server.home / ".ssh").mkdir(parents=True, mode=0o700)
        server.home.chmod(0o700)
        shutil.copy(folder / "key.pub", server.home / ".ssh/authorized_keys")
        command = {"openssh": _sshd, "dropbear": _dropbear}[kind]
        argv = command(server, own, password is not None, options, env or {})
        environment = _accounts(own, server.home, shell, password) | (env or {})
        with (own / "log").open("w") as log:
            daemon = subprocess.Popen(
                argv, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log,
                start_new_session=True,
            )  # fmt: skip
        try:
            wait_until(lambda: daemon.poll() or listening(server.port, host), f"{kind} listens")
            assert daemon.poll() is None, (own / "log").read_text()
            yield server
        finally:
            _kill_tree(daemon.pid)
            daemon.wait()


def _make_keys(folder, host_key):
    make_key(folder / "key")
    make_key(folder / "host_key", host_key)
    public = (folder / "host_key.pub").read_text()
    (folder / "known_hosts").write_text(f"[127.0.0.1]:*,[::1]:*,[localhost]:* {public}")
    (folder / "ssh_config").write_text(
        f"Host *\n  User {USER}\n  IdentityFile {folder}/key\n  IdentitiesOnly yes\n"
        f"  IdentityAgent none\n  UserKnownHostsFile {folder}/known_hosts\n"
        "  GlobalKnownHostsFile /dev/null\n  UpdateHostKeys no\n"
    )
    return folder


def _accounts(own, home, shell, password):
    hashed = "*" if password is None else password
    if password:
        argv = ["openssl", "passwd", "-6", "-stdin"]
        hashed = subprocess.check_output(argv, input=password, text=True).strip()
    (own / "passwd").write_text(
        f"{USER}:{hashed}:{os.getuid()}:{os.getgid()}::{home}:{shell}\n"
        "sshd:*:65533:65533::/nonexistent:/bin/false\n"
    )
    (own / "shadow").write_text(f"{USER}:{hashed}:19000:0:99999:7:::\n")
    (own / "group").write_text(f"{USER}:x:{os.getgid()}:\n")
    files = {
        f"NSS_WRAPPER_{name.upper()}": str(own / name) for name in ("passwd", "shadow", "group")
    }
    return {"LD_PRELOAD": "libnss_wrapper.so", "PATH": os.defpath, **files}


def _program(name):
    found = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin:/usr/lib/dropbear")
    assert found, f"{name} is missing: install the packages in apt-packages.txt"
    return found


def _sshd(server, own, passwords, options, env):
    if os.getuid() == 0:
        os.makedirs("/run/sshd", exist_ok=True)  # The empty folder that root's sshd confines to.
    lines = [
        *options,
        f"ListenAddress [{server.host}]:{server.port}",
        f"HostKey {server.folder}/host_key",
        f"PasswordAuthentication {'yes' if passwords else 'no'}",
        "PermitEmptyPasswords yes\nPermitRootLogin yes\nKbdInteractiveAuthentication no",
        "StrictModes no\nUsePAM no\nPidFile none\nMaxStartups 200\nPrintLastLog no",
        "Subsystem sftp internal-sftp",
    ]
    if env:
        lines.append("SetEnv " + " ".join(f'"{name}={value}"' for name, value in env.items()))
    (own / "sshd_config").write_text("\n".join(lines) + "\n")
    return [_program("sshd"), "-D", "-e", "-f", own / "sshd_config"]


def _dropbear(server, own, passwords, options, env):
    key = own / "dropbear_key"
    convert = [_program("dropbearconvert"), "openssh", "dropbear", server.folder / "host_key", key]
    subprocess.run(convert, check=True, capture_output=True)
    return [
        *(_program("dropbear"), "-F", "-E", "-m", "-r", key, "-P", own / "pid"),
        *("-p", f"[{server.host}]:{server.port}", "-B" if passwords else "-s"),
        *(["-e"] if env else []),
        *options,
    ]


def _kill_tree(root):
    """Each connection has a session of its own, so no process group holds them all."""
    children = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError, IndexError):
            parent = int(stat.read_bytes().rpartition(b")")[2].split()[1])
            children.setdefault(parent, []).append(int(stat.parent.name))
    doomed = [root]
    for pid in doomed:
        doomed += children.get(pid, [])
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


class Proxy:
    """The controls of a running proxy. Counts are of bytes on the wire, over all connections."""

    def __init__(self, process, user):
        self._process = process
        self.port = int(process.stdout.readline())
        self.at = f"{user}@127.0.0.1:{self.port}"

    def _tell(self, *words):
        print(*words, file=self._process.stdin, flush=True)
        return [int(count) for count in self._process.stdout.readline().split()]

    @property
    def sent(self):
        """Towards the board."""
        return self._tell("count")[0]

    @property
    def received(self):
        return self._tell("count")[1]

    def cut_after(self, size, direction="both"):
        """Drop every connection once `size` more bytes have gone "up", "down" or "both" ways."""
        self._tell("cut_after", size, direction)

    def cut(self):
        self._tell("cut")

    def go_silent(self):
        """Pass nothing more and close nothing, like a board whose cable is pulled."""
        self._tell("go_silent")

    def refuse(self):
        """Drop every connection and each new one, like a board that is rebooting."""
        self._tell("refuse")

    def restore(self):
        """End the silence or the refusal, and call off a cut that has not happened yet."""
        self._tell("restore")


@contextmanager
def proxy(target, *, rtt_ms=0, mbit=0, user=USER):
    """A link to a Server, or to a loopback port, with a round-trip time and a rate limit."""
    port = getattr(target, "port", target)
    script = Path(__file__).with_name("tcp_proxy.py")
    argv = [sys.executable, "-IS", script, str(port), str(rtt_ms), str(mbit)]
    pipe = subprocess.PIPE
    with subprocess.Popen(
        argv, stdin=pipe, stdout=pipe, text=True, start_new_session=True
    ) as process:
        yield Proxy(process, user)


@pytest.fixture(scope="session")
def sshd():
    with ssh_server("openssh") as server:
        yield server


@pytest.fixture(scope="session")
def dropbear(sshd):
    """Shares `sshd`'s ssh_config."""
    with ssh_server("dropbear", like=sshd) as server:
        yield server
