"""One call of a kernel program: what goes in, and what comes back."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from msgspec import Struct

from crosskern.board import Api

if TYPE_CHECKING:
    from numpy.typing import NDArray

Values = dict[str, int | float]

POISON = 0xCD  # the byte that `test` fills uninitialised memory with


class Job(Struct, frozen=True):
    """Arrays are C-ordered and of the manifest's exact types, and agree with `values`."""

    arrays: dict[str, NDArray[Any]]  # every input and constant
    values: Values  # every dimension and param
    overridden: frozenset[str] = frozenset()  # constants that the caller replaced


class Event(Struct, frozen=True):
    """A transfer or a kernel on the device. Times are nanoseconds from the job's first event."""

    name: str
    kind: str  # upload, fill, kernel or download
    queued: int
    submitted: int
    started: int
    ended: int


class Timing(Struct, frozen=True):
    """Seconds for the whole call as the workstation saw it, and on the board alone."""

    total: float
    board: float
    events: tuple[Event, ...] = ()

    @property
    def kernel(self) -> float:
        return sum(e.ended - e.started for e in self.events if e.kind == "kernel") / 1e9

    @property
    def transfer(self) -> float:
        moves = (e for e in self.events if e.kind in ("upload", "download"))
        return sum(e.ended - e.started for e in moves) / 1e9


class Device(Struct, frozen=True):
    api: Api
    name: str
    driver: str
    is_gpu: bool
    compute_units: int
    memory: int
    largest_buffer: int


class Result(Struct, frozen=True):
    """A job's outputs by name, cut to their valid rows where the manifest gives a `length`."""

    outputs: dict[str, NDArray[Any]]
    timing: Timing
    device: Device
    emulated: bool = False

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self.outputs[name]
