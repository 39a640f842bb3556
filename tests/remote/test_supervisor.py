"""The supervisor, built with sanitizers, and the workstation's distrust of what it sends."""

import os
import random
import signal
import struct
import subprocess
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest

from crosskern.errors import BadInput, ProgramFailed
from crosskern.places import BUNDLED
from crosskern.remote import supervised as wire
from crosskern.remote.collecting import check_patterns, collect, matches
from crosskern.remote.supervised import NotStarted, Supervised, supervisor_arguments
from crosskern.transport import connect
from tests.support.ssh import proxy, wait_until

# Leaves a child in its own group, and a grandchild in a session of its own.
SPREADING = "sleep 999 & a=$!; (setsid sleep 999 & echo $$ $a $!); "


@pytest.fixture(scope="session")
def supervisor(tmp_path_factory):
    sources, built = BUNDLED / "host_src", tmp_path_factory.mktemp("supervise") / "supervise"
    files = [
        *sources.glob("tools/supervise/*.c"),
        sources / "runtime/frame.c",
        sources / "runtime/lock.c",
    ]
    flags = "-Wall -Wextra -Werror -g -fsanitize=address,undefined -fno-sanitize-recover=all"
    subprocess.run(["gcc", *flags.split(), f"-I{sources}", *files, "-o", built], check=True)
    return built


class Run:
    def __init__(self, process):
        self.process = process
        self.client = Supervised(process)
        self.stdout, self.stderr, self.holders = bytearray(), bytearray(), []

    def follow(self, **options):
        sinks = (self.stdout.extend, self.stderr.extend, self.holders.append)
        return self.client.follow(*sinks, **options)

    def first_line(self):
        while (frame := self.client.receive(60))[0] != wire.OUTPUT:
            continue
        return frame[1]


@pytest.fixture
def start(supervisor, tmp_path):
    (work := tmp_path / "work").mkdir()

    @contextmanager
    def starting(script, transport=None, extra=(), **options):
        argv = ["sh", "-c", script] if isinstance(script, str) else script
        words = supervisor_arguments(str(work), argv, **options)
        run = Run((transport or local).start('exec "$@"', str(supervisor), *extra, *words))
        with run.client:
            yield run
        assert b"Sanitizer" not in run.process.stderr
        assert b"runtime error" not in run.process.stderr

    with connect("local") as local:
        yield starting
    wait_until(lambda: not any(work.iterdir()), "the work folder is gone")


def alive(pids):
    return [pid for pid in pids.split() if Path(f"/proc/{int(pid)}").exists()]


def test_streams_and_status_pass_intact(start, tmp_path):
    data = random.Random(0).randbytes(3_000_000)
    (tmp_path / "input").write_bytes(data)
    script = 'cat; echo "$GREETING" >&2; exit 7'
    with start(script, env={"GREETING": "a $b"}) as run, (tmp_path / "input").open() as stdin:
        assert run.follow(stdin=stdin.fileno()) == (wire.EXITED, 7)
    assert (run.stdout, run.stderr) == (data, b"a $b\n")


def test_a_signal_is_told_from_a_status(start):
    with start("kill -SEGV $$") as run:
        assert run.follow() == (wire.SIGNALLED, signal.SIGSEGV)
    with start("exit 139") as run:
        assert run.follow() == (wire.EXITED, 139)


def test_a_program_that_cannot_start_says_why(start):
    with start(["/nowhere/x"]) as run, pytest.raises(NotStarted, match="No such file"):
        run.follow()


@pytest.mark.parametrize(("ending", "how"), [("wait", wire.TIMED_OUT), ("exit", wire.EXITED)])
def test_nothing_outlives_the_program_or_its_deadline(start, ending, how):
    with start(SPREADING + ending, timeout=1 if ending == "wait" else None) as run:
        assert run.follow()[0] == how
        assert len(run.stdout.split()) == 3
        assert not alive(run.stdout)


def test_the_deadline_holds_while_nobody_reads(start):
    with start("echo $$; sleep 0.2; exec yes", timeout=1) as run:
        pid = run.first_line().split()[0]
        wait_until(lambda: not alive(pid), "it is stopped")


def test_a_silent_workstation_ends_the_run(start):
    with start(SPREADING + "wait", extra=["-q", "1"]) as run:
        pids = run.first_line()
        wait_until(lambda: not alive(pids), "it is stopped")


@pytest.mark.parametrize("server", ["sshd", "dropbear"])
def test_a_cut_ends_a_program_that_ignores_its_input(start, server, request):
    board = request.getfixturevalue(server)
    with (
        proxy(board) as link,
        connect(link.at, ssh_config=board.ssh_config) as transport,
        start(SPREADING + "wait", transport) as run,
    ):
        pids = run.first_line()
        for _ in range(4):
            run.client.send(wire.INPUT, bytes(wire.LARGEST_FRAME))
        assert len(alive(pids)) == 3
        link.cut()
        wait_until(lambda: not alive(pids), "it is stopped")


