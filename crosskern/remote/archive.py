"""The one tar stream in which all that a board lacks travels."""

import tarfile
import zlib
from collections.abc import Iterator

from crosskern.errors import BadInput
from crosskern.places import shown
from crosskern.progress import working
from crosskern.remote.release import SMALL_FILE, Content

_PIECE = 1 << 18
_MOST_TO_COMPRESS = 4 << 20


class Archive:
    """Members are gathered first, because the board is told the size before the first byte."""

    def __init__(self) -> None:
        self._pieces: list[tuple[Content, int]] = []
        self._contents: list[Content] = []
        self.size = 0
        self.filter = "cat"

    def add(self, name: str, content: Content, size: int, runnable: bool = False) -> None:
        self._member(name, tarfile.REGTYPE, size=size, mode=0o755 if runnable else 0o644)
        self._contents.append(content)
        self._append(content, size)
        self._pad(tarfile.BLOCKSIZE)

    def hard_link(self, name: str, existing: str, runnable: bool) -> None:
        self._member(name, tarfile.LNKTYPE, goal=existing, mode=0o755 if runnable else 0o644)

    def symbolic_link(self, name: str, goal: str) -> None:
        self._member(name, tarfile.SYMTYPE, goal=goal, mode=0o777)

    def finish(self, compress: bool) -> None:
        self._append(bytes(2 * tarfile.BLOCKSIZE), 2 * tarfile.BLOCKSIZE)
        self._pad(tarfile.RECORDSIZE)
        if compress and self.size <= _MOST_TO_COMPRESS and not self._is_noise():
            packed = zlib.compress(b"".join(self._read()), 1, wbits=31)
            self._pieces, self.size, self.filter = [(packed, len(packed))], len(packed), "gzip -dc"

    def _is_noise(self) -> bool:
        """Pictures and archives do not shrink. Judged by samples from evenly spaced places."""
        held = b"".join(content for content in self._contents if isinstance(content, bytes))
        sample = b"".join(held[at : at + 1024] for at in range(0, len(held), len(held) // 16 + 1))
        return 2 * len(held) > self.size > _PIECE and len(zlib.compress(sample, 1)) > 15_000

    def __iter__(self) -> Iterator[bytes]:
        if self.size < SMALL_FILE:
            yield b"".join(self._read())
            return
        with working("sending", self.size, "bytes") as advance:
            batch = bytearray()
            for piece in self._read():
                batch += piece
                if len(batch) >= _PIECE:
                    yield bytes(batch)
                    advance(len(batch))
                    batch.clear()
            yield bytes(batch)
            advance(len(batch))

    def _member(self, name: str, kind: bytes, *, mode: int, size: int = 0, goal: str = "") -> None:
        member = tarfile.TarInfo(name)
        member.type, member.mode, member.size, member.linkname = kind, mode, size, goal
        member.mtime = 1  # In the past on any board, and tar complains of 0.
        header = member.tobuf(tarfile.GNU_FORMAT)
        self._append(header, len(header))

    def _append(self, content: Content, size: int) -> None:
        self._pieces.append((content, size))
        self.size += size

    def _pad(self, unit: int) -> None:
        self._append(bytes(-self.size % unit), -self.size % unit)

    def _read(self) -> Iterator[bytes]:
        for content, size in self._pieces:
            if isinstance(content, bytes):
                yield content
                continue
            with content.open("rb", buffering=0) as stream:
                while size:
                    if not (piece := stream.read(min(size, _PIECE))):
                        raise BadInput(f"{shown(content)} shrank while it was sent", "try again")
                    size -= len(piece)
                    yield piece
