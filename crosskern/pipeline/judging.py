"""`validate`: judge the last collected run of a program."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np
from msgspec import Struct
from xxhash import xxh3_128_intdigest

from crosskern.data.arrays import Array
from crosskern.data.results import Frame, Run, read_run
from crosskern.data.snapshots import Snapshots
from crosskern.errors import BadInput
from crosskern.pipeline import ledger
from crosskern.pipeline.collecting import sources_digest
from crosskern.pipeline.custom import CustomResult
from crosskern.pipeline.target import Target
from crosskern.pipeline.validating import Judge
from crosskern.places import shown
from crosskern.program.job import Job, Result
from crosskern.program.kinds import KernelProgram
from crosskern.progress import log, working
from crosskern.project import Program
from crosskern.validate.compare import compare_outputs
from crosskern.validate.reference import Reference
from crosskern.validate.verdict import Verdict

MOST_RECALLED_BYTES = 256 << 20


class Judged(Struct, frozen=True):
    """The verdict on the first wrong frame, or else on the last."""

    verdict: Verdict
    job: Job | None = None
    result: Result | None = None
    frame: int = 0
    frames: int = 1
    wrong: int = 0

    def __str__(self) -> str:
        if self.frames == 1:
            return str(self.verdict)
        if self.verdict.ok:
            return f"all {self.frames} frames are right; the last: {self.verdict}"
        first = f"the first is frame {self.frame + 1}"
        return f"{self.wrong} of {self.frames} frames are wrong; {first}: {self.verdict}"


def last_run(target: Target, program: Program) -> tuple[Run, Path]:
    folder = (entry := ledger.latest(target, program.name)).results
    assert folder
    run = read_run(folder)
    if run.run != entry.run:
        raise BadInput(
            f"{shown(folder)} no longer holds the last run of '{program.name}'", "run it again"
        )
    if target.api not in ("", run.api):
        raise BadInput(f"the last run of '{program.name}' used {run.api}", "run it again")
    return run, folder


def judge_run(target: Target, program: Program, run: Run, folder: Path) -> Judged:
    if run.sources != sources_digest(program):
        log.warning("%s has changed since this run; `invoke run validate` tries it", program.name)
    if not isinstance(program, KernelProgram):
        return judge_folder(program, folder)
    snapshots = Snapshots(ledger.latest(target, program.name).folder)
    target = target.workspace.target(target.board.name, at=target.at, api=run.api)

    def collected() -> Iterator[tuple[Job, Result]]:
        for job, frame in zip(snapshots, run.frames, strict=True):
            yield job, _result(program, run, frame, job, folder / frame.folder)

    with Judge(target, program, snapshots, run.tune) as judge:
        return judge_frames(judge, collected(), len(run.frames))


class Recalling:
    """Judges the same frames again and again, and asks reference.py only what it must."""

    def __init__(self, reference: Reference) -> None:
        self._reference = reference
        self._expected: list[dict[str, Array]] = []
        self._accepted: dict[tuple[int, ...], Verdict] = {}

    def judge(
        self, frames: Iterable[tuple[Job, Result]], count: int, title: str = "validating"
    ) -> Judged:
        self._checker = None if len(self._expected) == count else self._reference.checker()
        if self._checker:
            self._expected = []
        self._count, self._index = count, 0
        return judge_frames(self, frames, count, title)

    def check(self, job: Job, outputs: Mapping[str, Array]) -> Verdict:
        index, self._index = self._index, self._index + 1
        if not self._checker:
            return compare_outputs(self._reference.manifest, outputs, self._expected[index])
        content = tuple(xxh3_128_intdigest(array.data) for array in outputs.values())
        verdict = self._accepted.get(content) or self._checker.check(job, outputs)
        if verdict.expected:
            size = sum(array.nbytes for array in verdict.expected.values())
            if self._count == 1 or size * self._count <= MOST_RECALLED_BYTES:
                self._expected.append(verdict.expected)
        elif verdict.ok and self._count == 1:
            self._accepted[content] = verdict
        return verdict


def judge_frames(
    judge: Judge | Recalling,
    frames: Iterable[tuple[Job, Result]],
    count: int,
    title: str = "validating",
) -> Judged:
    wrong = 0
    with working(title, count if count > 1 else None, "frames") as advance:
        for index, (job, result) in enumerate(frames):
            verdict = judge.check(job, result.outputs)
            if not wrong:
                kept = verdict, job, result, index
            wrong += not verdict.ok
            advance(1)
    return Judged(*kept, count, wrong)


def judge_folder(program: Program, folder: Path) -> Judged:
    stdout = (folder / "stdout.txt").read_text(errors="replace")
    return Judged(judge_custom(program, CustomResult(stdout, folder, 0)))


def judge_custom(program: Program, result: CustomResult) -> Verdict:
    if not program.reference:
        return Verdict(True, "it exited with 0; there is no reference.py to check its output")
    return Reference(program).check_custom(result)


def _result(program: KernelProgram, run: Run, frame: Frame, job: Job, folder: Path) -> Result:
    manifest = program.manifest
    names = {*job.arrays, *job.values, *frame.outputs}
    wanted = (*manifest.inputs, *manifest.constants, *manifest.outputs)
    if names != {*(b.name for b in wanted), *manifest.dimensions, *manifest.params}:
        raise BadInput(f"the manifest of '{program.name}' is not that of this run", "run it again")
    outputs = {}
    for name in frame.outputs:
        try:
            outputs[name] = np.load(folder / f"{name}.npy", allow_pickle=False)
        except (OSError, ValueError, EOFError):
            raise BadInput(
                f"{shown(folder / name)}.npy is missing or damaged", "run again"
            ) from None
    assert run.hardware
    return Result(outputs, frame.timing, run.hardware, run.emulated)
