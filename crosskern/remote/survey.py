"""What a board says it has, as records. None of it is taken on trust."""

import os
import re
from collections.abc import Iterator, Sequence

import msgspec
from msgspec import Struct

from crosskern.remote.conversation import marked, section
from crosskern.remote.release import Record, release_digest

RELEASE_NAME = re.compile(r"([0-9]{1,9})-([0-9a-f]{16})\Z")
_SUM = re.compile(r"([0-9a-f]{32,64})  \./(.+)\Z")
_STORED = re.compile(r"-\S+ +(\d+) +\d+ +\d+ +(\d{1,18}) .* ([0-9a-f]{32,64})\Z")


class Found(Struct, frozen=True):
    """A release on the board. Only a whole one has a `record`."""

    name: str
    record: Record | None = None
    sums: dict[str, str] = {}  # by path, of the files that are intact
    previous: str = ""
    dangling: tuple[str, ...] = ()  # goals of its links that are no longer there

    @property
    def digest(self) -> str:
        return self.name.partition("-")[2]


class Shelf(Struct, frozen=True):
    """One program's releases. It is `held` from a rollback until the next explicit deploy."""

    current: Found | None = None
    kept: tuple[str, ...] = ()
    next_number: int = 1
    held: bool = False


def read_shelves(lines: Sequence[str]) -> dict[str, Shelf]:
    return {name: _read_shelf(part) for name, part in _split(lines, "@shelf ")}


def _split(lines: Sequence[str], start: str) -> Iterator[tuple[str, Sequence[str]]]:
    starts = [index for index, line in enumerate(lines) if line.startswith(start)]
    for first, last in zip(starts, [*starts[1:], len(lines)], strict=False):
        yield lines[first].removeprefix(start), lines[first + 1 : last]


def _read_shelf(lines: Sequence[str]) -> Shelf:
    kept = tuple(filter(RELEASE_NAME.match, marked(lines, "kept")))
    taken = (*kept, *filter(RELEASE_NAME.match, marked(lines, "taken")))
    current = read_release(lines)
    return Shelf(
        current=current,
        kept=kept,
        next_number=max((int(name.partition("-")[0]) for name in taken), default=0) + 1,
        held=current is not None and current.name in marked(lines, "held"),
    )


def read_release(lines: Sequence[str]) -> Found | None:
    name = next(filter(RELEASE_NAME.match, marked(lines, "release")), None)
    if name is None:
        return None
    written, *listing = section(lines, "listing") or [""]
    complaints = section(lines, "verdict")
    failed = {line[2:].rpartition(": FAILED")[0] for line in complaints}
    sums = {m[2]: m[1] for m in map(_SUM.match, listing) if m and m[2] not in failed}
    record = None
    listed = release_digest(os.fsencode("\n".join(listing)))
    if "@verdict" in lines and "@damaged" not in lines and name.endswith(listed):
        record = _read_record(written)
    previous = next(filter(RELEASE_NAME.match, marked(lines, "previous")), "")
    return Found(name, record, sums, previous, tuple(marked(lines, "dangling")))


def _read_record(written: str) -> Record | None:
    try:
        return msgspec.json.decode(os.fsencode(written), type=Record)
    except (ValueError, RecursionError):
        return None


def read_stored(lines: Sequence[str]) -> dict[str, int]:
    """What each stored file takes of the budget, by hash: nothing, if a release holds it too."""
    found = map(_STORED.match, section(lines, "stored"))
    return {m[3]: int(m[2]) if m[1] == "1" else 0 for m in found if m}
