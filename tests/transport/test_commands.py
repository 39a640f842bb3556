"""What every transport does alike."""

import logging
import random
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from crosskern import progress
from crosskern.errors import BadInput, ProgramFailed, TimedOut
from tests.support.ssh import wait_until

# A child, a grandchild in a session of its own, and an orphan.
FAMILY = """
sleep 600 & echo $! >>"$1"
setsid sh -c 'sleep 600 & echo $! >>"$1"; wait' - "$1" &
(sleep 600 & echo $! >>"$1")
wait
"""


def running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def family(file):
    return wait_until(
        lambda: file.exists() and len(pids := file.read_text().split()) == 3 and pids, "all started"
    )


def test_streams_and_status_stay_apart(board):
    done = board.run("pwd; cat; echo oops >&2; exit 7", stdin=bytes(range(256)))
    assert done.stdout == f"{board.home}\n".encode() + bytes(range(256))
    assert (done.status, done.stderr) == (7, b"oops\n")


@pytest.mark.parametrize(
    ("script", "status"), [("kill -SEGV $$", 139), ("kill -9 0", 137), ("exit 255", 255)]
)
def test_signals_are_128_plus_n(board, script, status):
    done = board.run(f"ulimit -c 0; {script}")
    assert (done.status, done.stderr) == (status, b"")


def test_arguments_arrive_as_they_are(board):
    rng = random.Random(1)
    pieces = [*map(chr, range(1, 128)), "$(exit 1)", "`x`", "\n\n", "é", "\udcff", "$ck_n", "'\\''"]
    args = ["", "\n", "-n", *("".join(rng.choices(pieces, k=20)) for _ in range(100))]
    out = board.run("""printf '%s\\0' "$@" """, *args).stdout
    assert out.decode(errors="surrogateescape").split("\0")[:-1] == args


@pytest.mark.parametrize("comment", ["'plain' ", "é"])
def test_a_script_longer_than_dropbear_allows_still_has_its_input(board, comment):
    script = "n=0\n" + f"n=$((n + 1)) # {comment}\n" * 3000 + "echo $n; cat\n\n"
    assert board.run(script, stdin=b"rest").stdout == b"3000\nrest"


def test_what_no_board_could_run_is_refused(board):
    with pytest.raises(BadInput, match="above the limit"):
        board.run(":", "x" * 200_000)
    with pytest.raises(BadInput, match="NUL"):
        board.run(":", "a\0b")


def test_much_data_flows_both_ways_at_once(board):
    data = random.Random(2).randbytes(5 << 20)
    assert board.run("cat", stdin=data).stdout == data


def test_floods_are_not_kept(board):
    script = "head -c 3000000 /dev/zero; head -c 9000000 /dev/zero >&2; echo end >&2"
    done = board.run(script, most=1000)
    assert (done.stdout, done.truncated) == (bytes(1000), True)
    assert done.stderr == bytes(65532) + b"end\n"


def test_a_conversation(board):
    errors = []
    with board.start("echo hello >&2; cat", on_stderr=errors.append) as process:
        process.write(b"one\ntw")
        assert process.read_line() == b"one"
        with pytest.raises(TimedOut):
            process.read_line(timeout=0.05)
        with pytest.raises(TimedOut):
            process.wait(0.01)
        process.write(b"o\n0123456789\n")
        assert process.read_line() == b"two"
        assert process.read_line(most=4) == b"0123"
        assert process.read(3) == b"456"
        assert process.read_line() == b"789"
        sent, received = np.arange(6.0).reshape(2, 3), np.empty((2, 3))
        process.write(sent.data)
        process.read_into(received.data)
        assert (sent == received).all()
        process.write(b"short")
        process.close_input()
        with pytest.raises(EOFError):
            process.read_into(received.data)
        assert (process.read(1), process.wait(), b"".join(errors)) == (b"", 0, b"hello\n")


def test_writing_to_a_command_that_has_ended(board):
    with board.start("exit 3") as process:
        with pytest.raises(BrokenPipeError):
            process.write(bytes(32 << 20))
        assert process.wait() == 3


