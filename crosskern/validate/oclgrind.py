"""Oclgrind, a simulated OpenCL device that checks every memory access."""

import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from crosskern.board.profile import Cuda, OpenCl
from crosskern.validate.faults import Fault, Kind, Place

NAME = "Oclgrind"
INSTALL = "sudo apt install oclgrind"
MOST_ERRORS = 2000
COMPUTE_UNITS = 4
# What a profile leaves open is not the kernel's fault, and Oclgrind's own limits are low.
ANY_GROUP, ANY_LOCAL_MEMORY, GLOBAL_MEMORY = 4096, 1 << 20, (1 << 31) - 1

_PLACE = re.compile(r"At line (\d+) \(column \d+\) of (.+):\n\t(.*)")
_ITEM = re.compile(r"Global\((\d+),(\d+),(\d+)\) Local\S+ Group(\S+)")
_ADDRESS = re.compile(r"at (\w+) memory address 0x([0-9a-f]+)")
_KINDS: dict[str, Kind] = {
    r"Invalid (read|write) of size|exceeds static array size": "access",
    r"Unaligned address|not aligned": "misaligned",
    r"data race": "race",
    r"divergence detected \(barrier": "barrier",
}
_SPACES = {"1": "global", "2": "constant", "3": "local"}


def find() -> str | None:
    return shutil.which("oclgrind")


def command(tool: str, limits: OpenCl | Cuda, log: Path) -> list[str]:
    return [
        *(tool, "--data-races", "--check-api", "--log", str(log)),
        *("--max-errors", str(MOST_ERRORS), "--compute-units", str(COMPUTE_UNITS)),
        *("--max-wgsize", str(limits.max_work_group or ANY_GROUP)),
        *("--local-mem-size", str(limits.local_memory or ANY_LOCAL_MEMORY)),
        *("--global-mem-size", str(GLOBAL_MEMORY)),
    ]


def gave_up(log: str) -> str:
    """What Oclgrind could not simulate, if anything. That is no fault of the kernel."""
    found = re.search(r"OCLGRIND FATAL ERROR.*\n\s*(.*)", log)
    return found[1] if found else ""


def faults(log: str) -> Iterator[Fault]:
    for entry in re.split(r"\n(?=\S)", log.partition("OCLGRIND FATAL ERROR")[0]):
        said = entry.strip().partition("\n")[0]
        if not entry.count("\n\t"):
            continue
        kind: Kind = next(
            (kind for words, kind in _KINDS.items() if re.search(words, said)), "other"
        )
        kernel = re.search(r"Kernel: +(\w+)", entry)
        action = re.search(
            r"atomic|(?<=Invalid )(read|write)",
            said.replace("memory load", "read").replace("memory store", "write"),
        )
        address = _ADDRESS.search(said)
        space = re.search(r"addrspace\((\d)\)", entry)
        items = _ITEM.findall(entry)
        if reached := re.search(r"Only \d+ out of .*", entry):
            said = reached[0]
        yield Fault(
            kind,
            said,
            kernel[1] if kernel else "",
            tuple(Place(file, int(line)) for line, file, _ in _PLACE.findall(entry) if int(line)),
            action[0] if action else "",
            address[1] if address else _SPACES.get(space[1], "") if space else "private",
            int(address[2], 16) if address else None,
            tuple(tuple(map(int, item[:3])) for item in items),
            across_groups=len({item[3] for item in items}) > 1,
        )


def quoted_lines(log: str) -> dict[Place, str]:
    """The source text that the log shows for each place."""
    return {Place(file, int(line)): text.strip() for line, file, text in _PLACE.findall(log)}


def restore_lines(message: str, source: str) -> str:
    """Oclgrind's compiler, unlike its simulator, numbers lines as if there were no `#line`."""
    lines = source.split("\n")

    def origin(found: re.Match[str]) -> str:
        number = int(found[1])
        for above in reversed(range(min(number - 1, len(lines)))):
            if directive := re.match(r'#line (\d+) "(.*)"', lines[above]):
                return f"{directive[2]}:{int(directive[1]) + number - above - 2}"
        return found[0]

    return re.sub(r"\binput\.cl:(\d+)", origin, message)
