"""Filesystem images made from a folder, without root."""

import os
import stat
from collections.abc import Iterator
from pathlib import Path

from crosskern.emulator import tools


def _walk(tree: Path) -> Iterator[Path]:
    for folder, folders, files in os.walk(tree):
        yield from (Path(folder, name) for name in (*folders, *files))


def write_ext4(tree: Path, image: Path, size: str, *options: str) -> None:
    """A sparse ext4 image of `tree` in which root owns everything."""
    tools.run(
        "mke2fs",
        *("-q", "-F", "-t", "ext4", "-b", "4096", "-m", "0", *options),
        *("-E", "root_owner=0:0,lazy_journal_init=1,nodiscard", "-d", tree, image, size),
    )
    script = tree.with_name(f"{tree.name}.debugfs")
    script.write_text(
        "".join(
            f'set_inode_field "/{path.relative_to(tree)}" {field} 0\n'
            for path in _walk(tree)
            for field, owner in (("uid", path.lstat().st_uid), ("gid", path.lstat().st_gid))
            if owner
        )
    )
    tools.run("debugfs", "-w", "-f", script, image)


def write_cpio(files: dict[str, bytes], archive: Path) -> None:
    """The `newc` archive that a kernel takes as its first filesystem; every file is executable."""
    folders = sorted({str(parent) for name in files for parent in Path(name).parents[:-1]})
    entries = [
        *((name, stat.S_IFDIR, b"") for name in folders),
        *((name, stat.S_IFREG, data) for name, data in files.items()),
        ("TRAILER!!!", 0, b""),
    ]
    with archive.open("wb") as out:
        for inode, (name, kind, data) in enumerate(entries, 1):
            fields = (inode, kind | 0o755, 0, 0, 1, 0, len(data), 0, 0, 0, 0, len(name) + 1, 0)
            header = "070701" + "".join(f"{field:08x}" for field in fields) + name + "\0"
            for part in (header.encode(), data):
                out.write(part + bytes(-len(part) % 4))
