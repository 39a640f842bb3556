"""`run`: give a program its inputs, and keep what it returns."""

from __future__ import annotations

import re
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from crosskern.data.results import Frame, Run, Staging
from crosskern.errors import CrosskernError
from crosskern.pipeline import ledger
from crosskern.pipeline.target import Target
from crosskern.places import shown
from crosskern.program.custom import CustomProgram
from crosskern.program.job import Job, Result
from crosskern.program.kinds import KernelProgram
from crosskern.program.manifest import Manifest
from crosskern.progress import log, working
from crosskern.project import Program

if TYPE_CHECKING:
    from crosskern.pipeline.running import Runner

OnOutput = Callable[[bytes, bool], None]


class Collected(Struct, frozen=True):
    run: Run
    folder: Path
    digest: str = ""


class _Work(Struct, frozen=True):
    jobs: Iterator[Job]
    folders: list[str]
    paths: Collection[Path] = ()


class _Draft:
    def __init__(self, run: Run, staging: Staging, entry: ledger.Entry) -> None:
        self.run, self.staging, self.entry = run, staging, entry


def default_folder(target: Target, program: Program) -> Path:
    return target.project.root / "results" / target.board.name / program.name


def sources_digest(program: Program) -> str:
    """Of the files beside the manifest, but for the Python that judges them."""
    running = 0
    for path in sorted(program.folder.iterdir()):
        if path.suffix.lower() in (".toml", ".cl", ".cu", ".c", ".cpp", ".h", ".j2"):
            running = zlib.crc32(path.read_bytes(), running)
    return f"{running:08x}"


def run_custom_program(
    target: Target,
    program: CustomProgram,
    folder: Path,
    *,
    timeout: float,
    deployed: bool,
    on_output: OnOutput,
) -> Collected:
    from crosskern.pipeline.custom import run_custom

    with _recording(target, program, folder) as draft:
        done = run_custom(
            target,
            program,
            draft.staging.path,
            timeout=timeout,
            deployed=deployed,
            on_output=on_output,
        )
        draft.run = replace(draft.run, release=done.release)
    return Collected(draft.run, folder)


def run_kernel_program(
    target: Target,
    program: KernelProgram,
    folder: Path,
    *,
    inputs: Mapping[str, str],
    settings: Mapping[str, str],
    timeout: float,
    deployed: bool,
) -> Collected:
    from crosskern.data.digests import digest_outputs
    from crosskern.data.saving import save_outputs
    from crosskern.data.snapshots import Snapshots
    from crosskern.pipeline.running import Runner

    with Runner(target, program, deployed=deployed) as runner:
        planned = runner.manifest
        tune = {name: value for name, value in settings.items() if name in planned.tune}
        settings = {name: value for name, value in settings.items() if name not in tune}
        runner.configure(tune)
        work = _work(runner, inputs, settings)
        if (manifest := runner.launch.manifest) is not planned:  # an earlier release runs
            work = _work(runner, inputs, settings)
        digest, single = 0, len(work.folders) == 1
        with (
            _recording(target, program, folder, work.paths) as draft,
            working(
                f"running {program.name}", None if single else len(work.folders), "frames"
            ) as step,
        ):
            frames: list[Frame] = []
            draft.run = replace(
                draft.run,
                api=runner.launch.api,
                release=runner.launch.release,
                tune=runner.tune_values,
                inputs=dict(inputs),
                frames=frames,
            )
            snapshots = Snapshots(draft.entry.folder)
            results = runner.stream(work.jobs, store=single, timeout=timeout, timing=single)
            for (job, result), name in zip(results, work.folders, strict=True):
                draft.run = replace(draft.run, device=result.device.name, hardware=result.device)
                snapshots.add(job)
                save_outputs(manifest, result, draft.staging.path / name)
                frames.append(
                    Frame(name, dict(job.values), _types(manifest, result), result.timing)
                )
                digest = digest_outputs(manifest, result.outputs, digest)
                step(1)
    return Collected(draft.run, folder, f"{digest:08x}")


def jobs_for(
    runner: Runner, inputs: Mapping[str, str], settings: Mapping[str, str]
) -> Iterable[Job]:
    """The frames that `--input` and `--set` stand for: without inputs, those of the first case."""
    return _work(runner, inputs, settings).jobs


def _work(runner: Runner, inputs: Mapping[str, str], settings: Mapping[str, str]) -> _Work:
    """The first frame is read here, so that a bad input is refused before the board is used."""
    from crosskern.data.jobs import jobs_from_files

    manifest, program = runner.manifest, runner.program
    if inputs or not program.reference:
        frames = jobs_from_files(manifest, inputs, settings, runner.admit)
        jobs = iter(frames)
        names = [re.sub(r"[^\w.-]", "_", name)[:60] for name in frames.names]
        paths = [*frames.paths, *(Path(name).expanduser() for name in inputs.values())]
        return _Work(chain([next(jobs)], jobs), _folders(names, frames.is_sequence), paths)
    case = [_with_settings(runner, job, settings) for job in _first_case(program)]
    return _Work(iter(case), _folders(["frame"] * len(case), len(case) > 1))


def _first_case(program: KernelProgram) -> list[Job]:
    from crosskern.validate.reference import Reference

    return next(Reference(program).cases()).frames


def _with_settings(runner: Runner, job: Job, settings: Mapping[str, str]) -> Job:
    from crosskern.data.jobs import make_job

    given = {buffer.name for buffer in runner.manifest.inputs} | job.overridden
    arrays = {name: array for name, array in job.arrays.items() if name in given}
    return make_job(runner.manifest, {**job.values, **settings, **arrays}, runner.admit)


def _folders(names: list[str], is_sequence: bool) -> list[str]:
    digits = max(4, len(str(len(names))))
    return (
        [f"{index:0{digits}}-{name}" for index, name in enumerate(names)] if is_sequence else [""]
    )


def _types(manifest: Manifest, result: Result) -> dict[str, str]:
    outputs = result.outputs.items()
    return {name: f"{manifest.buffers[name].element.name}{list(a.shape)}" for name, a in outputs}


@contextmanager
def _recording(
    target: Target, program: Program, folder: Path, inputs: Collection[Path] = ()
) -> Iterator[_Draft]:
    """Publish what the block staged: as the results if it ends well, else beside them."""
    entry = ledger.begin(target, program.name)
    run = Run(
        run=entry.run,
        board=target.board.name,
        at=target.address,
        emulated=target.emulated,
        program=program.name,
        api=target.api_for(program),
        sources=sources_digest(program),
    )
    with Staging(folder, inputs) as staging:
        draft = _Draft(run, staging, entry)
        try:
            yield draft
        except (CrosskernError, KeyboardInterrupt):
            if any(path.stat().st_size for path in staging.path.iterdir()):
                log.info("what had finished is kept in %s", shown(staging.publish(draft.run)))
            raise
        draft.run = replace(draft.run, ok=True)
        entry.finish(staging.publish(draft.run))
