"""`test`: run and judge every case of a program, with guards and repeats."""

from __future__ import annotations

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from crosskern.data.digests import digest_outputs
from crosskern.errors import BadInput, BuildFailed, CrosskernError
from crosskern.pipeline.custom import run_custom
from crosskern.pipeline.judging import Judged, judge_custom, judge_frames
from crosskern.pipeline.running import Runner
from crosskern.pipeline.target import Target
from crosskern.pipeline.validating import Judge
from crosskern.program.custom import CustomProgram
from crosskern.program.job import POISON, Job, Result
from crosskern.program.kinds import KernelProgram
from crosskern.progress import working
from crosskern.validate.reference import Case, Reference

Status = Literal["passed", "failed", "skipped"]

_VARIES = "the result varies between runs of the same input, as with a race or a missing barrier"
_UNWRITTEN = "the result varies: it depends on memory that nothing wrote, or on a race"
OTHER_POISON = 0x7F


class Trial(Struct, frozen=True):
    """How one case went: `judged` if it reached a verdict, or else stopped by `error`."""

    number: int
    status: Status
    text: str
    seconds: float = 0
    digest: int = 0
    judged: Judged | None = None
    error: CrosskernError | None = None

    @property
    def exit_code(self) -> int:
        return self.error.exit_code if self.error else int(self.status == "failed")


def try_custom(
    target: Target, program: CustomProgram, folder: Path, timeout: float
) -> Iterator[Trial]:
    began = time.monotonic()
    said = bytearray()

    def overhear(data: bytes, is_stderr: bool) -> None:
        said[:] = (said + data)[-2000:]

    try:
        result = run_custom(target, program, folder, timeout=timeout, on_output=overhear)
    except CrosskernError as error:
        error.detail = "\n".join(filter(None, (error.detail, said.decode(errors="replace"))))
        yield Trial(1, "failed", str(error), error=error)
        return
    verdict = judge_custom(program, result)
    status: Status = "passed" if verdict.ok else "failed"
    yield Trial(1, status, str(verdict), time.monotonic() - began, result.digest())


def try_cases(
    runner: Runner, *, seed: int = 0, only: int = 0, repeat: int = 3, timeout: float = 60
) -> Iterator[Trial]:
    """Every case, or number `only`. A failure that would befall them all ends the series."""
    reference, number = Reference(runner.program), 0
    for case in reference.cases(seed):
        number = case.index + 1
        if only not in (0, number):
            continue
        if case.large and runner.target.emulated and not only:
            yield Trial(number, "skipped", "large, so the emulator leaves it out")
            continue
        began = time.monotonic()
        try:
            with working(f"{runner.program.name}, case {number}"):
                trial = _try(runner, reference, case, repeat, timeout)
        except CrosskernError as error:
            trial = Trial(number, "failed", str(error), error=error)
        yield replace(trial, seconds=time.monotonic() - began)
        stopped = trial.error and (not runner.alive or isinstance(trial.error, BuildFailed))
        if only or stopped:
            return
    if only:
        raise BadInput(f"there is no case {only}: '{runner.program.name}' has {number}")


def _try(runner: Runner, reference: Reference, case: Case, repeat: int, timeout: float) -> Trial:
    program: KernelProgram = runner.program
    frames, digests = case.frames, []
    for job in frames:
        runner.admit(job.values)

    def attempt(poison: int = POISON) -> list[tuple[Job, Result]]:
        options: dict[str, Any] = {"guard": True, "poison": poison, "timeout": timeout}
        pairs = list(runner.stream(frames, reset=True, timing=True, **options))
        digest = 0
        for _, result in pairs:
            digest = digest_outputs(runner.manifest, result.outputs, digest)
        digests.append(digest)
        return pairs

    def judge(pairs: list[tuple[Job, Result]]) -> Judged:
        with Judge(runner.target, program, frames, runner.tune_values, reference, timeout) as judge:
            return judge_frames(judge, iter(pairs), len(pairs))

    judged, cause = judge(attempt()), _VARIES
    for again in range(1, repeat):
        # An unwritten value passes by luck where the poison is the right answer.
        other = judged.verdict.ok and again == repeat - 1
        pairs = attempt(OTHER_POISON if other else POISON)
        # Where several answers are right, another one is no fault.
        if judged.verdict.ok and digests[-1] not in digests[:-1]:
            judged = judge(pairs)
            cause = _UNWRITTEN if other else _VARIES
    status: Status = "passed" if judged.verdict.ok else "failed"
    text = f"{cause}\n{judged}" if status == "failed" and len(set(digests)) > 1 else str(judged)
    return Trial(case.index + 1, status, text, digest=digests[0], judged=judged)
