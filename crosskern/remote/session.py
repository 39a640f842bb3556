"""A host program that serves jobs, from the workstation's side."""

import time
from collections import deque
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from typing import Any, Self

from crosskern.board import Api, Board
from crosskern.errors import BadInput, CrosskernError, ProgramFailed, TimedOut, suggest
from crosskern.program.binding import shape_of
from crosskern.program.element import INT
from crosskern.program.job import POISON, Device, Job, Result
from crosskern.program.limits import check_limits
from crosskern.program.manifest import Manifest
from crosskern.remote import session_replies, wire
from crosskern.remote.session_errors import StartFailed
from crosskern.remote.session_replies import Expected, Refusal, Replies
from crosskern.remote.session_requests import Requests
from crosskern.remote.wire import JobFlag
from crosskern.transport.base import Process

__all__ = ["Session", "StartFailed"]

_ALWAYS_FITS = 16 << 10  # in the buffers between here and a program that has stopped reading

Shapes = dict[str, tuple[int, ...]]


class Session:
    """Results come in the order of their jobs. One thread at a time may use a session.

    A job that fails leaves the session working unless `alive` turns false.
    """

    def __init__(self, process: Process, manifest: Manifest, board: Board, api: Api) -> None:
        self._process, self._manifest, self._board, self._api = process, manifest, board, api
        self._closed_by: str | None = None
        self._in_flight: deque[Expected | Future[Result | Refusal]] = deque()
        self._reader = ThreadPoolExecutor(1, "crosskern-session")  # its thread starts on first use
        self._requests = Requests(manifest)
        self._admitted: tuple[dict[str, int | float], Shapes] | None = None
        self._last_tune: dict[str, int] | None = None
        try:
            self._replies = Replies(process, manifest, api)
        except BaseException as error:
            self._abandon(error)
            raise
        self.device: Device = self._replies.device
        self.tune = self._replies.tune  # those built in, or of the last `load`

    @property
    def alive(self) -> bool:
        return self._closed_by is None

    @property
    def in_flight(self) -> int:
        return len(self._in_flight)

    def load(self, code: bytes, tune: Mapping[str, int] | None = None) -> None:
        """Use this kernel from the next job on. That job raises if it does not compile.

        A CUDA module has its tune values compiled in: load the one that goes with a job's.
        """
        values = self._tuned(tune)
        self._requests.load(code)
        self.tune = values

    def forget_inputs(self) -> None:
        """The next job sends its inputs, even those that the board has."""
        self._requests.forget_inputs()

    def submit(
        self,
        job: Job,
        *,
        tune: Mapping[str, int] | None = None,
        timeout: float = 60,
        timing: bool = False,
        guard: bool = False,
        poison: int = POISON,
        reset: bool = False,
        stored: Mapping[str, str] | None = None,
        download: bool = True,
    ) -> None:
        """Send a job; its arrays are free again on return. A job refused here is not in flight.

        `timeout` is for the work on the GPU: not for compiling, nor for waiting for a turn.
        `guard` puts guard bytes around buffers, and the byte `poison` in uninitialised ones.
        """
        submitted = time.perf_counter()
        self._require_open()
        if not timeout > 0:
            raise BadInput(f"the timeout is {timeout}", "give a number of seconds above 0")
        values = self._tuned(tune)
        shapes = self._admit({**job.values, **values})
        may_compile = self._requests.brings_code or values != self._last_tune
        chosen = zip(JobFlag, (timing, guard, reset, download), strict=True)
        flags = sum(flag for flag, wanted in chosen if wanted)
        pieces = self._requests.encode(
            job, values, stored or {}, flags=flags, poison=poison & 0xFF, timeout=timeout
        )
        self._last_tune = values
        seconds = timeout + session_replies.GRACE_SECONDS
        seconds += max(timeout, wire.SECONDS_TO_PREPARE) if may_compile else 0
        size = sum(map(len, pieces))
        seconds += size / session_replies.SLOWEST_BYTES_A_SECOND
        try:
            self._read_ahead()
            self._in_flight.append(Expected(shapes if download else {}, seconds, submitted))
            if size > _ALWAYS_FITS:  # a write has no deadline, so the reader must keep it
                self._read_ahead()
            with suppress(BrokenPipeError):  # the answer, or its absence, says why
                for piece in pieces:
                    self._process.write(piece)
        except BaseException as error:
            self._abandon(error)
            raise

    def collect(self) -> Result:
        """The result of the oldest job in flight."""
        if not self._in_flight:
            self._require_open()
            raise BadInput("no job is in flight", "submit one first")
        oldest = self._in_flight.popleft()
        try:
            reply = oldest.result() if isinstance(oldest, Future) else self._read(oldest)
        except BaseException as error:
            self._abandon(error)
            raise
        if isinstance(reply, Result):
            return reply
        raise reply.error

    def run(self, job: Job, **options: Any) -> Result:
        """Submit and collect. The results of jobs that are still in flight are dropped."""
        self.discard()
        self.submit(job, **options)
        return self.collect()

    def discard(self) -> None:
        """Wait for the jobs in flight, and drop their results and errors."""
        while self._in_flight:
            with suppress(CrosskernError):
                self.collect()

    def close(self) -> None:
        """The program ends when its input closes, even in the middle of a job."""
        self._closed_by = self._closed_by or "it was closed"
        self._process.close()
        self._reader.shutdown(wait=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _require_open(self) -> None:
        if self._closed_by is not None:
            raise ProgramFailed(f"the session has ended: {self._closed_by}", "open a new one")

    def _abandon(self, error: BaseException) -> None:
        """The stream can no longer be followed, as after Ctrl-C in the middle of a frame."""
        if self.alive:
            self._closed_by = getattr(error, "message", "it was interrupted")
            if isinstance(error, TimedOut):  # the program may be past noticing its input
                self._process.kill()
            self.close()

    def _tuned(self, tune: Mapping[str, int] | None) -> dict[str, int]:
        values = dict(self.tune)
        for name, value in (tune or {}).items():
            if name not in values:
                raise BadInput(f"there is no tune value '{name}'", suggest(name, values))
            values[name] = int(INT.scalar(value, name))
        return values

    def _admit(self, values: dict[str, int | float]) -> Shapes:
        """Refuse what the board cannot take. Returns the shapes of the outputs."""
        if self._admitted and self._admitted[0] == values:
            return self._admitted[1]
        manifest, board, device = self._manifest, self._board, self.device
        any_device = self._api == "opencl" and board.opencl and board.opencl.device == "any"
        known = values | {
            "compute_units": device.compute_units,
            "cpu_device": int(bool(any_device) and not device.is_gpu),
        }
        try:
            check_limits(manifest, board, self._api, known, device)
        except BadInput as error:
            if self._api != "cuda":
                raise
            # CUDA's profiles promise no amount of memory: too little is this board's failure.
            check_limits(manifest, board, self._api, known)
            raise ProgramFailed(f"out of memory: {error.message}", error.hint) from None
        self._admitted = values, {each.name: shape_of(each, values) for each in manifest.outputs}
        return self._admitted[1]

    def _read_ahead(self) -> None:
        """While this thread writes, another reads: the board may be blocked on an answer."""
        if self._in_flight and isinstance(last := self._in_flight[-1], Expected):
            self._in_flight[-1] = self._reader.submit(copy_context().run, self._read, last)

    def _read(self, expected: Expected) -> Result | Refusal:
        self._require_open()
        try:
            reply = self._replies.read(expected)
        except CrosskernError as error:
            self._abandon(error)
            raise
        if isinstance(reply, Refusal):
            self._last_tune = None  # a kernel that did not compile is compiled again
            if reply.inputs_lost:
                self._requests.forget_inputs()
            if reply.fatal:
                self._closed_by = reply.error.message
                self.close()
        return reply
