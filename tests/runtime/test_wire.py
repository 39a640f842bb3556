"""Neither end of a session trusts the other's bytes."""

import random
import struct

import numpy as np
import pytest

from crosskern.errors import BadInput, CrosskernError, ProgramFailed, TimedOut
from crosskern.program.layout import checksum, value_types
from crosskern.remote import session_replies, wire
from crosskern.remote.session import Session, StartFailed
from crosskern.remote.session_requests import Requests
from crosskern.transport import connect
from tests.runtime.hosts import MIDGARD, NO_LEAK_CHECK, PROJECT

MANIFEST = PROJECT.program("sampler").manifest
OUTPUT_BYTES = [4, 4, 4, 8, 64, 0]  # for one value of input, with one row picked


def frame(kind, body):
    return wire.FRAME.pack(kind, len(body)) + body


def greeting(name=b"GPU", version=b"1"):
    device = wire.DEVICE.pack(checksum(MANIFEST, "opencl"), 1, 4, 1 << 30, 1 << 28, name, b"1.0")
    values = wire.WORD.pack(1) * len(value_types(MANIFEST))
    return b"\n" + wire.GREETING + version + b"\n" + frame(wire.Kind.DEVICE, device + values)


def result(sizes=OUTPUT_BYTES, events=((2, 0, 0, 1, 2, 3),)):
    body = wire.RESULT.pack(1000, len(events)) + b"".join(wire.EVENT.pack(*e) for e in events)
    return frame(wire.Kind.RESULT, body + struct.pack("<6Q", *sizes)) + bytes(sum(OUTPUT_BYTES))


@pytest.fixture
def answered(tmp_path, sampler):
    """Run one job on a process that only prints these bytes."""

    def run(data, then="", size=1, **options):
        (tmp_path / "answer").write_bytes(data)
        process = connect("local").start(f'cat "$1"; {then}', str(tmp_path / "answer"))
        with Session(process, MANIFEST, sampler.board, "opencl") as session:
            ones = np.ones(size, "i4")
            return session.run(sampler.job(src=ones, sums=ones), **options)

    return run


def test_noise_before_the_greeting_is_passed_over_and_text_is_tamed(answered):
    answer = answered(b"banner \xff crosskern-serve" + greeting(b"G\x1b[2J\nPU") + result())
    assert answer.device.name == r"G\x1b[2J PU"
    assert answer["picked"].shape == (1, 2)
    error = wire.ERROR.pack(6, 999, 0) + b"bad\x07\nhint: \x1b]0;x\nmore"
    with pytest.raises(ProgramFailed) as caught:
        answered(greeting() + frame(wire.Kind.ERROR, error))
    assert str(caught.value) == "bad\\x07\nhint: \\x1b]0;x\nmore"


def test_another_version_of_the_protocol_is_refused(answered):
    with pytest.raises(BadInput, match="speaks protocol 2"):
        answered(greeting(version=b"2"))


@pytest.mark.parametrize(
    "answer",
    [
        wire.FRAME.pack(wire.Kind.RESULT, 2**32 - 1),
        frame(77, b""),
        frame(wire.Kind.RESULT, wire.RESULT.pack(0, 2**60)),
        result([2**40, 4, 4, 8, 64, 0]),
        result([0, 4, 4, 8, 64, 0]),
        result([4, 4, 4, 5 * 8, 64, 0]),
        result([4, 4, 4, 7, 64, 0]),
        result(events=[(2, 1, 0, 0, 0, 0)]),
        result(events=[(0, 99, 0, 0, 0, 0)]),
        result(events=[(0, 0, 0, 0, 5, 4)]),
        frame(wire.Kind.WAITING, b"me") * 2,
    ],
    ids=range(11),
)
def test_an_answer_that_breaks_the_rules(answered, answer):
    with pytest.raises(ProgramFailed, match="makes no sense"):
        answered(greeting() + answer)


