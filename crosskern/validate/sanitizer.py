"""NVIDIA's compute-sanitizer, which checks CUDA kernels on a real GPU."""

import ctypes
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from crosskern.validate.faults import NEAR, Fault, Kind, Place
from crosskern.validate.launcher import Sizes

NAME = "compute-sanitizer"
INSTALL = "it comes with the CUDA toolkit: put its bin folder on PATH"
TOOLS = ("memcheck", "racecheck", "synccheck")

_PLACE = re.compile(r" in (\S[^\n]*?):(\d+)(?: \[\d+ hazards?\])?$", re.MULTILINE)
_KERNEL = re.compile(r"\bat (?:0x[0-9a-f]+ in \S+:\d+:)?(?:void )?([A-Za-z_]\w*)")
_THREAD = re.compile(r"by thread \((\d+),(\d+),(\d+)\) in block \((\d+),(\d+),(\d+)\)")
_SPACES = {"global": "global", "shared": "shared", "local": "private"}


def find() -> str | None:
    homes = [os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), "/usr/local/cuda"]
    path = os.pathsep.join(f"{home}/bin" for home in homes if home)
    return shutil.which(NAME) or shutil.which(NAME, path=path)


def has_gpu() -> bool:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return bool(driver.cuInit(0) == 0)


def command(executable: str, tool: str, log: Path) -> list[str]:
    return [
        *(executable, "--tool", tool, "--log-file", str(log).replace("%", "%%")),
        *("--show-backtrace", "no", "--report-api-errors", "no", "--print-limit", "200"),
        # Without it, an overrun lands in the next buffer and passes for a valid access.
        *(("--padding", "4096") if tool == "memcheck" else ()),
    ]


def gave_up(log: str) -> str:
    """Why the log proves nothing, if so."""
    refusal = r"(?:Error: |Internal Sanitizer Error: )(?!Race|Potential|process didn't)(.*)"
    if found := re.search(rf"^=+ {refusal}", log, re.MULTILINE):
        return found[1]
    return "" if re.search(r"^=+ \w+ SUMMARY", log, re.MULTILINE) else "its log is incomplete"


def faults(log: str, block: Sizes = ()) -> Iterator[Fault]:
    """With the size of a block, threads get their global ids."""
    for entry in re.split(r"\n(?=\S)", re.sub(r"(?m)^=+ ?", "", log)):
        lines = [line.strip() for line in entry.strip().splitlines()]
        access = re.match(r"Invalid __(\w+)__ (\w+)", entry)
        kind: Kind
        if access:
            kind = "misaligned" if "is misaligned" in entry else "access"
        elif "Race reported" in entry:
            kind = "race"
        elif entry.startswith("Barrier error"):
            kind = "barrier"
        elif "by thread" in entry:
            kind = "other"
        else:
            continue
        kernel, thread = _KERNEL.search(entry), _THREAD.search(entry)
        address = re.search(r"(?:Address|Access (?:to|at)) 0x([0-9a-f]+)", entry)
        gap = re.search(r"and is ([\d,.]+) bytes (?:after|before) the nearest", entry)
        ids = tuple(map(int, thread.groups())) if thread else ()
        space = _SPACES.get(access[1], "") if access else "shared"
        target = int(address[1], 16) if address else None
        distant = not gap or int(re.sub(r"\D", "", gap[1])) > NEAR
        yield Fault(
            kind,
            re.sub(r"^Error: | at .*", "", lines[0]) + " and another" * (kind == "race"),
            kernel[1] if kernel else "",
            tuple(Place(file, int(line)) for file, line in reversed(_PLACE.findall(entry))),
            access[2] if access else "",
            space,
            target,
            (tuple(ids[3 + i] * size + ids[i] for i, size in enumerate(block)),)
            if ids and block
            else (),
            on_host=kind == "access"
            and space == "global"
            and not block
            and distant
            and "inside the nearest" not in entry
            and (target or 0) > 1 << 20,
        )
