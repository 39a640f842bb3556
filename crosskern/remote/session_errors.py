"""What a host program's failures mean on the workstation."""

import os
import re
import signal

from crosskern.errors import (
    BadInput,
    BuildFailed,
    CrosskernError,
    ProgramFailed,
    TimedOut,
    WrongResult,
)
from crosskern.places import shown
from crosskern.program.manifest import Manifest, Repeat, Step
from crosskern.remote.wire import Status
from crosskern.text import printable

_KINDS: dict[int, type[CrosskernError]] = {
    Status.BAD_ARGUMENT: BadInput,
    Status.UNSUPPORTED: BadInput,
    Status.BUILD_FAILED: BuildFailed,
    Status.STRAY_WRITE: WrongResult,
}
# Clang writes "FILE:3:5: error: ...", and PoCL "error: FILE:3:5: ...".
_COMPILER_ERROR = re.compile(
    r"(?P<first>(?:fatal )?error: )?(?P<file>[^:]+):(?P<line>\d+):(?:\d+)?(?: <[^>]*>)?:?"
    r"(?(first) | (?:fatal )?error: )(?P<text>.+)"
)
_MOST_DETAIL = 4000


class StartFailed(ProgramFailed):
    """The program did not load, or found no device. The doctor can say why."""


def board_text(data: bytes) -> str:
    return printable(data.partition(b"\0")[0].decode(errors="replace"))


def reported(
    manifest: Manifest, status: int, step: Step | Repeat | None, text: str, stderr: bytes
) -> CrosskernError:
    """The error for what the board reported."""
    message, _, rest = text.partition("\n")
    hint, where = "", step.where if step else ""
    if rest.startswith("hint: "):
        hint, _, rest = rest.removeprefix("hint: ").partition("\n")
    if status == Status.TIMED_OUT:
        return _timed_out(message, step)
    if status == Status.CRASHED:
        return ProgramFailed(
            f"the program crashed with {message}" + (f" in {_name(step)}" if step else ""),
            "on a CPU device that is most often an access out of bounds: a missing bounds check, "
            "or a buffer too small for the grid. `invoke check` finds the line",
            where=where,
            detail=_tail(stderr),
        )
    if status == Status.BUILD_FAILED:
        for found in filter(None, map(_COMPILER_ERROR.match, rest.splitlines())):
            where = f"{_users_file(manifest, found['file'])}:{found['line']}"
            problem = f"the kernel does not compile: {found['text']}"
            return BuildFailed(problem, where=where, detail=rest)
    return _KINDS.get(status, ProgramFailed)(message, hint, where=where, detail=rest)


def ended(status: int, stderr: bytes, *, starting: bool) -> ProgramFailed:
    """The error for a program that went without a word."""
    said = _tail(stderr)
    how = f"ended with status {status}"
    if status - 128 in set(signal.Signals):
        how = f"was ended by {signal.Signals(status - 128).name}"
    if not starting:
        killed = status - 128 == signal.SIGKILL
        hint = "the board may have run out of memory" if killed else ""
        return ProgramFailed(f"the program {how} in the middle of a job", hint, detail=said)
    if "libcuda.so.1: cannot open" in said:
        return StartFailed(
            "the board has no NVIDIA driver: libcuda.so.1 was not found",
            "install the driver; in a container, pass the GPU through",
            detail=said,
        )
    return StartFailed(f"the program {how} before it could take a job", detail=said)


def _timed_out(activity: str, step: Step | Repeat | None) -> TimedOut:
    if step is None or not activity.startswith("running"):
        return TimedOut(f"the program was still {activity}, and was stopped", "raise --timeout")
    return TimedOut(
        f"{_name(step)} was still {activity}, and was stopped",
        "raise --timeout if it is only slow. If it hangs, look for a loop with no end, a barrier "
        "that only some work-items reach, or a spin on a lock held in the same work-group",
        where=step.where,
    )


def _name(step: Step | Repeat) -> str:
    return f"step '{step.kernel}'" if isinstance(step, Step) else f"the repeat while '{step.flag}'"


def _users_file(manifest: Manifest, name: str) -> str:
    path = manifest.path.parent.parent.parent / name
    return shown(path) if os.path.isfile(path) else name


def _tail(stderr: bytes) -> str:
    return printable(stderr[-_MOST_DETAIL:].decode(errors="replace"))
