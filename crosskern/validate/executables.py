"""Run a custom program's own executable under a checker."""

import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import Path

from msgspec.structs import replace

from crosskern.board.profile import Cuda, OpenCl
from crosskern.errors import CrosskernError, ProgramFailed, TimedOut
from crosskern.program.custom import CustomProgram
from crosskern.validate import oclgrind, sanitizer
from crosskern.validate.children import Child
from crosskern.validate.examination import HANG_SECONDS, Examination
from crosskern.validate.faults import Digest, Fault, Place


def under_oclgrind(
    program: CustomProgram,
    executable: Path,
    tool: str,
    limits: OpenCl | Cuda,
    timeout: float | None,
) -> Examination:
    text, error = _run(program, executable, lambda to: oclgrind.command(tool, limits, to), timeout)
    # The program handed its kernels over as a string, so the log knows no file.
    found = {place: _locate(program, line) for place, line in oclgrind.quoted_lines(text).items()}
    faults = (
        replace(fault, places=tuple(found.get(place) or place for place in fault.places))
        for fault in oclgrind.faults(text)
    )
    return _conclude(program, oclgrind.NAME, faults, error, oclgrind.gave_up(text))


def under_sanitizer(
    program: CustomProgram, executable: Path, tool: str, kind: str, timeout: float | None
) -> Examination:
    text, error = _run(program, executable, lambda to: sanitizer.command(tool, kind, to), timeout)
    return _conclude(
        program, sanitizer.NAME, sanitizer.faults(text), error, sanitizer.gave_up(text)
    )


def _conclude(
    program: CustomProgram,
    checker: str,
    faults: Iterator[Fault],
    error: CrosskernError | None,
    gave_up: str,
) -> Examination:
    digest = Digest(checker, program.sources)
    for fault in faults:
        digest.add(fault)
    if digest.findings:
        return Examination(checker, 1, tuple(digest.findings))
    if isinstance(error, TimedOut):
        return Examination(checker, reason=error.message, error=error)
    if error or gave_up:
        # It may need the board's files or devices, so this is no proof of a fault.
        return Examination(checker, reason=error.message if error else f"it gave up: {gave_up}")
    return Examination(checker, 1)


def _run(
    program: CustomProgram,
    executable: Path,
    under: Callable[[Path], Sequence[str]],
    timeout: float | None,
) -> tuple[str, CrosskernError | None]:
    """The checker's log, and how the program failed if it did."""
    seconds = timeout or HANG_SECONDS
    error: CrosskernError | None = None
    with tempfile.TemporaryDirectory() as scratch:
        folder, checker_log = Path(scratch, "work"), Path(scratch, "log")
        shutil.copytree(program.folder, folder, ignore_dangling_symlinks=True)
        command = [*under(checker_log), str(executable), *program.settings.args]
        with closing(Child(command, program.settings.env, folder)) as child:
            if (status := child.finish(seconds)) is None:
                error = TimedOut(
                    f"{program.name} was stopped after {seconds:g} s", "raise --timeout"
                )
            elif status:
                words = " ".join(child.last_words().split())[-300:]
                error = ProgramFailed(f"{program.name} ended here with status {status}: {words}")
        return checker_log.read_text(errors="replace") if checker_log.exists() else "", error


def _locate(program: CustomProgram, line: str) -> Place | None:
    """The one line among the program's sources that holds this text."""
    places = [
        Place(str(path), number)
        for path in (*program.folder.rglob("*.cl"), *program.folder.rglob("*.h"), *program.sources)
        for number, text in enumerate(path.read_text(errors="replace").split("\n"), 1)
        if line and line in text
    ]
    return places[0] if len(places) == 1 else None
