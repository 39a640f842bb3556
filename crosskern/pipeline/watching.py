"""`watch`: run and judge a program after every save, keeping all that a save leaves alone."""

import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from msgspec import Struct

from crosskern.errors import BadInput, CrosskernError, ProgramFailed, Unreachable
from crosskern.pipeline import building, collecting, ledger
from crosskern.pipeline.custom import run_custom
from crosskern.pipeline.judging import Judged, Recalling, judge_folder, judge_frames
from crosskern.pipeline.running import Runner
from crosskern.pipeline.saves import Saves, Superseded
from crosskern.pipeline.target import Target
from crosskern.pipeline.validating import Judge
from crosskern.pipeline.watched import Watched
from crosskern.pipeline.work import Work, plan_work, take_tune
from crosskern.program.custom import CustomProgram
from crosskern.program.kinds import KernelProgram
from crosskern.project import Program
from crosskern.validate.reference import Reference

RETRY_SECONDS = 1  # between attempts to reach a board that was lost
LEAST_PATIENCE = 2  # seconds that a run gets before a newer save stops it


class Wishes(Struct, frozen=True):
    inputs: Mapping[str, str]
    settings: Mapping[str, str]
    out: Path | None
    timeout: float
    on_output: collecting.OnOutput


class Round(Struct, frozen=True):
    """What came of the files as they were saved last."""

    ending: Judged | CrosskernError
    seconds: float


class BadFlag(Exception):
    """No save can mend it."""

    def __init__(self, error: BadInput) -> None:
        self.error = error


def watch(target: Target, program: Program, wishes: Wishes) -> Iterator[Round]:
    """Never ends, but for a board that was never reached or a flag that was never right."""
    watched = Watched(target, program, wishes.inputs, wishes.out)
    rerun = _Rerun(target, program, wishes, watched)
    changed: set[str] = set()
    lost = False
    with Saves(watched.__iter__) as saves, closing(rerun):
        while True:
            began = time.perf_counter()
            changed |= saves.mark()
            try:
                ending = rerun(saves, changed)
            except Superseded:
                continue
            except BadFlag as refusal:
                raise refusal.error from None
            changed = set()
            if isinstance(ending, Unreachable) and not rerun.reached:
                raise ending
            if saves.moved_on():
                saves.wait(0)
                continue
            if not (lost and isinstance(ending, Unreachable)):
                yield Round(ending, time.perf_counter() - began)
            if lost := isinstance(ending, Unreachable):
                saves.wait(RETRY_SECONDS)
            else:
                saves.wait()


class _Rerun:
    def __init__(self, target: Target, program: Program, wishes: Wishes, watched: Watched) -> None:
        self.reached = False
        self._target, self._program, self._wishes, self._watched = target, program, wishes, watched
        self._runner: Runner | None = None
        self._work: Work | None = None
        self._reference: Reference | None = None
        self._recalling: Recalling | None = None
        self._first = True
        self._patience = float(LEAST_PATIENCE)

    def close(self) -> None:
        runner, self._runner = self._runner, None
        if runner:
            runner.close()

    def __call__(self, saves: Saves, changed: set[str]) -> Judged | CrosskernError:
        if not self._watched.only_kernels(changed):
            self._work = None
        if self._watched.needs_restart(changed):
            self.close()
        kept = self._runner is not None and self._runner.alive
        ending = self._attempt(saves)
        # What was kept may have gone since the last save, as in a reboot.
        gone = kept and isinstance(ending, ProgramFailed) and not self._is_alive()
        if gone or (isinstance(ending, Unreachable) and self.reached):
            ending = self._attempt(saves)
        self._first = False
        return ending

    def _is_alive(self) -> bool:
        return self._runner is not None and self._runner.alive

    def _attempt(self, saves: Saves) -> Judged | CrosskernError:
        earlier = self._program
        program = self._program = type(earlier)(earlier.folder, bundled=earlier.bundled)
        try:
            if isinstance(program, KernelProgram):
                return self._kernels(saves, program)
            return self._custom(saves, program)
        except OSError as error:  # a file went between two looks
            return BadInput(f"{error.filename}: {error.strerror}")
        except CrosskernError as error:
            if isinstance(error, Unreachable):
                self.close()
                self._target.disconnect()
            self._watched.blame(error.where)
            # Errors are kept for the exit code, and must not keep their frames' arrays.
            error.__context__ = error.__cause__ = None
            return error.with_traceback(None)

    def _kernels(self, saves: Saves, program: KernelProgram) -> Judged:
        self._watched.learn(program)
        if self._runner and self._runner.program.manifest != program.manifest:
            self.close()
        runner = self._runner = self._runner or Runner(self._target, program, draft=True)
        runner.follow(program)
        settings = take_tune(runner, self._wishes.settings)
        if not runner.alive:
            building.forget(self._target)
        with saves.impatient(self._patience):
            work = self._work or self._plan(runner, settings)
        self._open(runner)
        began = time.monotonic()
        with saves.impatient(self._patience):
            judged = self._run(runner, work)
        self._patience = max(LEAST_PATIENCE, 2 * (time.monotonic() - began))
        return judged

    def _plan(self, runner: Runner, settings: Mapping[str, str]) -> Work:
        reference = self._reference = Reference(runner.program)
        self._recalling = None
        if runner.program.reference:
            self._watched.python = reference.script.files
        try:
            self._work = plan_work(runner, self._wishes.inputs, settings, reference=reference)
        except BadInput as error:
            if self._first and (self._wishes.inputs or settings) and ".py" not in error.where:
                raise BadFlag(error) from None
            raise
        return self._work

    def _open(self, runner: Runner) -> None:
        try:
            _ = runner.session
        except CrosskernError as error:
            self.reached |= isinstance(error, ProgramFailed)
            raise
        self.reached = True

    def _run(self, runner: Runner, work: Work) -> Judged:
        target, program, wishes, reference = (
            self._target,
            runner.program,
            self._wishes,
            self._reference,
        )
        assert reference
        title = f"running {program.name}"  # the results come as they are judged
        # The guard's poison keeps an earlier kernel's output from passing for this one's.
        results = runner.stream(work, reset=True, guard=True, timing=True, timeout=wishes.timeout)
        if wishes.out:
            ledger.announce(target, [program.name])
            results = collecting.Recorder(runner, work, wishes.out, wishes.inputs).passing(results)
        try:
            with closing(results):
                if not reference.can_judge:
                    tune = runner.tune_values
                    with Judge(target, program, work, tune, reference, wishes.timeout) as judge:
                        return judge_frames(judge, results, len(work), title)
                self._recalling = self._recalling or Recalling(reference)
                return self._recalling.judge(results, len(work), title)
        finally:
            if program.reference:
                self._watched.python = reference.script.files

    def _custom(self, saves: Saves, program: CustomProgram) -> Judged:
        target, wishes = self._target, self._wishes
        building.forget(target)
        try:
            building.build(target, program)
        finally:
            self._watched.learn(program)
        _ = target.transport
        self.reached = True
        with saves.impatient(self._patience), tempfile.TemporaryDirectory() as scratch:
            began = time.monotonic()
            folder = wishes.out or Path(scratch)
            options: dict[str, Any] = {"timeout": wishes.timeout, "on_output": wishes.on_output}
            if wishes.out:
                ledger.announce(target, [program.name])
                collecting.run_custom_program(target, program, folder, unreleased=True, **options)
            else:
                run_custom(target, program, folder, draft=True, **options)
            judged = judge_folder(program, folder)
        self._patience = max(LEAST_PATIENCE, 2 * (time.monotonic() - began))
        return judged
