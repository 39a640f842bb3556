"""One project's releases on one board: look, install, start, go back, remove."""

import hashlib
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Self

from msgspec import Struct

from crosskern.board import Board
from crosskern.errors import BadInput, ProgramFailed
from crosskern.remote.conversation import Call, Conversation, marked, section
from crosskern.remote.layout import Refused, deploy_folder
from crosskern.remote.release import Release
from crosskern.remote.shipment import Shipment
from crosskern.remote.survey import Found, Shelf, read_release, read_shelves, read_stored
from crosskern.transport import Transport

_LARGEST_FETCH = 256 << 20
_WRITING = ("install.sh", "remove.sh")


class Command(Struct, frozen=True):
    """What the remote command turns into. `release` is the folder that pruning must spare."""

    release: str
    argv: Sequence[str]
    env: Mapping[str, str] = {}
    inputs: Sequence[str] = ()  # stored files to hash first, which saves a command of its own

    @property
    def calls(self) -> list[Call]:
        hashing: list[Call] = [("hold_files",), ("rehash", *self.inputs)]
        return [*hashing, self.call] if self.inputs else [self.call]

    @property
    def call(self) -> Call:
        settings = (f"{name}={value}" for name, value in self.env.items())
        return ("start", self.release, *settings, "--", *self.argv)


class Removed(Struct, frozen=True):
    shelves: list[str]
    left: list[str]  # folders that hold files of someone else's
    running: list[str]  # work folders of programs that still run
    journal: str  # of system fixes that are still applied


