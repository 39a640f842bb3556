"""Turn the thousands of errors in a checker's log into a few findings that name the mistake."""

import linecache
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from crosskern.findings import Finding
from crosskern.places import shown
from crosskern.validate.launcher import Launch, Placed, Sizes

MOST_FINDINGS = 12
NEAR = 1 << 32  # an address further from every buffer than an int index reaches is none of theirs

Kind = Literal["access", "misaligned", "race", "barrier", "other"]


class Place(Struct, frozen=True):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{shown(Path(self.file))}:{self.line}"

    @property
    def text(self) -> str:
        linecache.checkcache(self.file)
        return linecache.getline(self.file, self.line).strip()[:200]


class Fault(Struct, frozen=True):
    """One entry of a log, in terms that both checkers share."""

    kind: Kind
    said: str  # the checker's own words
    kernel: str = ""
    places: tuple[Place, ...] = ()
    action: str = ""  # read, write or atomic
    space: str = ""  # global, local, shared, private or constant
    address: int | None = None
    items: tuple[Sizes, ...] = ()  # global ids
    across_groups: bool = False
    on_host: bool = False  # the address is in no device allocation, and near none


class Digest:
    """Faults of one mistake on one line become one finding."""

    def __init__(self, checker: str, files: Sequence[Path]) -> None:
        """A log gives only the ends of the paths of `files`, or their bare names."""
        self._checker, self._files = checker, files
        self._found: dict[tuple[str, object], tuple[Finding, str]] = {}

    def add(
        self,
        fault: Fault,
        case: str = "",
        launch: Launch | None = None,
        buffers: Collection[Placed] = (),
    ) -> None:
        fault = replace(fault, places=tuple(map(self._in_full, fault.places)))
        buffer = _nearest(fault, buffers)
        code, problem, fix = _name(fault, launch, buffer)
        key = (code, frozenset(fault.places) or fault.kernel)
        if key in self._found and (fault.action != "write" or self._found[key][1] == "write"):
            return
        evidence = [str(fault.places[0])] if fault.places else [launch.where] if launch else []
        for place in dict.fromkeys(fault.places):
            evidence += [f"{place.line} | {place.text}"] if place.text else []
        if fault.items:
            items = " and ".join(f"({', '.join(map(str, item))})" for item in fault.items)
            evidence.append(f"work-item {items}" + (case and f", in {case}"))
        elif case:
            evidence.append(f"in {case}")
        evidence.append(f"{self._checker}: {fault.said}")
        kernel = launch.kernel if launch else fault.kernel
        summary = f"kernel '{kernel}' {problem}" if kernel else f"the program {problem}"
        self._found[key] = Finding(code, "error", summary, tuple(evidence), fix), fault.action

    def _in_full(self, place: Place) -> Place:
        ending = "/" + place.file.lstrip("./")
        full = next((str(path) for path in self._files if str(path).endswith(ending)), place.file)
        return Place(full, place.line)

    @property
    def findings(self) -> list[Finding]:
        return [finding for finding, _ in self._found.values()][:MOST_FINDINGS]


def _nearest(fault: Fault, buffers: Collection[Placed]) -> Placed | None:
    if (address := fault.address) is None or fault.space not in ("global", "constant"):
        return None

    def gap(buffer: Placed) -> int:
        return max(buffer.address - address, address - buffer.address - buffer.size + 1, 0)

    return min((buffer for buffer in buffers if gap(buffer) < NEAR), key=gap, default=None)


def _name(fault: Fault, launch: Launch | None, buffer: Placed | None) -> tuple[str, str, str]:
    """The code, what the kernel does, and the fix."""
    verb = {"read": "reads", "write": "writes"}.get(fault.action, "reaches")
    memory = f"'{buffer.name}'" if buffer else f"{fault.space or 'device'} memory"
    if fault.kind == "barrier":
        return (
            "divergent-barrier",
            "has a barrier that only some work-items of a group reach",
            "let every work-item reach it: guard the loads and stores, and do not return early",
        )
    if fault.kind == "misaligned" and fault.action == "atomic":
        return (
            "misaligned-atomic",
            f"uses a 32-bit atomic at a misaligned address in {memory}, as on an array of bytes",
            "atomics change whole aligned words: make the counters an array of 32-bit integers",
        )
    if fault.kind == "misaligned":
        return (
            "misaligned-access",
            f"{verb} {memory} through a misaligned pointer",
            "a pointer cast to a wider type must be aligned to it; vloadn and vstoren need not be",
        )
    if fault.kind == "other":
        return "kernel-error", f"fails: {fault.said}", ""
    if fault.on_host:
        return (
            "host-pointer",
            f"{verb} an address that is not device memory: it was probably given a host pointer",
            "allocate with cudaMalloc and copy with cudaMemcpy, or use cudaMallocManaged",
        )
    if launch and fault.space == "global" and _beyond(fault, launch):
        asked, launched, group = ("x".join(map(str, each)) for each in _sizes(launch))
        what = f"{verb} out of bounds of" if fault.kind == "access" else "races on"
        return (
            "no-bounds-check",
            f"has no bounds check, and {what} {memory}: the size {asked} is not a multiple of "
            f"the work-group {group}, so {launched} work-items run",
            "skip the work-items past the end, as in: if (i >= n) return;",
        )
    if fault.kind == "race":
        return _race(fault, memory)
    if buffer is None or fault.address is None:
        return "out-of-bounds", f"{verb} out of bounds of an array in {memory}", _TOO_SMALL
    offset = fault.address - buffer.address
    where = "before the start" if offset < 0 else "past the end"
    summary = (
        f"{verb} out of bounds, {where} of {memory} ({buffer.size:,} bytes), at byte {offset:,}"
    )
    if offset < 0:
        return "out-of-bounds", summary, "clamp or skip indices below 0"
    return "out-of-bounds", f"{summary}: the buffer is too small for the grid or index", _TOO_SMALL


_TOO_SMALL = "make it large enough for every index that the grid reaches, or add a bounds check"


def _sizes(launch: Launch) -> tuple[Sizes, Sizes, Sizes]:
    return launch.asked, launch.launched, launch.group


def _beyond(fault: Fault, launch: Launch) -> bool:
    return any(i >= n for item in fault.items for i, n in zip(item, launch.asked, strict=False))


def _race(fault: Fault, memory: str) -> tuple[str, str, str]:
    lines = sorted({place.line for place in fault.places})
    between = f" between lines {lines[0]} and {lines[-1]}" if len(lines) > 1 else ""
    if fault.space in ("local", "shared") or (between and not fault.across_groups):
        return (
            "missing-barrier",
            f"has a data race on {memory}{between}: a barrier is missing",
            "put a barrier between the write and the other access; count with an atomic",
        )
    return (
        "data-race",
        f"has a data race on {memory}{between}: one work-item writes what another uses",
        "use an atomic, give each work-item its own element, or split the kernel into two steps",
    )
