"""Bring files back from a run's work folder. Names and sizes from the board are checked."""

import os
import shutil
from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from crosskern.errors import BadInput, ProgramFailed
from crosskern.places import replacing, shown
from crosskern.progress import log, working
from crosskern.remote import supervised
from crosskern.remote.supervised import Supervised, garbled

MOST_LISTED = 100_000
MOST_BYTES = 16 << 30
_MOST_NAME_BYTES = 16 << 20
_DEEPEST = 32
_PATIENCE = 120


def check_patterns(patterns: Sequence[str]) -> None:
    for pattern in patterns:
        if not _parts(pattern) or pattern.startswith(("/", "~")) or ".." in _parts(pattern):
            raise BadInput(
                f"'{pattern}' cannot be collected: it is not inside the run's work folder",
                "write to the program's current folder, and give a pattern like 'out/*.png'",
            )


def _parts(pattern: str) -> tuple[str, ...]:
    return PurePosixPath(pattern.replace("\\", "/")).parts


def matches(name: str, pattern: str) -> bool:
    """As in a shell, with `**` for any folders. A folder that matches brings all that it holds."""
    parts, depths = name.split("/"), {0}
    for wanted in _parts(pattern):
        if wanted == "**":
            depths = set(range(min(depths, default=len(parts)), len(parts)))
        else:
            left = (depth for depth in depths if depth < len(parts))
            depths = {depth + 1 for depth in left if _matches_part(parts[depth], wanted)}
    return bool(depths)


def _matches_part(part: str, wanted: str) -> bool:
    hidden = part.startswith(".") and not wanted.startswith(".")
    return part == wanted or (not hidden and fnmatchcase(part, wanted))


def collect(
    run: Supervised, patterns: Sequence[str], folder: Path, reserved: Collection[str] = ()
) -> list[Path]:
    """Save the files that match. One with a `reserved` name gets `collected-` before it."""
    listed = _listing(run)
    unused, chosen = set(patterns), {}
    for index, (name, _) in enumerate(listed):
        if matching := {pattern for pattern in patterns if matches(name, pattern)}:
            if not _is_plain(name):
                log.warning("%r is not collected: its name is not safe to use", name[:200])
                continue
            unused -= matching
            chosen[index] = folder / name
            if name.partition("/")[0] in reserved:
                chosen[index] = folder / f"collected-{name}"
                log.warning("the program's %s is saved as collected-%s", name, name)
    for pattern in sorted(unused):
        log.warning("the program left no file that matches '%s'", pattern)
    total = sum(listed[index][1] for index in chosen)
    try:
        if chosen:
            folder.mkdir(parents=True, exist_ok=True)
            _check_room(total, folder)
        wanted = bytes(index in chosen for index in range(len(listed)))
        for start in range(0, len(wanted), supervised.LARGEST_FRAME):
            run.send(supervised.WANTED, wanted[start : start + supervised.LARGEST_FRAME])
        with working("collecting", total, "bytes") as advance:
            for index, path in chosen.items():
                with replacing(path) as draft, draft.open("wb") as stream:
                    left = listed[index][1]
                    while (frame := run.receive(_PATIENCE))[0] == supervised.DATA:
                        if not 0 < len(frame[1]) <= left:
                            raise garbled()
                        left -= stream.write(frame[1])
                        advance(len(frame[1]))
                    if left or frame[0] != supervised.FILE_END:
                        raise garbled()
    except OSError as error:
        raise BadInput(f"cannot save the files in {shown(folder)}: {error.strerror}") from None
    return list(chosen.values())


def _listing(run: Supervised) -> list[tuple[str, int]]:
    listed, room = [], _MOST_NAME_BYTES
    while (frame := run.receive(_PATIENCE))[0] != supervised.LIST_END:
        kind, data = frame
        listed.append((os.fsdecode(data[8:]), int.from_bytes(data[:8], "little")))
        if kind != supervised.LISTED or len(listed) > MOST_LISTED or (room := room - len(data)) < 0:
            raise garbled()
    return listed


def _is_plain(name: str) -> bool:
    parts = name.split("/")
    usable = (part not in ("", ".", "..") and len(os.fsencode(part)) <= 240 for part in parts)
    return name.isprintable() and len(parts) <= _DEEPEST and all(usable)


def _check_room(total: int, folder: Path) -> None:
    free = shutil.disk_usage(folder).free
    if total > min(MOST_BYTES, free * 9 // 10):
        limit = f"the limit is {MOST_BYTES:,}" if total > MOST_BYTES else f"{free:,} are free"
        raise ProgramFailed(
            f"the files to collect hold {total:,} bytes, and {limit}", "collect fewer files"
        )
