"""Decide how each file of new releases gets there: linked to a copy on the board, or sent."""

import posixpath
from collections.abc import Collection

from crosskern.errors import ProgramFailed
from crosskern.remote.archive import Archive
from crosskern.remote.layout import refusal
from crosskern.remote.release import SMALL_FILE, File, Release
from crosskern.remote.survey import Shelf
from crosskern.transport import Transport

_MOST_TO_SYNC_BY_NAME = 64
_WORTH_SHARING = 1 << 17


class Shipment:
    """Copies on the board are only believed to be right: it verifies each release as a whole."""

    def __init__(self, stage: str, stored: Collection[str], *, reuse: bool) -> None:
        self._stage = stage
        self._stored = stored
        self._reuse = reuse
        self._archive = Archive()
        self._copies: dict[tuple[str, bool], str] = {}
        self._written: list[str] = []
        self.uploads: dict[str, tuple[str, File]] = {}
        self.releases: list[str] = []
        self.sent: dict[str, int] = {}

    def add(self, release: Release, name: str, shelf: Shelf) -> None:
        self.releases.append(f"{release.shelf}/releases/{name}")
        folder = f"{self._stage}/{self.releases[-1]}"
        copies = _copies_on_shelf(release, shelf) if self._reuse else {}
        self.sent[release.shelf] = sum(
            self._place(folder, path, file, copies.get(path))
            for path, file in release.files.items()
        )
        for path, goal in release.links.items():
            self._archive.symbolic_link(f"{folder}/{path}", goal)
        self._write(f"{folder}/.sums", release.sums)
        self._write(f"{self._stage}/{release.shelf}/current", f"{name}\n".encode())
        self._written.append(f"{folder}/.previous")

    def _place(self, folder: str, name: str, file: File, copy: str | None) -> int:
        """Returns the bytes that must travel for it."""
        path, sent = f"{folder}/{name}", 0
        copy = copy or self._copies.get((file.digest, file.runnable))
        if not copy and self._belongs_in_store(name, file):
            copy = f"files/{file.digest}"
            if file.digest not in self._stored:
                self.uploads[file.digest] = posixpath.basename(name), file
                self._written.append(copy)
                sent = file.size
        if self._reuse and file.size:
            self._copies[file.digest, file.runnable] = copy or path
        if copy:
            self._archive.hard_link(path, copy, file.runnable)
            return sent
        self._archive.add(path, file.content, file.size, file.runnable)
        self._written.append(path)
        return file.size

    def _belongs_in_store(self, path: str, file: File) -> bool:
        """Where other programs' releases find it too, as tests do their libraries."""
        least = _WORTH_SHARING if path.startswith("lib/") else SMALL_FILE
        return self._reuse and file.size >= least and not file.runnable

    def _write(self, path: str, content: bytes) -> None:
        self._archive.add(path, content, len(content))
        self._written.append(path)

    def upload(self, transport: Transport, folder: str) -> None:
        for digest, (title, file) in self.uploads.items():
            try:
                transport.upload(file.content, f"{folder}/{digest}", title)
            except ProgramFailed as error:
                said = error.message.encode()
                raise refusal(f"unpacking {folder}", said, transport.address) from None

    def finish(self, steps: bytes, compress: bool) -> Archive:
        """`steps` is the script that puts the releases in place."""
        self._archive.add(f"{self._stage}/steps", steps, len(steps))
        self._archive.add(f"{self._stage}/last", b"", 0, runnable=True)
        self._archive.finish(compress)
        return self._archive

    def to_flush(self) -> list[str]:
        """Arguments for `sync`: a few files and their folders, or else the whole file system."""
        if len(self._written) > _MOST_TO_SYNC_BY_NAME:
            return ["-f", "."]
        return [*self._written, *dict.fromkeys(map(posixpath.dirname, self._written))]


def _copies_on_shelf(release: Release, shelf: Shelf) -> dict[str, str]:
    above, current = f"{release.shelf}/releases", shelf.current
    twin = next((name for name in shelf.kept if name.endswith(release.digest)), None)
    if twin and not (current and current.digest == release.digest):
        return {path: f"{above}/{twin}/{path}" for path in release.files}
    if not current:
        return {}
    return {
        path: f"{above}/{current.name}/{path}"
        for path, file in release.files.items()
        if current.sums.get(path) == file.digest
    }
