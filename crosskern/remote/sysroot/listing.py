"""What a board has for a sysroot. Names are relative to its root, as `usr/lib/libz.so.1`."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from crosskern.errors import ProgramFailed
from crosskern.text import printable
from crosskern.transport.base import Process, Transport

PLACES = (
    *(f"{top}lib{bits}" for top in ("", "usr/", "usr/local/", "vendor/") for bits in ("", 32, 64)),
    *(f"{top}include" for top in ("usr/", "usr/local/", "vendor/")),
    *(f"usr/{top}share/pkgconfig" for top in ("", "local/")),
)
MOST_FILES = 500_000
_MOST_BYTES = 96 << 20
_DEEPEST = 40
_PATIENCE = 600
_LINE = re.compile(r" *(\d+ +(\S)\S* +\d+ +\d+ +\d+ +(\d{1,15}) [^/]*?) \./(.*)")


class Listed(Struct, frozen=True, array_like=True, gc=False):
    signature: str  # differs once the file has changed
    size: int
    is_link: bool


class Listing(Struct, frozen=True):
    files: dict[str, Listed]
    loader_folders: list[str]  # absolute, from ld.so.conf


def start_listing(
    transport: Transport, root: str, places: Iterable[str], skip: Iterable[str]
) -> Process:
    """The board goes to work; `finish_listing` takes its answer."""
    lines = [*(f"+./{place}" for place in places), *(f"-{name}" for name in skip)]
    process = transport.start(Path(__file__).with_name("list.sh").read_text(), root)
    process.write(os.fsencode("".join(f"{line}\n" for line in lines)))
    process.close_input()
    return process


def finish_listing(process: Process) -> bytes:
    text = bytearray()
    while piece := process.read(1 << 20, _PATIENCE):
        text += piece
        if len(text) > _MOST_BYTES:
            raise too_many()
    if not text.endswith(b"\nend\n"):
        raise ProgramFailed(
            "the board could not list its libraries",
            "it needs find, xargs and tar",
            detail=printable(process.stderr.decode(errors="replace")[-2000:]),
        )
    return bytes(text)


def parse_listing(text: bytes) -> Listing:
    """Lines that name no usable path are left out."""
    settings, _, table = text.decode(errors="replace").rpartition("\n--\n")
    if table.count("\n") > MOST_FILES:
        raise too_many()
    files = {}
    for found in filter(None, map(_LINE.fullmatch, table.split("\n"))):
        signature, kind, size, name = found.groups()
        name = name.partition(" -> ")[0] if kind == "l" else name
        if is_plain(name):
            files[name] = Listed(signature, int(size), kind == "l")
    settings = re.sub("#.*", "", settings[:65536])
    return Listing(files, re.findall(r"(?:^|:)[ \t]*(/[^\s:]+)", settings, re.MULTILINE)[:100])


def is_plain(name: str) -> bool:
    parts = name.split("/")
    usable = all(part not in ("", ".", "..") and len(part.encode()) <= 230 for part in parts)
    readable = name.isprintable() and "\\" not in name and "\ufffd" not in name
    return usable and readable and len(parts) <= _DEEPEST and len(name) <= 1000


def too_many() -> ProgramFailed:
    return ProgramFailed(
        f"the board lists more than {MOST_FILES:,} libraries and headers",
        "leave some out with --skip",
    )
