"""Make a folder a copy of a board's libraries and headers."""

import hashlib
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from filelock import FileLock
from msgspec import Struct

from crosskern.errors import BadInput, ProgramFailed
from crosskern.places import shown
from crosskern.progress import working
from crosskern.remote.sysroot import links, listing
from crosskern.remote.sysroot.index import Index, load_index, save_index
from crosskern.remote.sysroot.listing import Listed
from crosskern.remote.sysroot.tree import Tree
from crosskern.transport.base import Transport

MOST_BYTES = 32 << 30
_MOST_ROUNDS = 8
_MOST_PLACES = 2000


class Pulled(Struct, frozen=True):
    folder: Path
    files: int
    fetched: int
    fetched_bytes: int
    removed: int
    unreadable: list[str]
    empty_folders: list[str]  # of those that the user named
    skip: list[str]


def pull(
    transport: Transport,
    folder: Path,
    *,
    folders: Sequence[str] = (),
    skip: Sequence[str] = (),
    root: str = "/",
    admit: Callable[[], None] = lambda: None,
) -> Pulled:
    """`folders` and `skip` hold until they are given anew. `admit` may refuse any change.

    The first pull fills a hidden folder, so a build never sees half a sysroot.
    """
    _check(folders, skip)
    index_file = folder.with_name(f".{folder.name}.index")
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_name(f".{folder.name}.lock")):
            tree = Tree(folder if folder.is_dir() else folder.with_name(f".{folder.name}.partial"))
            index = load_index(index_file)
            if skip:
                index.skip = list(filter(None, (name.rstrip("/") for name in skip)))
            if folders:
                index.folders, index.beyond = list(filter(None, folders)), []
            update = _Update(transport, root, tree, index, admit)
            try:
                update.run()
            finally:
                if update.began:
                    save_index(index_file, index)
            tree.root.rename(folder)
    except OSError as error:
        raise BadInput(f"cannot write the sysroot {shown(folder)}: {error.strerror}") from None
    unreadable = [name for name, entry in index.entries.items() if not entry.stamp]
    return Pulled(
        folder,
        len(index.entries) - len(unreadable),
        update.fetched,
        update.fetched_bytes,
        update.removed,
        unreadable,
        [name for name in index.folders if not _holds_files(index, name)],
        index.skip,
    )


def _holds_files(index: Index, name: str) -> bool:
    real = links.resolve(links.inside("", name), index.links)
    return any(entry == real or entry.startswith(f"{real}/") for entry in index.entries)


def _check(folders: Sequence[str], skip: Sequence[str]) -> None:
    for name in filter(None, folders):
        if not name.startswith("/") or not listing.is_plain(links.inside("", name)):
            raise BadInput(
                f"{name!r} cannot be pulled",
                "give a folder's whole path on the board, as /opt/vendor",
            )
    for pattern in skip:
        if not pattern.isprintable() or pattern.rstrip("/").find("/") > 0:
            raise BadInput(
                f"{pattern!r} cannot be skipped",
                "give a name such as 'libLLVM*', or a whole path such as /usr/lib/chromium",
            )


class _Update:
    def __init__(
        self, transport: Transport, root: str, tree: Tree, index: Index, admit: Callable[[], None]
    ) -> None:
        self.transport, self.root, self.tree, self.index = transport, root, tree, index
        self.admit = admit
        self.began = False
        self.fetched = self.fetched_bytes = self.removed = 0

    def run(self) -> None:
        """In rounds, as links can lead to more places, which hold more links."""
        index, stamp = self.index, self.tree.stamp
        if not index.entries:  # Nothing can be up to date, so a refusal need not wait for a list.
            self.admit()
        for _ in range(_MOST_ROUNDS):
            places = [*listing.PLACES, *index.beyond]
            with listing.start_listing(self.transport, self.root, places, index.skip) as process:
                altered = {name for name, was in index.entries.items() if stamp(name) != was.stamp}
                text = listing.finish_listing(process)
            digest = hashlib.sha256(repr((index.folders, index.skip)).encode() + text).digest()
            retry = not all(entry.stamp for entry in index.entries.values())
            if digest == index.listing_digest and not altered and not retry:
                return
            found = listing.parse_listing(text)
            if index.entries and not self.began:
                self.admit()
            self._apply(_reachable(found.files), altered)
            wanted = [links.inside("", name) for name in (*index.folders, *found.loader_folders)]
            if not (beyond := links.places_beyond(places, wanted, index.links)):
                index.listing_digest = digest
                return
            index.beyond = sorted({*index.beyond, *beyond})[:_MOST_PLACES]
        raise ProgramFailed(
            "the board's links lead on to more places than can be followed",
            "leave the folder that holds them out with --skip",
        )

    def _apply(self, files: dict[str, Listed], altered: set[str]) -> None:
        from crosskern.remote.sysroot.fetching import fetch

        if not files:
            raise ProgramFailed("the board lists no libraries at all", "is --skip too wide?")
        entries = self.index.entries
        wanted = {
            name: listed
            for name, listed in files.items()
            if not (was := entries.get(name))
            or was.signature != listed.signature
            or not was.stamp
            or name in altered
        }
        total = sum(listed.size for listed in wanted.values())
        self.tree.root.mkdir(exist_ok=True)
        if total > (room := min(MOST_BYTES, shutil.disk_usage(self.tree.root).free * 9 // 10)):
            raise BadInput(
                f"the sysroot needs {total:,} bytes, and there is room for {room:,}",
                "free some space, or leave large libraries out with --skip",
            )
        self.began, self.index.listing_digest = True, b""
        for name in entries.keys() - files.keys():
            self.tree.remove(name)
            self.removed += bool(entries.pop(name).stamp)
        if not wanted:
            return
        with working("pulling the sysroot", total, "bytes") as advance:
            for name, entry in fetch(self.transport, self.root, wanted, self.tree, advance):
                entries[name] = entry
                if entry.stamp:
                    self.fetched += 1
                    self.fetched_bytes += wanted[name].size


def _reachable(files: dict[str, Listed]) -> dict[str, Listed]:
    """Without what is listed below a link or a file."""
    folders = {name.rpartition("/")[0] for name in files}
    blocked = {folder for folder in folders if not files.keys().isdisjoint(links.lineage(folder))}
    return {name: file for name, file in files.items() if name.rpartition("/")[0] not in blocked}
