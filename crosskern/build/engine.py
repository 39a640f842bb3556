"""Bring folders up to date. Stamps decide what is stale, and one ninja run remakes it all."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Generic, TypeVar

import msgspec

from crosskern.build import stamp
from crosskern.errors import CrosskernError

if TYPE_CHECKING:
    from crosskern.build.remaking import Plan

T = TypeVar("T")


class Unit(msgspec.Struct, Generic[T], frozen=True):
    """One folder of outputs. Making this record is cheap; `plan` is called only when needed."""

    name: str
    folder: Path
    key: str  # stands for all that shapes the outputs and is not a file
    result_type: type[T]
    plan: Callable[[], "Plan[T]"]
    sources: Sequence[Path] = ()  # the inputs that are known beforehand


class Made(msgspec.Struct, Generic[T], frozen=True):
    result: T
    inputs: list[str]
    outputs: list[str]
    fresh: bool


def make(workshop: Path, units: Sequence[Unit[T]]) -> list[Made[T] | CrosskernError]:
    """`workshop` holds ninja's files and the lock; the units' folders are it or lie just below."""
    done = _current(units)
    if len(done) < len(units):
        from crosskern.build.remaking import locked, remake

        with locked(workshop):
            # Another process may have built them while this one waited.
            done |= _current([unit for unit in units if unit.folder not in done])
            done |= remake(workshop, [unit for unit in units if unit.folder not in done])
    return [done[unit.folder] for unit in units]


def make_one(unit: Unit[T]) -> Made[T]:
    (made,) = make(unit.folder, [unit])
    if isinstance(made, CrosskernError):
        raise made
    return made


def _current(units: Sequence[Unit[T]]) -> dict[Path, Made[T] | CrosskernError]:
    checker = stamp.Checker()
    current: dict[Path, Made[T] | CrosskernError] = {}
    for unit in units:
        if (last := stamp.load(unit.folder)) and checker.is_current(last, unit.key):
            result = msgspec.json.decode(last.result, type=unit.result_type, dec_hook=_as_path)
            current[unit.folder] = Made(result, list(last.inputs), list(last.outputs), fresh=False)
    return current


def _as_path(kind: type, value: str) -> Path:
    return Path(value)
