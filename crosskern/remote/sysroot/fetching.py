"""Bring files over as tar streams. The board chooses neither their place nor their size."""

import io
import posixpath
import tarfile
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from crosskern.errors import ProgramFailed
from crosskern.progress import Advance
from crosskern.remote.sysroot import links
from crosskern.remote.sysroot.index import Entry
from crosskern.remote.sysroot.listing import Listed
from crosskern.remote.sysroot.tree import Tree
from crosskern.text import printable
from crosskern.transport.base import Process, Transport

_PACK = 'cd "$1" && set -f && IFS="\n" && exec tar -cf - $(cat)'
_BATCH_CHARACTERS = 24_000  # well inside the oldest kernels' limit on a command line
_PATIENCE = 120
_MOST_HEADER_BYTES = 1 << 16
_MOST_SCRIPT_BYTES = 4096
_PIECE = 1 << 18
_TAR_FAILED_ON_SOME = (1, 2)


class _Output(io.RawIOBase):
    def __init__(self, process: Process) -> None:
        self._process = process

    def read(self, size: int = -1, /) -> bytes:
        return self._process.read(size, _PATIENCE)


class _Member(tarfile.TarInfo):
    def _proc_member(self, archive: tarfile.TarFile) -> Any:
        """tarfile would read a long name, or a map of holes, of any size into memory."""
        ordinary = self.type in (tarfile.REGTYPE, tarfile.AREGTYPE)
        if self.issparse() or self.size < 0 or (not ordinary and self.size > _MOST_HEADER_BYTES):
            raise tarfile.ReadError("a header is too large")
        return super()._proc_member(archive)  # type: ignore[misc]

    def _proc_gnusparse_10(self, *ignored: object) -> None:
        raise tarfile.ReadError("a file has holes")


def fetch(
    transport: Transport, root: str, wanted: Mapping[str, Listed], tree: Tree, advance: Advance
) -> Iterator[tuple[str, Entry]]:
    """Yields each file once it is in `tree`, or has turned out to be unreadable."""
    for batch in _batches(wanted):
        with transport.start(_PACK, root) as process:
            try:
                process.write("".join(f"./{name}\n" for name in batch).encode())
                process.close_input()
                yield from _unpack(process, batch, tree, advance)
            except (tarfile.TarError, RecursionError, BrokenPipeError, ValueError) as error:
                raise _unusable(str(error), process) from None
            if batch and process.wait(_PATIENCE) not in _TAR_FAILED_ON_SOME:
                raise _unusable("it ends early", process)
        for name, listed in batch.items():
            tree.remove(name)
            yield name, Entry(listed.signature, 0)


def _batches(wanted: Mapping[str, Listed]) -> Iterator[dict[str, Listed]]:
    batch, length = {}, 0
    for name, listed in wanted.items():
        batch[name] = listed
        if (length := length + len(name) + 8) > _BATCH_CHARACTERS:
            yield batch
            batch, length = {}, 0
    if batch:
        yield batch


def _unpack(
    process: Process, batch: dict[str, Listed], tree: Tree, advance: Advance
) -> Iterator[tuple[str, Entry]]:
    """Takes from `batch` what arrives."""
    arrived: dict[str, Entry] = {}
    with tarfile.open(
        fileobj=_Output(process), mode="r|", bufsize=1 << 16, tarinfo=_Member, encoding="utf-8"
    ) as archive:
        for member in archive:
            name = member.name.removeprefix("./")
            if (listed := batch.pop(name, None)) is None:
                raise _unusable(f"it holds {name[:200]!r}, which was not asked for", process)
            twin = member.linkname.removeprefix("./")
            link = None
            if member.issym() and listed.is_link:
                link = links.inside(posixpath.dirname(name), member.linkname)
                tree.link(name, link)
            elif member.islnk() and twin in arrived:  # a second name of one file
                if (link := arrived[twin].link) is None:
                    tree.hard_link(name, twin)
                else:
                    tree.link(name, link)
                advance(listed.size)
            elif member.isreg() and member.size == listed.size and not listed.is_link:
                tree.write(name, _content(archive, member, advance), bool(member.mode & 0o100))
            else:
                raise _unusable(f"{name} is not what the board listed a moment ago", process)
            arrived[name] = Entry(listed.signature, tree.stamp(name), link)
            yield name, arrived[name]


def _content(
    archive: tarfile.TarFile, member: tarfile.TarInfo, advance: Advance
) -> Iterator[bytes]:
    stream = archive.extractfile(member)
    assert stream
    may_be_script = member.size <= _MOST_SCRIPT_BYTES and member.name.endswith((".so", ".a"))
    for piece in iter(partial(stream.read, _PIECE), b""):
        advance(len(piece))
        yield links.mend_script(member.name.removeprefix("./"), piece) if may_be_script else piece


def _unusable(why: str, process: Process) -> ProgramFailed:
    return ProgramFailed(
        f"the board's archive cannot be used: {printable(why)}",
        "if packages were being installed there, run `sysroot` again; what has arrived is kept",
        detail=printable(process.stderr.decode(errors="replace")[-2000:]),
    )
