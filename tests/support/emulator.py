"""Emulated boards for tests. None of them is the user's own default board.

emulated_board, emulated_board64   shared by all tests and workers, and what `--at emulator` means;
                                   leave it as you found it
fresh_board, fresh_board64         a factory-fresh system inside the shared board, to damage freely;
                                   only the kernel and its clock are shared
own_emulator                       a whole board, not yet started, to reboot, power-cut or stop
"""

import io
import os
import tarfile
import zlib
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path

import pytest
from filelock import FileLock

from crosskern.emulator import Emulator
from crosskern.transport import connect

SHARED = "tests"
IDLE_SECONDS = 600
_FRESH = Path(__file__).with_name("fresh_board.sh")


class EmulatedBoard:
    """Give crosskern `--at board.at` with `board.env`; stage things with `run` and `put`."""

    def __init__(self, emulator, endpoint, user_at=None):
        self.emulator = emulator
        self.arch = emulator.arch
        self.triplet = emulator.machine.triplet
        self.at = endpoint.at
        self.user_at = (
            user_at  # on a fresh board: an ordinary user, with no sudo and not in `video`
        )
        self.ssh_config = endpoint.ssh_config
        self.env = {"CROSSKERN_SSH_CONFIG": str(endpoint.ssh_config)}

    @cached_property
    def transport(self):
        return connect(self.at, ssh_config=self.ssh_config)

    def run(self, script, *args, stdin=b"", timeout=300):
        """Standard output of a script that must succeed."""
        done = self.transport.run(script, *map(str, args), stdin=stdin, timeout=timeout)
        assert done.status == 0, f"{script}: status {done.status}: {done.stdout + done.stderr!r}"
        return done.stdout.decode()

    def put(self, files):
        """Write executable files (from bytes, text or a Path) and Links, with their folders."""
        buffer = io.BytesIO()
        with tarfile.open(fileobj=buffer, mode="w") as archive:
            for path, content in files.items():
                entry = tarfile.TarInfo(path.lstrip("/"))
                entry.mode = 0o755
                if isinstance(content, Link):
                    entry.type, entry.linkname, content = tarfile.SYMTYPE, str(content), b""
                data = content.read_bytes() if isinstance(content, Path) else content
                data = data.encode() if isinstance(data, str) else data
                entry.size = len(data)
                archive.addfile(entry, io.BytesIO(data))
        self.run("tar -x -m -C /", stdin=buffer.getvalue())

    def close(self):
        if transport := self.__dict__.pop("transport", None):
            transport.close()

    @contextmanager
    def fresh(self):
        script = _FRESH.read_text()
        layer = f"fresh-{zlib.crc32(script.encode()):x}"
        with self.transport.start(script, script, layer) as keeper, ExitStack() as stack:
            try:
                ports = keeper.read_line(timeout=300).split()
            except EOFError:
                pytest.fail(f"no fresh board: {keeper.stderr!r}")
            root, user = (stack.enter_context(self.emulator.forwarding(int(p))) for p in ports)
            board = EmulatedBoard(self.emulator, root, user.at.replace("root@", "user@"))
            stack.callback(board.close)
            yield board


class Link(str):
    """The target of a symbolic link, for `put`."""


def pytest_configure():
    os.environ["CROSSKERN_EMULATOR"] = SHARED


@contextmanager
def shared_board(arch):
    """It is left running for other workers and the next run, and ends itself when idle."""
    emulator = Emulator(arch, SHARED, idle_seconds=IDLE_SECONDS)
    with FileLock(emulator.folder.with_name(f"{arch}-{SHARED}.fixture.lock")):
        if not emulator.state().running:
            emulator.stop()
        board = EmulatedBoard(emulator, emulator.start())
    board.run("true")  # an open connection keeps it from ending
    try:
        yield board
    finally:
        board.close()


@pytest.fixture(scope="session")
def emulated_board():
    with shared_board("arm") as board:
        yield board


@pytest.fixture(scope="session")
def emulated_board64():
    with shared_board("aarch64") as board:
        yield board


@pytest.fixture
def fresh_board(emulated_board):
    with emulated_board.fresh() as board:
        yield board


@pytest.fixture
def fresh_board64(emulated_board64):
    with emulated_board64.fresh() as board:
        yield board


@pytest.fixture
def own_emulator(monkeypatch):
    """For this test, `--at emulator` means this board. Each power-on gives it a new port."""
    name = f"test-{os.getpid()}"
    monkeypatch.setenv("CROSSKERN_EMULATOR", name)
    emulator = Emulator("arm", name, idle_seconds=IDLE_SECONDS)
    yield emulator
    emulator.stop()
