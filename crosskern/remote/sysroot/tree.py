"""The sysroot on the workstation. Nothing is ever written or removed through a link."""

import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from crosskern.places import replacing
from crosskern.remote.sysroot import links


class Tree:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._prefix = f"{root}/"
        self._real_folders: set[str] = set()

    def stamp(self, name: str) -> int:
        """Differs once someone has changed the copy; 0 if there is none."""
        try:
            status = os.lstat(self._prefix + name)
        except OSError:
            return 0
        return status.st_mtime_ns + status.st_size

    def write(self, name: str, pieces: Iterable[bytes], executable: bool) -> None:
        """The file gets today's time, not the board's, so that what uses it is rebuilt."""
        mode = 0o777 if executable else 0o666
        self._make_folder(name.rpartition("/")[0])
        try:
            _create(self._prefix + name, pieces, mode)
        except FileExistsError:
            with replacing(self._clear_way(name)) as draft:
                _create(str(draft), pieces, mode)

    def link(self, name: str, target: str) -> None:
        with replacing(self._clear_way(name)) as draft:
            draft.symlink_to(links.relative(name, target))

    def hard_link(self, name: str, twin: str) -> None:
        with replacing(self._clear_way(name)) as draft:
            os.link(self.root / twin, draft, follow_symlinks=False)

    def remove(self, name: str) -> None:
        """Also the folders that this leaves empty."""
        *folders, _ = links.lineage(name)
        if any((self.root / folder).is_symlink() for folder in folders):
            return
        self._real_folders.clear()
        with suppress(OSError):
            (self.root / name).unlink(missing_ok=True)
            for folder in reversed(folders):
                (self.root / folder).rmdir()

    def _make_folder(self, name: str) -> None:
        if name and name not in self._real_folders:
            self._make_folder(name.rpartition("/")[0])
            if (path := self.root / name).is_symlink() or path.is_file():
                path.unlink()
            path.mkdir(exist_ok=True)
            self._real_folders.add(name)

    def _clear_way(self, name: str) -> Path:
        self._make_folder(name.rpartition("/")[0])
        path = self.root / name
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
            self._real_folders.clear()
        return path


def _create(path: str, pieces: Iterable[bytes], mode: int) -> None:
    """Whole or not at all. Raises FileExistsError for anything in its place, a link too."""
    handle = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
    try:
        with open(handle, "wb") as file:
            file.writelines(pieces)
    except BaseException:
        os.unlink(path)
        raise