def test_damaged_answers_give_errors_of_ours(answered):
    rng, whole, failures = random.Random(5), greeting() + result(), 0
    numbers = [*range(60), *range(len(greeting()), len(whole))]
    for _ in range(80):
        data = bytearray(whole)
        data[rng.choice(numbers)] = rng.randrange(256)
        try:
            answered(data[: rng.choice([len(data), len(data), rng.randrange(len(data))])])
        except CrosskernError:
            failures += 1
    assert 30 < failures < 80


def test_a_program_that_does_not_start_or_falls_silent(answered, monkeypatch):
    missing = "echo 'p: libcuda.so.1: cannot open shared object file' >&2; exit 127"
    with pytest.raises(StartFailed, match="no NVIDIA driver"):
        answered(b"", missing)
    with pytest.raises(StartFailed, match="more than 1 MiB"):
        answered(b"x" * (2 << 20))
    with pytest.raises(ProgramFailed, match="ended by SIGKILL in the middle of a job"):
        answered(greeting(), "exit 137")
    monkeypatch.setattr(session_replies, "GRACE_SECONDS", 1)
    monkeypatch.setattr(wire, "SECONDS_TO_PREPARE", 0)
    with pytest.raises(TimedOut, match="gave no answer"):
        answered(greeting(), "sleep 600", timeout=0.01)
    monkeypatch.setattr(session_replies, "SLOWEST_BYTES_A_SECOND", 1e9)
    with pytest.raises(TimedOut, match="gave no answer"):  # nor does it read
        answered(greeting(), "sleep 600", timeout=0.01, size=1 << 20)


class TestTheBoardsEnd:
    @pytest.fixture
    def feed(self, host_of, tmp_path):
        """The kinds of the frames that the program answers a file of jobs with, and its status."""
        host = host_of("vector_add", MIDGARD)

        def run(data):
            (tmp_path / "jobs").write_bytes(data)
            with (tmp_path / "jobs").open() as jobs:
                done = host.run("--serve", stdin=jobs, env=NO_LEAK_CHECK, timeout=120)
            assert done.returncode in (0, 5), done.stderr.decode()
            assert b"SIG" not in done.stdout
            return done

        job = host.job(a=np.ones(3, "f4"), b=np.ones(3, "f4"))
        pieces = Requests(host.manifest).encode(
            job, host.manifest.default_tune, {}, flags=15, poison=1, timeout=60
        )
        return run, b"".join(pieces)

    @staticmethod
    def changed(job, at, value):
        return job[:at] + struct.pack("<q", value) + job[at + 8 :]

    CODE_SIZE, N, GROUP, SOURCE, SIZE = range(24, 64, 8)

    def test_impossible_values_fail_their_own_job_alone(self, feed):
        run, job = feed
        bad = [self.changed(job, self.N, -1)]
        bad += [self.changed(job, self.GROUP, group) for group in (0, -4, 2**31 - 1)]
        done = run(b"".join(bad) + job)
        assert done.returncode == 0
        assert done.stdout.endswith(np.full(3, 2, "f4").tobytes())
        assert b"too large" in done.stdout

    def test_a_stream_that_cannot_be_followed_ends_the_program(self, feed):
        run, job = feed
        changes = [(0, 9), (self.CODE_SIZE, 2**40), (self.SOURCE, 4), (self.SIZE, 8), (self.N, 4)]
        for data in (*(self.changed(job, *change) for change in changes), job[:-1], job[:30]):
            done = run(data)
            assert (done.returncode, b"the job is malformed" in done.stdout) == (5, True)

    def test_random_damage_trips_no_sanitizer(self, feed):
        run, job = feed
        rng = random.Random(11)
        for _ in range(8):
            data = bytearray(job * 3)
            for _ in range(2):
                at = rng.randrange(self.N, len(job))
                if at not in range(self.GROUP, self.SOURCE):  # each new size is a compile in PoCL
                    data[at] = rng.randrange(256)
            run(data)
