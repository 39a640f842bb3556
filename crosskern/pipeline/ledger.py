"""The project's private record of each program's last run, with a copy of its inputs."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from crosskern.errors import BadInput
from crosskern.pipeline.target import Target
from crosskern.places import write_if_changed


class Entry:
    """One run's folder. It is locked while in use, so a run beside this one leaves it alone."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._descriptor = os.open(folder, os.O_RDONLY)
        fcntl.flock(self._descriptor, fcntl.LOCK_SH)

    @property
    def run(self) -> str:
        return self.folder.name

    @property
    def results(self) -> Path | None:
        """Where the outputs are; None unless the run finished."""
        pointer = self.folder / "results"
        return Path(os.fsdecode(pointer.read_bytes())) if pointer.is_file() else None

    def finish(self, results: Path) -> None:
        write_if_changed(self.folder / "results", os.fsencode(results.resolve()))

    def close(self) -> None:
        os.close(self._descriptor)


def announce(target: Target, programs: list[str]) -> None:
    """These are about to run: from now on their earlier runs count for nothing."""
    folder = _folder(target)
    write_if_changed(folder / ".programs", "\n".join(programs))
    for program in programs:
        target.drop(("entry", program))
        write_if_changed(folder / program / "latest", "")


def announced(target: Target) -> list[str]:
    listed = _folder(target) / ".programs"
    return listed.read_text().split() if listed.is_file() else []


def begin(target: Target, program: str) -> Entry:
    shelf = _folder(target) / program
    shelf.mkdir(parents=True, exist_ok=True)
    with _locked(shelf):
        for earlier in filter(Path.is_dir, shelf.iterdir()):
            with suppress(BlockingIOError), _locked(earlier, fcntl.LOCK_NB):
                shutil.rmtree(earlier)
        folder = shelf / os.urandom(8).hex()
        folder.mkdir()
        write_if_changed(shelf / "latest", folder.name)
        return target.keep(("entry", program), lambda: Entry(folder))


def latest(target: Target, program: str) -> Entry:
    """This command line's own run if there was one, or else the project's last."""

    def stored() -> Entry:
        pointer = _folder(target) / program / "latest"
        if not pointer.is_file():
            raise BadInput(f"{what} has not run yet", "run it first: invoke run validate")
        folder = pointer.with_name(pointer.read_text() or "none")
        if not folder.is_dir():
            raise failed
        return Entry(folder)

    what = f"'{program}' on {target.board.name}"
    failed = BadInput(
        f"the last run of {what} failed, so there is nothing to validate",
        "earlier results are kept, but never judged in its place: invoke run validate",
    )
    entry = target.keep(("entry", program), stored)
    if entry.results is None:
        raise failed
    return entry


def _folder(target: Target) -> Path:
    return target.project.private_folder / "runs" / target.board.name


@contextmanager
def _locked(folder: Path, flags: int = 0) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | flags)
        yield
    finally:
        os.close(descriptor)
