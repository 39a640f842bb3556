"""The frames that `--input`, `--set` and `--case` stand for."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from crosskern.errors import BadInput
from crosskern.program.job import Job
from crosskern.progress import log

if TYPE_CHECKING:
    from crosskern.pipeline.running import Runner
    from crosskern.validate.reference import Reference

MOST_TIMED_FRAMES = 16


class Work:
    """Can be gone through again and again. `folders` has the place of each frame's outputs."""

    def __init__(
        self, jobs: Iterable[Job], names: list[str], is_sequence: bool, paths: Collection[Path] = ()
    ) -> None:
        digits = max(4, len(str(len(names))))
        numbered = [f"{index:0{digits}}-{name}" for index, name in enumerate(names)]
        self.folders = numbered if is_sequence else [""]
        self.paths = paths
        self._jobs = jobs

    def __len__(self) -> int:
        return len(self.folders)

    def __iter__(self) -> Iterator[Job]:
        return iter(self._jobs)


def take_tune(runner: Runner, settings: Mapping[str, str]) -> dict[str, str]:
    """Give the runner the tune values among `settings`, and return the rest."""
    tunable = runner.manifest.tune
    runner.configure({name: value for name, value in settings.items() if name in tunable})
    return {name: value for name, value in settings.items() if name not in tunable}


def plan_work(
    runner: Runner,
    inputs: Mapping[str, str],
    settings: Mapping[str, str],
    *,
    case: int = 0,
    reference: Reference | None = None,
) -> Work:
    """The first frame is read here, so that a bad input is refused before the board is used."""
    from crosskern.data.jobs import jobs_from_files

    if inputs and case:
        raise BadInput("--input and --case both choose the data", "give only one of them")
    if inputs or not (runner.program.reference or case):
        frames = jobs_from_files(runner.manifest, inputs, settings, runner.admit)
        first = next(iter(frames))
        names = [re.sub(r"[^\w.-]", "_", name)[:60] for name in frames.names]
        paths = [*frames.paths, *(Path(name).expanduser() for name in inputs.values())]
        return Work(frames if len(frames) > 1 else [first], names, frames.is_sequence, paths)
    jobs = [_with_settings(runner, job, settings) for job in _case(runner, reference, case or 1)]
    return Work(jobs, ["frame"] * len(jobs), len(jobs) > 1)


def jobs_to_time(
    runner: Runner, inputs: Mapping[str, str], settings: Mapping[str, str], case: int
) -> list[Job]:
    """In memory, as reading files is no part of the time."""
    settings = take_tune(runner, settings)
    if runner.program.reference and not (inputs or case):
        case = _typical_case(runner)
        log.info("timing case %d of %s; --case or --input chooses", case, runner.program.name)
    work = plan_work(runner, inputs, settings, case=case)
    if len(work) > MOST_TIMED_FRAMES:
        log.info("only the first %d of %d frames are timed", MOST_TIMED_FRAMES, len(work))
    return list(islice(work, MOST_TIMED_FRAMES))


def _typical_case(runner: Runner) -> int:
    """The first that is marked large, but not for the emulator; else the one with most data."""
    from crosskern.validate.reference import Reference

    sizes = {}
    for number, case in enumerate(Reference(runner.program).cases(), 1):
        if not case.large:
            sizes[number] = sum(array.nbytes for array in case.frames[0].arrays.values())
        elif not runner.target.emulated:
            return number
    return max(sizes, key=sizes.__getitem__, default=1)


def _case(runner: Runner, reference: Reference | None, number: int) -> list[Job]:
    from crosskern.validate.reference import Reference

    count = 0
    for count, case in enumerate((reference or Reference(runner.program)).cases(), 1):
        if count == number:
            return case.frames
    raise BadInput(f"there is no case {number}: '{runner.program.name}' has {count}")


def _with_settings(runner: Runner, job: Job, settings: Mapping[str, str]) -> Job:
    from crosskern.data.jobs import make_job

    given = {buffer.name for buffer in runner.manifest.inputs} | job.overridden
    arrays = {name: array for name, array in job.arrays.items() if name in given}
    return make_job(runner.manifest, {**job.values, **settings, **arrays}, runner.admit)