class Store:
    """All of it happens in one remote command, unless a request fails and a new one is needed."""

    def __init__(self, transport: Transport, board: Board, project: str) -> None:
        self.transport = transport
        self.board = board
        self.project = project
        self.conversation = Conversation(transport, deploy_folder(board), project)
        self.shelves: dict[str, Shelf] = {}
        self.stored: dict[str, int] = {}
        self.fingerprint = ""
        self.last_answer: list[str] = []
        self._hello: list[str] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self.conversation.close()

    def reopen(self) -> None:
        self.close()
        self.conversation = Conversation(self.transport, deploy_folder(self.board), self.project)
        self._hello = []
        self.look(list(self.shelves))

    def ask(
        self, *calls: Call, using: Sequence[str] = (), payload: Iterable[bytes] = ()
    ) -> list[str]:
        lines = self.last_answer = self.conversation.ask(*calls, using=using, payload=payload)
        self._hello = self._hello or lines[:6]
        return lines

    def _fact(self, mark: str) -> str:
        return next(iter(marked(self._hello, mark)), "")

    @property
    def folder(self) -> str:
        """The project's folder on the board. Like the facts below, known after the first answer."""
        return self._fact("space")

    @property
    def pid(self) -> str:
        return pid if (pid := self._fact("pid")).isdecimal() else "0"

    @property
    def algorithm(self) -> str:
        return {"md5sum": "md5", "sha1sum": "sha1"}.get(self._fact("sum"), "sha256")

    @property
    def lock(self) -> str:
        return self.board.deploy.gpu_lock or f"{self._fact('locks')}/crosskern-gpu.lock"

    @property
    def library_path(self) -> str:
        return self._fact("path")

    @property
    def budget(self) -> int:
        return self.board.deploy.cache_mb << 20

    def look(self, shelves: Sequence[str]) -> None:
        """Learn what the board has, verified by hash, and the state of its libraries."""
        lines = self.ask(("stored",), ("fingerprint", *self._watched()), ("survey", *shelves))
        found = read_shelves(lines)
        self.shelves = {shelf: found.get(shelf, Shelf()) for shelf in shelves}
        self.stored = read_stored(lines)
        self.fingerprint = "\n".join(section(lines, "fingerprint"))

    def _watched(self) -> list[str]:
        env = self.board.deploy.env
        paths = (env.get(name, "") for name in ("LD_LIBRARY_PATH", "OCL_ICD_VENDORS"))
        return [folder for path in paths for folder in path.split(":") if folder]

    def own_libraries(self, triplet: str, names: Sequence[str]) -> list[str]:
        return marked(self.ask(("locate", triplet, *names)), "library") if names else []

    def replay(self, command: Command) -> tuple[bytes, bytes]:
        """What starts `command` from a launcher in one go if the board is as it is now.

        More arguments and a newline may follow. The second value is the answer if it starts.
        """
        check = (
            "unchanged",
            command.release,
            f"@fingerprint\n{self.fingerprint}",
            *self._watched(),
        )
        return self.conversation.transcript(check, command.call)

    def has(self, release: Release) -> bool:
        current = self.shelves[release.shelf].current
        whole = current and current.record and not current.dangling
        return bool(whole and current and current.digest == release.digest)

    def name_for(self, release: Release) -> str:
        shelf = self.shelves[release.shelf]
        if shelf.current and self.has(release):
            return shelf.current.name
        return f"{shelf.next_number}-{release.digest}"

    def path(self, shelf: str, name: str, *, draft: bool = False) -> str:
        above = f"{self.folder}/work/{self.pid}.draft" if draft else self.folder
        return f"{above}/{shelf}/releases/{name}"

    def install(
        self,
        releases: Sequence[Release],
        *,
        keep: int,
        draft: bool = False,
        reuse: bool = True,
        then: Command | None = None,
    ) -> dict[str, int]:
        """Send, verify, sync and switch in one request. Returns the bytes sent for each shelf.

        A draft stays in the work folder and switches nothing.
        """
        shipment = Shipment(f"work/{self.pid}.stage", self.stored, reuse=reuse)
        for release in releases:
            shipment.add(release, self.name_for(release), self.shelves[release.shelf])
        if shipment.uploads:
            self.ask(("settle",))
            shipment.upload(self.transport, f"{self.folder}/files")
        calls: list[Call] = [("accept", *shipment.releases)]
        if draft:
            calls.append(("draft",))
        else:
            calls += [("flush", *shipment.to_flush()), ("publish", *shipment.releases)]
            calls += (("prune", str(keep), release.shelf) for release in releases)
        calls.append(("trim", str(self.budget >> 10), self.pid))
        steps = self.conversation.steps([*calls, *then.calls] if then else calls, _WRITING)
        compress = "@gzip" in self._hello and self.transport.address != "local"
        archive = shipment.finish(os.fsencode(steps), compress)
        self.ask(("receive", str(archive.size), archive.filter), payload=archive)
        return shipment.sent

    def make_room(self) -> None:
        """Drop what can be sent again, and what a rollback does not need."""
        pruning = (("prune", "2", shelf) for shelf in self.shelves)
        self.ask(*pruning, ("trim", "0", self.pid), using=_WRITING)

    def start(self, command: Command) -> None:
        self.ask(*command.calls)

    def resume(self, shelves: Sequence[str]) -> None:
        """End the hold that a rollback put on these."""
        if shelves:
            self.ask(("rm", "-f", *(f"{self.folder}/{shelf}/held" for shelf in shelves)))

    def earlier(self, shelf: str) -> Found | None:
        """The nearest whole release before the current one."""
        state = self.shelves[shelf]
        found, unseen = state.current, set(state.kept)
        while found and found.previous in unseen:
            unseen.remove(found.previous)
            found = read_release(self.ask(("inspect", f"{shelf}/releases/{found.previous}")))
            if found and found.record:
                return found
        return None

    def go_back(self, shelf: str, name: str) -> None:
        self.ask(("point", shelf, name), using=_WRITING)

    def fetch(self, path: str, digest: str) -> bytes:
        """A file of a release, which must be what the release's listing says."""
        done = self.transport.run('cat "$1"', path, timeout=600, most=_LARGEST_FETCH)
        if hashlib.new(self.algorithm, done.stdout, usedforsecurity=False).hexdigest() != digest:
            raise ProgramFailed(f"a release on {self.transport.address} is damaged", "deploy again")
        return done.stdout

    def remove(self, shelves: Sequence[str], *, all_projects: bool = False) -> Removed:
        """Remove these shelves, or with none all that the project has on the board."""
        scope = "account" if all_projects else "shelves" if shelves else "project"
        lines = self.ask(("undeploy", scope, *shelves), using=("remove.sh",))
        removed, left, running, journal = (
            marked(lines, mark) for mark in ("removed", "left", "running", "journal")
        )
        return Removed(removed, left, running, "".join(journal))

    def current(self, shelf: str) -> Found:
        """The release that runs, which must be whole."""
        program, address = shelf.rpartition("/")[2], self.transport.address
        if not (found := self.shelves[shelf].current):
            raise BadInput(f"'{program}' is not deployed on {address}", "run `invoke deploy`")
        if not found.record:
            raise Refused(
                "damaged",
                f"release {found.name} of '{program}' on {address} is damaged",
                "`invoke deploy` sends it again, and `invoke rollback` returns to the one before",
            )
        return found
