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
        with replacing(self._clear_way(name)) as draft, draft.open("wb") as file:
            file.writelines(pieces)
            if executable:
                os.fchmod(file.fileno(), 0o755)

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

    def _clear_way(self, name: str) -> Path:
        *folders, _ = links.lineage(name)
        for folder in folders:
            if folder not in self._real_folders:
                if (path := self.root / folder).is_symlink() or path.is_file():
                    path.unlink()
                path.mkdir(exist_ok=True)
                self._real_folders.add(folder)
        path = self.root / name
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
            self._real_folders.clear()
        return path
