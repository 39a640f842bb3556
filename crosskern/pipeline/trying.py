"""Try configurations on the board: is each one right, and how long do its kernels take?"""

import statistics
import time
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from crosskern.errors import (
    BadInput,
    BuildFailed,
    CrosskernError,
    ProgramFailed,
    TimedOut,
    Unreachable,
    WrongResult,
)
from crosskern.pipeline import building
from crosskern.pipeline.judging import Recalling
from crosskern.pipeline.running import Runner
from crosskern.program.job import Job
from crosskern.progress import log
from crosskern.remote.session import Session
from crosskern.tuning.journal import Status, Tried
from crosskern.tuning.space import Space, Tune
from crosskern.validate.reference import Reference

SAMPLES = 7  # timed runs of a configuration that is in the running
OUT_OF_THE_RUNNING = 1.5  # times the best so far, in two runs
LEAST_TIMEOUT = 3
SECONDS_TO_REBOOT = 120
BUILDS_AHEAD = 4

_STATUS: dict[type[CrosskernError], Status] = {
    BadInput: "cannot run",
    BuildFailed: "does not compile",
    WrongResult: "wrong",
    TimedOut: "hung",
}


class Trier:
    """Without a `timeout`, a configuration hangs when it takes far longer than the first did."""

    def __init__(
        self, runner: Runner, space: Space, jobs: list[Job], timeout: float, budget: float
    ) -> None:
        self._runner, self._space, self._jobs = runner, space, jobs
        self._judge = Recalling(Reference(runner.program))
        self._given, self._least = timeout, max(LEAST_TIMEOUT, budget / 20)
        self._timeout = timeout or max(self._least, budget / 4, 120 * runner.target.emulated)
        self._best = float("inf")
        self._on_board = runner.launch.api == "opencl"  # where the kernels are compiled
        self._compilers = ThreadPoolExecutor(BUILDS_AHEAD)
        self._codes: dict[tuple[int, ...], Future[bytes]] = {}
        self._broken: dict[tuple[int, ...], CrosskernError] = {}

    def close(self) -> None:
        self._compilers.shutdown(wait=False, cancel_futures=True)

    def ahead(self, tunes: Iterable[Tune]) -> Iterator[Tune]:
        """The same, with the next few builds already under way on the workstation."""
        waiting: deque[Tune] = deque()
        for tune in tunes:
            waiting.append(tune)
            if not self._on_board:
                self._code(tune)
            while waiting and (
                self._on_board or len(set(map(self._space.build_key, waiting))) > BUILDS_AHEAD
            ):
                yield waiting.popleft()
            if len(waiting) > 256:
                yield waiting.popleft()
        yield from waiting

    def __call__(self, tune: Tune) -> Tried:
        session = self._runner.session
        if (error := self._broken.get(self._space.build_key(tune))) is None:
            try:
                return self._try(session, tune)
            except _NotOurs as refusal:
                raise refusal.error from None
            except CrosskernError as failure:
                error = failure
            self._recover(session, tune, error)
        return Tried(tune, _status(error), reason=str(error).partition("\n")[0])

    def times(self, tune: Tune, count: int) -> list[float]:
        session = self._runner.session
        try:
            self._load(session, tune)
            self._submit(session, tune, count + 1, download=False)
            return self._collect(session, count + 1)[1:]
        except CrosskernError as error:
            self._recover(session, tune, error)
            return [float("inf")]

    def _try(self, session: Session, tune: Tune) -> Tried:
        """The guard's poison keeps the last configuration's output from passing for this one's."""
        self._load(session, tune)
        self._submit(session, tune, 1, guard=True)
        self._submit(session, tune, 2, download=False)
        frames = [(job, session.collect()) for job in self._jobs]
        try:
            verdict = self._judge.judge(frames, len(frames)).verdict
        except BadInput as error:
            raise _NotOurs(error) from None
        if not verdict.ok:
            raise WrongResult(verdict.summary)
        times = self._collect(session, 2)
        if min(times) < self._best * OUT_OF_THE_RUNNING:
            self._submit(session, tune, SAMPLES - 2, download=False)
            times += self._collect(session, SAMPLES - 2)
        if self._best == float("inf") and not (self._given or self._runner.target.emulated):
            first = max(result.timing.board for _, result in frames)  # some drivers compile in it
            self._timeout = max(self._least, 3 * first, 20 * max(times))
        self._best = min(self._best, statistics.median(times))
        return Tried(tune, "fine", statistics.median(times))

    def _load(self, session: Session, tune: Tune) -> None:
        if not self._on_board:
            session.load(self._code(tune).result(), tune)

    def _code(self, tune: Tune) -> Future[bytes]:
        if (key := self._space.build_key(tune)) not in self._codes:
            while len(self._codes) > 4 * BUILDS_AHEAD:  # the rest are in the cache on disk
                del self._codes[next(iter(self._codes))]
            arguments = (self._runner.target, self._runner.program, tune)
            self._codes[key] = self._compilers.submit(building.kernel_code, *arguments)
        return self._codes[key]

    def _submit(self, session: Session, tune: Tune, count: int, **options: Any) -> None:
        options |= {"tune": tune, "timing": True, "timeout": self._timeout}
        for _ in range(count):
            for index, job in enumerate(self._jobs):
                try:
                    session.submit(job, reset=not index, **options)
                except ProgramFailed:
                    if session.alive or not session.in_flight:
                        raise
                    return  # an earlier job ended it, and collecting that one says how

    def _collect(self, session: Session, count: int) -> list[float]:
        return [
            statistics.fmean(session.collect().timing.kernel for _ in self._jobs)
            for _ in range(count)
        ]

    def _recover(self, session: Session, tune: Tune, error: CrosskernError) -> None:
        session.discard()
        session.forget_inputs()  # a stray write may have reached them
        if isinstance(error, BuildFailed):
            self._broken[self._space.build_key(tune)] = error
        if not isinstance(error, Unreachable):
            return
        log.warning("%s; waiting for it to come back", error.message)
        self._runner.close()
        self._runner.target.disconnect()
        deadline = time.monotonic() + SECONDS_TO_REBOOT
        while time.monotonic() < deadline:
            with suppress(Unreachable):
                _ = self._runner.session
                return
            time.sleep(1)


def _status(error: CrosskernError) -> Status:
    if "CL_OUT_OF_RESOURCES" in error.message or "WORK_GROUP" in error.message:
        return "cannot run"
    for kind, status in _STATUS.items():
        if isinstance(error, kind):
            return status
    return "crashed"


class _NotOurs(Exception):
    """A fault of reference.py, for which no configuration is to blame."""

    def __init__(self, error: BadInput) -> None:
        self.error = error
