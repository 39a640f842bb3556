"""A sysroot as it should have been, made of links under build/. The original is never changed.

Its library and header folders are real folders of links that lead to the right files. That mends
absolute links, links that became text, and libraries that lack the name that `-l` looks for.
"""

import os
import re
import shutil
from pathlib import Path

from crosskern.build import stamp
from crosskern.build.remaking import locked
from crosskern.build.sysroots import Sysroot
from crosskern.places import write_if_changed

_MOST_SCRIPT_BYTES = 4096
_VERSIONED = re.compile(r"(lib.+\.so)\.[0-9]+\Z")
# These belong with the headers and start files, and some are scripts that add static parts.
_OF_LIBC = {f"lib{name}.so" for name in ("c", "m", "dl", "rt", "pthread", "util", "gcc_s")}


def watched_folders(sysroot: Sysroot) -> list[Path]:
    """Their times change when a file is added, removed or replaced."""
    return [sysroot.root / name for name in _real_folders(sysroot)]


def mirror(sysroot: Sysroot, folder: Path) -> Path:
    overlay = folder / "sysroot"
    state = stamp.digest([(path, stamp.status(path)) for path in watched_folders(sysroot)])
    with locked(folder):
        made_from = folder / ".made-from"
        if overlay.is_dir() and made_from.is_file() and made_from.read_text() == state:
            return overlay
        made_from.unlink(missing_ok=True)
        shutil.rmtree(overlay, ignore_errors=True)
        names = _real_folders(sysroot)
        for name in names:
            (overlay / name).mkdir(parents=True, exist_ok=True)
        for name in names:
            _fill(sysroot, name, overlay)
        write_if_changed(made_from, state)
    return overlay


def _real_folders(sysroot: Sysroot) -> list[Path]:
    leaves = map(Path, (*sysroot.library_folders, *sysroot.include_folders))
    return sorted({folder for leaf in leaves for folder in (leaf, *leaf.parents)})


def _fill(sysroot: Sysroot, folder: Path, overlay: Path) -> None:
    holds_libraries = str(folder) in sysroot.library_folders
    names = sorted(os.listdir(sysroot.root / folder))
    for name in names:
        place = overlay / folder / name
        if place.exists() or not (real := sysroot.resolve(folder / name)):
            continue
        twin = overlay / real.relative_to(sysroot.root)
        if real.is_dir() and twin.is_dir():  # as lib is for usr/lib
            place.symlink_to(os.path.relpath(twin, place.parent))
        elif holds_libraries and (script := _linker_script(real)):
            # Copied, as a linker applies --sysroot only to scripts that lie inside it.
            place.write_bytes(script.replace(os.fsencode(sysroot.root), b""))
        else:
            place.symlink_to(real)
    for found in filter(None, map(_VERSIONED.match, reversed(names) if holds_libraries else ())):
        place = overlay / folder / found[1]
        if found[1] in _OF_LIBC or not place.with_name(found[0]).exists():
            continue
        listed = sysroot.library(found[1])
        if not (listed and listed.stat().st_size):  # some unpackers turn a link into an empty file
            place.unlink(missing_ok=True)
            place.symlink_to(found[0])


def _linker_script(path: Path) -> bytes | None:
    if path.suffix not in (".so", ".a") or not path.is_file():
        return None
    if path.stat().st_size > _MOST_SCRIPT_BYTES:
        return None
    content = path.read_bytes()
    return content if re.search(rb"\b(GROUP|INPUT)\s*\(", content) else None
