"""A release as the workstation wants it: its files, its record and their hashes."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path

import msgspec
from msgspec import Struct

from crosskern.board import Api
from crosskern.board.profile import Variable
from crosskern.errors import BadInput
from crosskern.places import shown

SUPERVISOR = ".supervise"
SENT = ".send"
MANIFEST = ".manifest"
SMALL_FILE = 1 << 20
MOST_FILES = 20_000
_HELD_IN_MEMORY = 16 << 20

Content = bytes | Path


class Record(Struct, frozen=True, omit_defaults=True):
    """`.release.json`: all that is needed to start a release whose sources have changed since."""

    executable: str
    api: Api | None = None
    env: dict[Variable, str] = {}  # "$RELEASE" stands for the release's folder
    links: dict[str, str] = {}  # by name in lib/
    manifest: str = ""  # where a kernel program's program.toml is
    kernels: str = ""
    args: tuple[str, ...] = ()
    collect: tuple[str, ...] = ()


class File(Struct, frozen=True):
    content: Content
    size: int
    digest: str
    runnable: bool = False


class Release:
    """`shelf` is the folder of its program on the board, and `algorithm` the board's hash."""

    def __init__(
        self, shelf: str, record: Record, contents: Mapping[str, Content], algorithm: str
    ) -> None:
        self.shelf = shelf
        self.record = record
        self.links = {f"lib/{name}": goal for name, goal in sorted(record.links.items())}
        if len(contents) > MOST_FILES:
            raise BadInput(
                f"{len(contents):,} files are above the limit of {MOST_FILES:,} in a release",
                "send fewer, or pack them into an archive",
            )
        for path in (*contents, *self.links, *self.links.values()):
            if "\n" in path or "\r" in path:
                raise BadInput(f"the name {path!r} holds a line break", "rename the file")
        parts = (path.partition("/")[0] for path in (record.executable, *contents, *self.links))
        own = {
            ".release.json": msgspec.json.encode(record, order="sorted") + b"\n",
            ".parts": _lines(*dict.fromkeys(parts)),
            ".links": _lines(*(line for link in self.links.items() for line in link)),
        }
        self.files: dict[str, File] = {}
        room = _HELD_IN_MEMORY
        for path, content in sorted({**contents, **own}.items()):
            self.files[path] = file = _describe(content, algorithm, min(room, SMALL_FILE))
            room -= file.size if isinstance(file.content, bytes) else 0
            if path in (record.executable, SUPERVISOR) or path.startswith("lib/"):
                runnable = not path.startswith("lib/")
                self.files[path] = msgspec.structs.replace(file, runnable=runnable)
        self.sums = _lines(*(f"{file.digest}  ./{path}" for path, file in self.files.items()))
        self.digest = release_digest(self.sums)


def release_digest(sums: bytes) -> str:
    return hashlib.sha256(sums).hexdigest()[:16]


def _lines(*lines: str) -> bytes:
    return os.fsencode("".join(f"{line}\n" for line in lines))


def _describe(content: Content, algorithm: str, most_to_keep: int) -> File:
    """A small file is read once, so what is sent is what was hashed."""
    digest = hashlib.new(algorithm, usedforsecurity=False)
    if isinstance(content, bytes):
        digest.update(content)
        return File(content, len(content), digest.hexdigest())
    try:
        with content.open("rb", buffering=0) as stream:
            status = os.fstat(stream.fileno())
            size = status.st_size
            if size < most_to_keep:
                content = stream.readall()
                digest.update(content)
                size = len(content)
            else:
                hashlib.file_digest(stream, lambda: digest)
    except OSError as error:
        raise BadInput(f"cannot read {shown(Path(error.filename))}: {error.strerror}") from None
    return File(content, size, digest.hexdigest(), bool(status.st_mode & 0o100))
