"""What a folder was last built from, so that a build with no change runs no tool at all.

Modification times alone miss a restored backup and a second edit within one tick of the clock.
As in git's index, a file is known by its inode, size and both times, and a file that was changed
just before it was looked at by its content too.
"""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

import msgspec

from crosskern.places import replacing

ABSENT = ""
UNKNOWN = "?"  # equals no file's mark

_NAME = ".stamp"
_COARSEST_TICK_NS = 2_000_000_000  # FAT's
_MOST_HASHED_BYTES = 256 << 20


class Stamp(msgspec.Struct, frozen=True):
    key: str = ""  # empty after a failed build
    inputs: dict[str, str] = {}
    outputs: dict[str, str] = {}
    generated: tuple[str, ...] = ()  # the outputs that are sources
    tools: tuple[str, ...] = ()  # the inputs that every object depends on
    result: msgspec.Raw = msgspec.Raw(b"null")


def load(folder: Path) -> Stamp | None:
    try:
        return msgspec.json.decode((folder / _NAME).read_bytes(), type=Stamp)
    except (OSError, msgspec.DecodeError):
        return None


def save(folder: Path, stamp: Stamp) -> None:
    with replacing(folder / _NAME) as draft:
        draft.write_bytes(msgspec.json.encode(stamp))


def begin(folder: Path) -> int:
    """Void the stamp, so that an interrupted build is not trusted; the file system's time now."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _NAME).write_bytes(b"building")
    return (folder / _NAME).stat().st_ctime_ns


def status(path: str | Path) -> str:
    try:
        found = os.stat(path)
    except OSError:
        return ABSENT
    return f"{found.st_ino} {found.st_size} {found.st_mtime_ns} {found.st_ctime_ns}"


def changed_at(mark: str) -> int:
    return int(mark.split()[3]) if mark else 0


def mark(path: str, now: int) -> str:
    found = status(path)
    if changed_at(found) <= now - _COARSEST_TICK_NS:
        return found
    return UNKNOWN if int(found.split()[1]) > _MOST_HASHED_BYTES else f"{found} {_content(path)}"


class Checker:
    """Compares marks with files, and looks at each file once."""

    def __init__(self) -> None:
        self._holds: dict[tuple[str, str], bool] = {}

    def holds(self, entry: tuple[str, str]) -> bool:
        if entry not in self._holds:
            path, recorded = entry
            found = status(path)
            with_content = bool(found) and recorded.startswith(f"{found} ")
            self._holds[entry] = recorded == (
                f"{found} {_content(path)}" if with_content else found
            )
        return self._holds[entry]

    def is_current(self, stamp: Stamp, key: str) -> bool:
        marks = (*stamp.inputs.items(), *stamp.outputs.items())
        return stamp.key == key and all(map(self.holds, marks))

    def changed(self, stamp: Stamp) -> set[str]:
        marks = (*stamp.inputs.items(), *stamp.outputs.items())
        return {entry[0] for entry in marks if not self.holds(entry)}


def digest(*parts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(parts, enc_hook=str)).hexdigest()[:20]


def digest_of_files(paths: Iterable[Path]) -> str:
    return digest([(path.name, _content(str(path))) for path in paths])


def _content(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:20]
    except OSError:  # a folder, whose times tell of added and removed names
        return "-"
