"""Read what a host program says. No size, index or text from it is trusted."""

from __future__ import annotations

import struct
import time
from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from crosskern.board import Api
from crosskern.errors import BadInput, CrosskernError, ProgramFailed, TimedOut
from crosskern.program.job import Device, Event, Result, Timing
from crosskern.program.layout import checksum, flat_steps, value_types
from crosskern.program.manifest import Buffer, Manifest, Step
from crosskern.progress import log
from crosskern.remote import wire
from crosskern.remote.session_errors import StartFailed, board_text, ended, reported
from crosskern.remote.wire import ErrorFlag, Kind, Status
from crosskern.transport.base import Process

if TYPE_CHECKING:
    from numpy.typing import NDArray

GRACE_SECONDS = 15  # beyond the board's own deadline, for a program that cannot even keep that
SLOWEST_BYTES_A_SECOND = 10_000

_MOST_NOISE = 1 << 20


class Expected(Struct, frozen=True):
    """What the answer to one job may hold, and how long it may take."""

    shapes: dict[str, tuple[int, ...]]  # of the outputs that travel
    seconds: float
    submitted: float


class Refusal(Struct, frozen=True):
    error: CrosskernError
    fatal: bool
    inputs_lost: bool = False


class Replies:
    """Reads the greeting at once. What raises here leaves the stream of no further use."""

    def __init__(self, process: Process, manifest: Manifest, api: Api) -> None:
        self._process, self._manifest, self._api = process, manifest, api
        self._steps = flat_steps(manifest, api)
        self._buffer_names = list(manifest.buffers)
        seconds = wire.SECONDS_TO_PREPARE + GRACE_SECONDS
        with self._reading(starting=True):
            self._pass_noise(seconds)
            kind, body = self._frame(seconds)
            if kind == Kind.ERROR:
                raise self._start_error(body)
            _require(kind == Kind.DEVICE)
            self.device, self.tune = self._describe(body)

    def read(self, expected: Expected) -> Result | Refusal:
        with self._reading(starting=False):
            kind, body = self._frame(expected.seconds)
            if kind == Kind.WAITING:
                holder = " ".join(board_text(body[:256]).split())
                log.info(f"waiting for the GPU, which is held by {holder}")
                kind, body = self._frame(None)
                if kind == Kind.RUNNING:
                    kind, body = self._frame(expected.seconds)
            if kind == Kind.ERROR:
                return self._refusal(body)
            _require(kind == Kind.RESULT)
            return self._result(body, expected)

    @contextmanager
    def _reading(self, *, starting: bool) -> Iterator[None]:
        try:
            yield
        except EOFError:
            status = self._process.wait(GRACE_SECONDS)
            raise ended(status, self._process.stderr, starting=starting) from None
        except (_Garbled, struct.error):
            raise ProgramFailed(
                "the program's answer makes no sense",
                "it may have overwritten its own memory; `invoke check` finds stray accesses",
            ) from None

    def _pass_noise(self, seconds: float) -> None:
        """A driver's constructor can print before the program takes over its output."""
        deadline, noise = time.monotonic() + seconds, 0
        while noise <= _MOST_NOISE:
            line = self._process.read_line(timeout=max(deadline - time.monotonic(), 0.001))
            if line == b"%s%d" % (wire.GREETING, wire.VERSION):
                return
            if line.startswith(wire.GREETING):
                version = board_text(line.removeprefix(wire.GREETING)[:20])
                raise BadInput(
                    f"the program speaks protocol {version}, and this crosskern {wire.VERSION}",
                    "deploy it again, or use the crosskern that built it",
                )
            noise += len(line) + 1
        raise StartFailed("the program printed more than 1 MiB and did not start serving")

    def _fill(self, space: memoryview, seconds: float | None) -> None:
        try:
            self._process.read_into(space, seconds)
        except TimedOut:
            raise TimedOut(
                f"the program gave no answer in {seconds:.0f} s, and was stopped",
                "its driver may be stuck; look at the board's dmesg",
            ) from None

    def _frame(self, seconds: float | None) -> tuple[int, bytes]:
        header = bytearray(wire.FRAME.size)
        self._fill(memoryview(header), seconds)
        kind, size = wire.FRAME.unpack(header)
        _require(size <= wire.MOST_FRAME_BYTES)
        body = bytearray(size)
        self._fill(memoryview(body), GRACE_SECONDS + size / SLOWEST_BYTES_A_SECOND)
        return kind, bytes(body)

    def _start_error(self, body: bytes) -> CrosskernError:
        error, status = self._refusal(body).error, wire.ERROR.unpack_from(body)[0]
        if not isinstance(error, ProgramFailed) or status == Status.NO_MEMORY:
            return error
        if status == Status.CRASHED:
            return StartFailed(f"{error.message} as it opened the device", detail=error.detail)
        return StartFailed(error.message, error.hint, detail=error.detail)

    def _describe(self, body: bytes) -> tuple[Device, dict[str, int]]:
        layout, is_gpu, units, memory, largest, name, driver = wire.DEVICE.unpack_from(body)
        if layout != checksum(self._manifest, self._api):
            raise BadInput(
                "the program on the board was built from another program.toml",
                "build and deploy it again",
            )
        names = value_types(self._manifest)
        values = struct.unpack("<" + "ixxxx" * len(names), body[wire.DEVICE.size :])
        tune = {n: v for n, v in zip(names, values, strict=True) if n in self._manifest.tune}
        name, driver = (" ".join(board_text(text).split()) for text in (name, driver))
        return Device(self._api, name, driver, bool(is_gpu), units, memory, largest), tune

    def _refusal(self, body: bytes) -> Refusal:
        status, index, flags = wire.ERROR.unpack_from(body)
        step = self._steps[index] if 0 <= index < len(self._steps) else None
        text = board_text(body[wire.ERROR.size :])
        error = reported(self._manifest, status, step, text, self._process.stderr)
        return Refusal(error, bool(flags & ErrorFlag.FATAL), bool(flags & ErrorFlag.INPUTS_LOST))

    def _result(self, body: bytes, expected: Expected) -> Result:
        nanoseconds, event_count = wire.RESULT.unpack_from(body)
        sizes_at = wire.RESULT.size + event_count * wire.EVENT.size
        _require(len(body) == sizes_at + len(expected.shapes) * wire.WORD.size)
        events = tuple(map(self._event, wire.EVENT.iter_unpack(body[wire.RESULT.size : sizes_at])))
        sizes = wire.WORD.iter_unpack(body[sizes_at:])
        outputs = {
            name: self._array(self._manifest.buffers[name], shape, size)
            for (name, shape), (size,) in zip(expected.shapes.items(), sizes, strict=True)
        }
        total = time.perf_counter() - expected.submitted
        return Result(outputs, Timing(total, nanoseconds / 1e9, events), self.device)

    def _event(self, fields: tuple[int, ...]) -> Event:
        kind, index, queued, submitted, started, finished = fields
        _require(kind < len(wire.EVENT_KINDS) and queued <= submitted <= started <= finished)
        if wire.EVENT_KINDS[kind] != "kernel":
            _require(index < len(self._buffer_names))
            name = self._buffer_names[index]
        elif index < len(self._steps) and isinstance(step := self._steps[index], Step):
            name = step.kernel
        else:
            raise _Garbled
        return Event(name, wire.EVENT_KINDS[kind], queued, submitted, started, finished)

    def _array(self, buffer: Buffer, shape: tuple[int, ...], size: int) -> NDArray[Any]:
        import numpy as np

        row = prod(shape[1:]) * buffer.element.size
        rows = min(size // row, shape[0]) if buffer.length and row else shape[0]
        _require(size == rows * row)
        try:
            array = np.empty((rows, *shape[1:]), buffer.element.dtype)
        except MemoryError:
            raise BadInput(f"the workstation has no memory for '{buffer.name}'") from None
        if size:
            space = memoryview(array.reshape(-1).view("u1").data)
            self._fill(space, GRACE_SECONDS + size / SLOWEST_BYTES_A_SECOND)
        return array


class _Garbled(Exception):
    pass


def _require(condition: bool) -> None:
    if not condition:
        raise _Garbled