def test_runs_take_turns_and_a_dead_holder_frees_the_lock(start, tmp_path):
    lock = str(tmp_path / "lock")
    with start("echo $$; exec sleep 999", lock=lock, holder="first job") as first:
        pid = int(first.first_line())
        with start("echo mine", lock=lock, holder="second job", timeout=30) as second:
            follower = threading.Thread(target=second.follow)
            follower.start()
            wait_until(lambda: second.holders, "it is told who holds the lock")
            assert (second.holders, second.stdout) == (["first job"], b"")
            os.kill(pid, signal.SIGKILL)
            follower.join()
        assert second.stdout == b"mine\n"


def test_files_go_in_as_copies_and_come_back_by_pattern(start, tmp_path, caplog):
    (sent := tmp_path / "sent" / "in").mkdir(parents=True)
    (sent / "a.txt").write_text("a")
    (tmp_path / "kept").mkdir()
    (tmp_path / "kept" / "file").write_text("kept")
    script = (
        "echo b >>in/a.txt; mkdir -p out/deep shut; seq 99999 >out/deep/n; : >stdout.txt;"
        f"mkfifo pipe.txt; ln -s /dev/zero zero.txt; ln -s {tmp_path}/kept out/link;"
        ": >\"$(printf 'e\\033[2J.txt')\"; : >shut/x; chmod 0 shut; : >no.bin"
    )
    out = tmp_path / "out"
    with start(script, sent=str(sent.parent), collect=True) as run:
        assert run.follow() == (wire.EXITED, 0)
        paths = collect(run.client, ["**/*.txt", "out", "*.png"], out, ["stdout.txt"])
    names = sorted(str(path.relative_to(out)) for path in paths)
    assert names == ["collected-stdout.txt", "in/a.txt", "out/deep/n"]
    assert (out / "in/a.txt").read_text() == "ab\n"
    assert (out / "out/deep/n").read_text().split() == [str(n) for n in range(1, 100_000)]
    assert (sent / "a.txt").read_text() == "a"
    assert (tmp_path / "kept" / "file").exists()


class Recorded:
    """A board that answers with these frames, whatever it is asked."""

    def __init__(self, *frames):
        self.frames = iter(frames)

    def receive(self, timeout):
        return next(self.frames)

    def send(self, kind, data):
        self.wanted = data


def listed(name, size=1):
    return wire.LISTED, struct.pack("<Q", size) + name


@pytest.mark.parametrize(
    "name", [b"../x", b"/tmp/x", b"a/../../x", b"a//x", b"x\0", b"x" * 300, b""]
)
def test_a_name_cannot_lead_outside(tmp_path, name):
    board = Recorded(listed(name), (wire.LIST_END, b""))
    assert collect(board, ["**", "**/.*/**"], tmp_path / "out") == []
    assert board.wanted == b"\0"
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("size", "data", "complaint"),
    [(1 << 60, b"", "the limit is"), (1, b"xx", "something other"), (5, b"x", "something other")],
)
def test_a_false_size_leaves_no_file(tmp_path, size, data, complaint):
    frames = listed(b"x", size), (wire.LIST_END, b""), (wire.DATA, data), (wire.FILE_END, b"")
    with pytest.raises(ProgramFailed, match=complaint):
        collect(Recorded(*frames), ["x"], tmp_path)
    assert not any(tmp_path.iterdir())


def test_a_frame_of_absurd_size_is_refused():
    with connect("local") as local, pytest.raises(ProgramFailed, match="something other"):
        Run(local.start(r"printf '\20\0\0\0\377\377\377\377'")).follow()


@pytest.mark.parametrize(
    ("pattern", "hits"),
    [
        ("*.png", ["a.png"]),
        ("./out/*.png", ["out/b.png"]),
        ("out\\*.png", ["out/b.png"]),
        ("**/*.png", ["a.png", "out/b.png", "out/x/c.png"]),
        ("out/", ["out/b.png", "out/x/c.png"]),
        (".*", [".hidden.png"]),
        ("r[1].txt", ["r[1].txt"]),
    ],
)
def test_patterns(pattern, hits):
    names = ["a.png", ".hidden.png", "out/b.png", "out/x/c.png", "r[1].txt"]
    assert [name for name in names if matches(name, pattern)] == hits


@pytest.mark.parametrize("pattern", ["/tmp/x", "../x", "~/x", ""])
def test_patterns_outside_the_work_folder_are_refused(pattern):
    with pytest.raises(BadInput, match="not inside"):
        check_patterns([pattern])
