"""Build, deploy, run and check GPU kernels on embedded Linux boards."""

from importlib import import_module
from typing import TYPE_CHECKING

from crosskern.errors import (
    BadInput,
    BuildFailed,
    CrosskernError,
    ProgramFailed,
    TimedOut,
    Unreachable,
    WrongResult,
)

if TYPE_CHECKING:
    from crosskern.api import Connection, connect
    from crosskern.program.job import Result

__all__ = [
    "BadInput",
    "BuildFailed",
    "Connection",
    "CrosskernError",
    "ProgramFailed",
    "Result",
    "TimedOut",
    "Unreachable",
    "WrongResult",
    "connect",
]


def __getattr__(name: str) -> object:
    # On use, so that the tasks start without numpy.
    if name not in __all__:
        raise AttributeError(f"module 'crosskern' has no attribute {name!r}")
    return getattr(import_module("crosskern.api"), name)
