"""Bring what was built onto a board, in the remote command that began while it was building."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress

import msgspec
from msgspec import Struct

from crosskern.artifact import Artifact
from crosskern.pipeline.preparing import forget_prepared, prepared
from crosskern.pipeline.target import Target
from crosskern.progress import log
from crosskern.remote.layout import Refused, deploy_folder, project_folder
from crosskern.remote.release import Content, Record, Release
from crosskern.remote.store import Command, Store
from crosskern.transport.helpers import in_background

LIBRARY_PATH = "LD_LIBRARY_PATH"


class Plan(Struct, frozen=True):
    """A release, but for what depends on the board."""

    shelf: str
    artifact: Artifact
    record: Record
    extras: Mapping[str, Content] = {}


class Deployment(Struct, frozen=True):
    release: str
    sent_bytes: int
    changed: bool
    folder: str  # of the release, on the board
    record: Record
    held: bool = False  # a rollback chose it


Starter = Callable[[Store, Deployment], Command]


class _Idle(list[Store]):
    """Remote commands that have done their work and can take more, as `run` after `deploy`."""

    def close(self) -> None:
        while self:
            self.pop().close()


class _Ahead(dict[tuple[str, ...], Future[Store]]):
    def close(self) -> None:
        while self:
            abandon(self.popitem()[1])


def look_ahead(target: Target, shelf: str) -> None:
    """Begin the very next `visit` now."""
    visiting = visit(target, [shelf])
    target.keep("visit ahead", _Ahead)[shelf,] = visiting


def visit(target: Target, shelves: Sequence[str]) -> Future[Store]:
    """Connect and look at these shelves in the background."""
    begun = target.keep("visit ahead", _Ahead).pop(tuple(shelves), None)
    target.drop("visit ahead")
    if begun:
        return begun
    deploy_folder(target.board)
    target.connect_early()
    idle = target.keep("idle stores", _Idle)

    def look() -> Store:
        try:
            store = idle.pop()
        except IndexError:
            store = Store(target.transport, target.board, project_folder(target.project.root))
        store.look(shelves)
        return store

    return in_background(look)


def leave(target: Target, store: Store) -> None:
    target.keep("idle stores", _Idle).append(store)


def abandon(visiting: Future[Store]) -> None:
    visiting.add_done_callback(lambda done: None if done.exception() else done.result().close())


def release_for(target: Target, store: Store, plan: Plan) -> Release:
    """Raises if the binary cannot start on this very board."""
    current = store.shelves[plan.shelf].current
    if current and current.dangling:
        forget_prepared(target)
    found = prepared(target, plan.artifact, plan.record.env, store.fingerprint)
    env = found.env | plan.record.env
    if LIBRARY_PATH in found.env:  # It was made from the program's own.
        env[LIBRARY_PATH] = found.env[LIBRARY_PATH]
    record = msgspec.structs.replace(plan.record, links=found.links, env=env)
    contents: dict[str, Content] = {record.executable: plan.artifact.executable}
    contents |= {**plan.artifact.files, **found.files, **plan.extras}
    release = Release(plan.shelf, record, contents, store.algorithm)
    if not store.has(release):
        for note in found.notes:
            target.keep(("noted", note), lambda: log.info("%s", note))  # noqa: B023
    return release


def as_deployed(store: Store, shelf: str) -> Deployment:
    found = store.current(shelf)
    assert found.record
    folder = store.path(shelf, found.name)
    return Deployment(found.name, 0, False, folder, found.record, store.shelves[shelf].held)


def place(
    target: Target,
    store: Store,
    plans: Sequence[Plan],
    *,
    keep: int,
    draft: bool = False,
    start: Starter | None = None,
    releases: Sequence[Release] = (),
) -> list[Deployment]:
    """Install what differs, then `start` the first. `releases` are the plans', if already made."""
    releases = releases or [release_for(target, store, plan) for plan in plans]
    try:
        return _place(store, releases, keep, draft, start, reuse=True)
    except Refused as refused:
        if refused.reason not in ("unpacking", "full", "dangling", "gone"):
            raise
        reason = refused.reason
    # The board is not as it seemed. Once more, believing nothing and with all the room there is.
    store.reopen()
    if reason == "dangling":
        forget_prepared(target)
    if reason == "full":
        with suppress(Refused):
            store.make_room()
        store.reopen()
    releases = [release_for(target, store, plan) for plan in plans]
    return _place(store, releases, keep, draft, start, reuse=reason != "unpacking")


def _place(
    store: Store,
    releases: Sequence[Release],
    keep: int,
    draft: bool,
    start: Starter | None,
    reuse: bool,
) -> list[Deployment]:
    missing = [release for release in releases if not store.has(release)]

    def deployment(release: Release, sent: int) -> Deployment:
        name, changed = store.name_for(release), release in missing
        folder = store.path(release.shelf, name, draft=draft and changed)
        return Deployment(name, sent, changed, folder, release.record)

    command = start(store, deployment(releases[0], 0)) if start else None
    sent: dict[str, int] = {}
    if missing:
        sent = store.install(missing, keep=keep, draft=draft, reuse=reuse, then=command)
    elif command:
        store.start(command)
    return [deployment(release, sent.get(release.shelf, 0)) for release in releases]


def environment(target: Target, deployment: Deployment) -> dict[str, str]:
    settings = target.board.deploy.env | deployment.record.env
    return {name: value.replace("$RELEASE", deployment.folder) for name, value in settings.items()}
