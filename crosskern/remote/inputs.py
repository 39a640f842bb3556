"""Large inputs, kept on the board by hash so that they travel once."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from crosskern.errors import ProgramFailed
from crosskern.progress import log
from crosskern.remote.store import Store
from crosskern.remote.survey import read_stored

if TYPE_CHECKING:
    from numpy.typing import NDArray

WORTH_STORING = 256 << 10


class Inputs:
    """For one running program. A file that it was given stays for as long as it runs."""

    def __init__(self, launched: Store) -> None:
        self._launched = launched
        self._stored = dict(launched.stored)
        self._given: dict[str, int] = {}
        self._may_store = True
        self._store: Store | None = None
        self._foreseen: tuple[Mapping[str, NDArray[Any]], dict[str, str]] | None = None

    def foresee(self, arrays: Mapping[str, NDArray[Any]]) -> list[str]:
        """What the starting command should hash, if these are the first to be stored."""
        digests = self._digests(arrays)
        self._foreseen = arrays, digests
        return [each for each in digests.values() if each in self._stored]

    def store(self, arrays: Mapping[str, NDArray[Any]]) -> dict[str, str]:
        """Paths on the board by name. What is too small or too much goes with the job."""
        launched = self._launched
        foreseen, self._foreseen = self._foreseen, None
        if foreseen and foreseen[0] is arrays:
            digests, hashed = foreseen[1], launched.last_answer
        else:
            digests, hashed = self._digests(arrays), None
        contents = {digest: _bytes(arrays[name]) for name, digest in digests.items()}
        try:
            for digest in self._intact([each for each in contents if each in self._stored], hashed):
                self._given[digest] = len(contents[digest])
            self._bring(contents, {digest: name for name, digest in digests.items()})
        except ProgramFailed as error:
            log.info("inputs are not kept on the board: %s", error.message)
            self._may_store = False
            self.close()
        folder = f"{launched.folder}/files"
        return {name: f"{folder}/{each}" for name, each in digests.items() if each in self._given}

    def _digests(self, arrays: Mapping[str, NDArray[Any]]) -> dict[str, str]:
        algorithm = self._launched.algorithm
        return {
            name: hashlib.new(algorithm, _bytes(array), usedforsecurity=False).hexdigest()
            for name, array in arrays.items()
            if WORTH_STORING <= array.nbytes <= self._launched.budget
        }

    def _bring(self, contents: Mapping[str, memoryview], names: Mapping[str, str]) -> None:
        needed, missing = dict(self._given), []
        for digest, data in contents.items():
            fits = sum(needed.values()) + len(data) <= self._launched.budget
            if digest not in needed and fits and self._may_store:
                needed[digest] = len(data)
                missing.append(digest)
        if missing and self._make_room(needed):
            transport, folder = self._launched.transport, self._launched.folder
            for digest in missing:
                transport.upload(contents[digest], f"{folder}/files/{digest}", names[digest])
                self._stored[digest] = self._given[digest] = len(contents[digest])

    def _intact(self, digests: list[str], hashed: list[str] | None) -> list[str]:
        """Hashed on the board at every use: flash may have changed since the last."""
        if not digests:
            return []
        lines = self._open().ask(("rehash", *digests)) if hashed is None else hashed
        intact = [digest for digest in digests if f"{digest}  {digest}" in lines]
        for digest in set(digests).difference(intact):
            self._given.pop(digest, None)
        return intact

    def _make_room(self, needed: Mapping[str, int]) -> bool:
        room = self._launched.budget - sum(needed.values())

        def fits() -> bool:
            return sum(size for each, size in self._stored.items() if each not in needed) <= room

        if not fits():
            trim = ("trim", str(room >> 10), self._launched.pid, *needed)
            self._stored = read_stored(self._open().ask(trim, ("stored",), using=("remove.sh",)))
        return fits()

    def _open(self) -> Store:
        launched = self._launched
        self._store = self._store or Store(launched.transport, launched.board, launched.project)
        return self._store

    def close(self) -> None:
        store, self._store = self._store, None
        if store:
            store.close()


def _bytes(array: NDArray[Any]) -> memoryview:
    return memoryview(array.reshape(-1).view("u1").data)
