"""`run`: give a program its inputs, and keep what it returns."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from crosskern.data.results import Frame, Run, Staging
from crosskern.errors import CrosskernError
from crosskern.pipeline import ledger
from crosskern.pipeline.target import Target
from crosskern.pipeline.work import Work, plan_work, take_tune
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

_FOR_JOBS = ("crosskern.data.jobs", "crosskern.pipeline.running")


class Collected(Struct, frozen=True):
    run: Run
    folder: Path
    digest: str = ""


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
    on_output: OnOutput,
    deployed: bool = False,
    unreleased: bool = False,
) -> Collected:
    from crosskern.pipeline.custom import run_custom

    with _recording(target, program, folder) as draft:
        done = run_custom(
            target,
            program,
            draft.staging.path,
            timeout=timeout,
            deployed=deployed,
            draft=unreleased,
            on_output=on_output,
        )
        draft.run = replace(draft.run, release=done.release)
        digest = f"{done.digest():08x}"
    return Collected(draft.run, folder, digest)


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
    from crosskern.pipeline.deploying import head_start
    from crosskern.transport.helpers import in_background

    # Importing takes as long as compiling an edit does, or as starting a program on the board.
    if not deployed:
        head_start(target, program, lambda: list(map(import_module, _FOR_JOBS)))
    from crosskern.pipeline.running import Runner

    with Runner(target, program, deployed=deployed) as runner:
        planned = runner.manifest
        settings = take_tune(runner, settings)
        work = plan_work(runner, inputs, settings)
        importing = in_background(lambda: import_module("crosskern.pipeline.judging"))
        launched = runner.launch_for(next(iter(work)) if len(work) == 1 else None)
        importing.result()
        if launched.manifest is not planned:  # an earlier release runs
            work = plan_work(runner, inputs, settings)
        single = len(work) == 1
        recorder = Recorder(runner, work, folder, inputs)
        results = runner.stream(work, store=single, timeout=timeout, timing=single)
        with working(f"running {program.name}", None if single else len(work), "frames") as step:
            for _ in recorder.passing(results):
                step(1)
    return recorder.collected


class Recorder:
    """Saves results as they pass. `collected` is there once the last has."""

    collected: Collected

    def __init__(self, runner: Runner, work: Work, folder: Path, inputs: Mapping[str, str]) -> None:
        self._runner, self._work, self._folder, self._inputs = runner, work, folder, dict(inputs)

    def passing(
        self, results: Iterable[tuple[Job, Result]]
    ) -> Generator[tuple[Job, Result], None, None]:
        from crosskern.data.digests import digest_outputs
        from crosskern.data.saving import save_outputs
        from crosskern.data.snapshots import Snapshots

        runner, launched, digest = self._runner, self._runner.launch, 0
        frames: list[Frame] = []
        with _recording(runner.target, runner.program, self._folder, self._work.paths) as draft:
            draft.run = replace(
                draft.run,
                api=launched.api,
                release=launched.release,
                inputs=self._inputs,
                frames=frames,
            )
            snapshots = Snapshots(draft.entry.folder)
            for (job, result), name in zip(results, self._work.folders, strict=True):
                if not frames:
                    device, tune = result.device, runner.tune_values
                    draft.run = replace(draft.run, device=device.name, hardware=device, tune=tune)
                snapshots.add(job)
                save_outputs(launched.manifest, result, draft.staging.path / name)
                types = _types(launched.manifest, result)
                frames.append(Frame(name, dict(job.values), types, result.timing))
                digest = digest_outputs(launched.manifest, result.outputs, digest)
                yield job, result
        self.collected = Collected(draft.run, self._folder, f"{digest:08x}")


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
