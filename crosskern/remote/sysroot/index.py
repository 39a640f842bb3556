"""What an earlier pull brought, so that the next one fetches only what changed."""

from pathlib import Path

import msgspec
from msgspec import Struct

from crosskern.errors import BadInput
from crosskern.places import shown, write_if_changed

FORMAT = 1


class Entry(Struct, frozen=True, array_like=True, gc=False):
    signature: str  # of the board's file
    stamp: int  # of our copy; 0 if the board would not let us read the file
    link: str | None = None  # the name that it leads to


class Versioned(Struct):
    format: int = FORMAT


class Index(Versioned):
    folders: list[str] = []  # the user's --folder
    skip: list[str] = []
    beyond: list[str] = []  # where links and ld.so.conf lead
    listing_digest: bytes = b""  # set when the copy is complete
    entries: dict[str, Entry] = {}

    @property
    def links(self) -> dict[str, str]:
        return {name: entry.link for name, entry in self.entries.items() if entry.link is not None}


def load_index(path: Path) -> Index:
    """A lost or damaged index only costs a whole pull."""
    try:
        stored = path.read_bytes()
        if (found := msgspec.msgpack.decode(stored, type=Versioned).format) > FORMAT:
            raise BadInput(
                f"a newer crosskern pulled this sysroot (format {found}; this one reads {FORMAT})",
                f"upgrade crosskern, or delete {shown(path)}",
            )
        return msgspec.msgpack.decode(stored, type=Index)
    except (FileNotFoundError, msgspec.DecodeError, UnicodeDecodeError):
        return Index()


def save_index(path: Path, index: Index) -> None:
    write_if_changed(path, msgspec.msgpack.encode(index))