def test_closing_ends_the_input_and_wakes_a_reader(board, tmp_path):
    process = board.start('echo; cat >"$1.part"; mv "$1.part" "$1"', str(tmp_path / "got"))
    process.read_line()
    with ThreadPoolExecutor() as pool:
        reading = pool.submit(process.read, 1)
        process.write(b"last words")
        process.close()
        assert reading.result(30) == b""
    wait_until((tmp_path / "got").exists, "the command ends")
    assert (tmp_path / "got").read_bytes() == b"last words"


def test_a_timeout_stops_a_command_that_never_falls_quiet(board):
    with pytest.raises(TimedOut, match="was stopped") as late:
        board.run("yes", timeout=0.1, most=10)
    assert late.value.exit_code == 6


def test_a_timeout_leaves_nothing_running(board, tmp_path):
    with pytest.raises(TimedOut):
        board.run('echo $$ >"$1"; exec sleep 600', str(tmp_path / "pid"), timeout=0.2)
    pids = (tmp_path / "pid").read_text().split() if (tmp_path / "pid").exists() else []
    wait_until(lambda: not any(map(running, pids)), "it has gone")


def test_ctrl_c_leaves_nothing_running(board, tmp_path):
    def interrupt(thread):
        family(tmp_path / "pids")
        signal.pthread_kill(thread, signal.SIGINT)

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt, args=[threading.get_ident()]).start()
    with pytest.raises(KeyboardInterrupt):
        board.run(FAMILY, str(tmp_path / "pids"))
    signal.signal(signal.SIGINT, handler)
    wait_until(lambda: not any(map(running, family(tmp_path / "pids"))), "all have gone")


def test_more_threads_than_openssh_has_sessions(board):
    with ThreadPoolExecutor(13) as pool:
        answers = pool.map(lambda n: board.run("sleep 0.2; echo $1", str(n)).stdout, range(13))
        assert [int(answer) for answer in answers] == list(range(13))


def test_each_script_is_logged_on_one_line(board, caplog):
    with caplog.at_level(logging.DEBUG, "crosskern"):
        board.run("# Say nothing\n:\n:\n", "a b", "two\nlines\x1b")
    assert caplog.messages == [f"{board.address}$ [Say nothing] 'a b' 'two\\nlines\\x1b'"]


@pytest.mark.parametrize("size", [0, 1000, 1_300_001])
def test_upload(board, tmp_path, size):
    data = random.Random(size).randbytes(size)
    path = tmp_path / "new folder" / "-a $(b)'\n*"
    board.upload(data, str(path))
    assert path.read_bytes() == data
    assert list(path.parent.iterdir()) == [path]


def test_upload_from_a_file(board, tmp_path):
    data = random.Random(6).randbytes(700_000)
    (tmp_path / "source").write_bytes(data)
    board.upload(tmp_path / "source", str(tmp_path / "copy"))
    assert (tmp_path / "copy").read_bytes() == data
    with pytest.raises(BadInput, match="cannot read"):
        board.upload(tmp_path / "missing", str(tmp_path / "copy"))


def test_a_long_upload_shows_progress(board, tmp_path, monkeypatch):
    steps = []

    @contextmanager
    def display(what, total, unit):
        assert (what, total) == ("sending big", 1 << 20)
        yield steps.append

    monkeypatch.setattr(progress, "displays", [display])
    board.upload(np.zeros((512, 512), "f4").data, str(tmp_path / "big"))
    assert len(steps) > 1
    assert sum(steps) == 1 << 20


def test_upload_replaces_a_running_program(board, tmp_path):
    program = tmp_path / "cat"
    program.write_bytes(Path("/bin/cat").read_bytes())
    program.chmod(0o755)
    with board.start('exec "$1"', str(program)) as process:
        process.write(b"a\n")
        process.read_line()
        board.upload(b"new", str(program))
        process.write(b"b\n")
        assert (process.read_line(), program.read_bytes()) == (b"b", b"new")


@pytest.mark.parametrize("size", [10, 300_000])
def test_an_upload_that_cannot_work_says_why(board, tmp_path, size):
    (tmp_path / "folder").mkdir()
    with pytest.raises(ProgramFailed, match="it is a folder"):
        board.upload(bytes(size), str(tmp_path / "folder"))
    wait_until(lambda: list(tmp_path.rglob("*")) == [tmp_path / "folder"], "nothing is left")
    (tmp_path / "file").touch()
    with pytest.raises(ProgramFailed, match=r"Not a directory|File exists"):
        board.upload(bytes(size), str(tmp_path / "file/below"))
