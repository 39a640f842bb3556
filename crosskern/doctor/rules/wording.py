"""Phrases that several rules share."""

import posixpath
import signal
from collections.abc import Iterable

from crosskern.doctor.case import Case
from crosskern.doctor.facts import TIMED_OUT, Trial
from crosskern.doctor.linking import IMAGINED
from crosskern.doctor.resolver import Library
from crosskern.errors import CrosskernError, ProgramFailed
from crosskern.findings import Finding
from crosskern.text import printable

API_NAMES = {"opencl": "OpenCL", "cuda": "CUDA"}
# Replaced by what `--fix` can do on this board, or by nothing.
MENDABLE = "\0"
BY_HAND = ". By hand: "

_OPENCL_ERRORS = {
    -1: "CL_DEVICE_NOT_FOUND",
    -2: "CL_DEVICE_NOT_AVAILABLE",
    -3: "CL_COMPILER_NOT_AVAILABLE",
    -4: "CL_MEM_OBJECT_ALLOCATION_FAILURE",
    -5: "CL_OUT_OF_RESOURCES",
    -6: "CL_OUT_OF_HOST_MEMORY",
    -11: "CL_BUILD_PROGRAM_FAILURE",
    -30: "CL_INVALID_VALUE",
    -32: "CL_INVALID_PLATFORM",
    -33: "CL_INVALID_DEVICE",
    -54: "CL_INVALID_WORK_GROUP_SIZE",
    -59: "CL_INVALID_OPERATION",
    -1001: "CL_PLATFORM_NOT_FOUND_KHR",
}
_CUDA_ERRORS = {
    2: "OUT_OF_MEMORY",
    3: "NOT_INITIALIZED",
    34: "STUB_LIBRARY",
    35: "INSUFFICIENT_DRIVER",
    46: "DEVICE_UNAVAILABLE",
    100: "NO_DEVICE",
    101: "INVALID_DEVICE",
    209: "NO_BINARY_FOR_GPU",
    221: "JIT_COMPILER_NOT_FOUND",
    304: "OPERATING_SYSTEM",
    801: "NOT_SUPPORTED",
    802: "SYSTEM_NOT_READY",
    803: "SYSTEM_DRIVER_MISMATCH",
    804: "COMPAT_NOT_SUPPORTED_ON_DEVICE",
    999: "UNKNOWN",
}


def error(code: str, summary: str, evidence: Iterable[str], fix: str) -> Finding:
    return Finding(code, "error", summary, tuple(dict.fromkeys(filter(None, evidence))), fix)


def warning(code: str, summary: str, evidence: Iterable[str], fix: str) -> Finding:
    return Finding(code, "warning", summary, tuple(dict.fromkeys(filter(None, evidence))), fix)


def refuse(findings: Iterable[Finding], kind: type[CrosskernError] = ProgramFailed) -> None:
    """Raise the first error among the findings, for work that cannot go on after one."""
    for finding in findings:
        if finding.severity == "error":
            hint = finding.fix.replace(MENDABLE, "").rpartition(BY_HAND)[2]
            detail = "\n".join(f"  {line}" for line in finding.evidence)
            raise kind(printable(finding.summary), printable(hint), detail=printable(detail))


def error_name(code: int) -> str:
    name = _OPENCL_ERRORS.get(code) or (code in _CUDA_ERRORS and f"CUDA_ERROR_{_CUDA_ERRORS[code]}")
    return f"{name} ({code})" if name else f"error {code}"


def shown(path: str) -> str:
    """A file that is yet to be deployed has only its name."""
    return posixpath.basename(path) if path.startswith(IMAGINED) else path


def who(case: Case, library: Library) -> str:
    anyone = library.parent is None and not case.binary
    return "a GPU program" if anyone or "any-program" in library.path else shown(library.path)


def some(names: Iterable[str], most: int = 6) -> str:
    listed = list(dict.fromkeys(names))
    more = f" and {len(listed) - most} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + more


def ending(trial: Trial) -> str:
    where = f" in {trial.step}" if trial.step else ""
    if trial.status == TIMED_OUT:
        return f"hangs{where}"
    if trial.status - 128 in signal.valid_signals() and trial.status < 160:
        return f"crashes with {signal.Signals(trial.status - 128).name}{where}"
    return f"ends the process with status {trial.status}{where}"


def outcome(trial: Trial | None) -> str:
    """One line on how a driver fared."""
    if not trial:
        return "was not tried"
    if trial.died:
        return ending(trial)
    if trial.load_error:
        return f"does not load: {trial.load_error}"
    if trial.lacks:
        return f"has no {trial.lacks}"
    if trial.failed:
        return "; ".join(f"answers {call} with {error_name(n)}" for call, n in trial.failed.items())
    if trial.kernel == "wrong":
        return "computes a wrong result"
    if trial.devices:
        return "offers " + some(f"{device.name} ({device.type})" for device in trial.devices)
    names = some(platform.name for platform in trial.platforms)
    return f"offers the platform {names}, with no device" if names else "offers no platform"


def said(trial: Trial | None) -> list[str]:
    """The last things that a driver printed, without libmali's banner."""
    text = trial.output if trial else ""
    lines = (line.rpartition("rk_so_ver is")[2] for line in text.split("\n"))
    cleaned = (line.partition("'.")[2] if line.startswith(" '") else line for line in lines)
    return [f"it printed: {line.strip()[:300]}" for line in cleaned if line.strip()][-4:]
