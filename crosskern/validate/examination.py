"""Run a program's cases under a checker, smallest first, for as long as there is time."""

import tempfile
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from math import prod
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from crosskern.board.profile import Cuda, OpenCl
from crosskern.data.arrays import Array
from crosskern.errors import BuildFailed, CrosskernError, ProgramFailed, TimedOut
from crosskern.findings import Finding
from crosskern.program.binding import shape_of
from crosskern.program.job import Job
from crosskern.program.manifest import Manifest
from crosskern.validate import oclgrind, sanitizer
from crosskern.validate.faults import Digest
from crosskern.validate.launcher import Kernels, OverLimit
from crosskern.validate.verdict import Verdict
from crosskern.validate.worker import Worker

SECONDS = 6.0  # for all of a program's cases
HANG_SECONDS = 30.0
VALUES_A_SECOND = 150_000  # a simple kernel under Oclgrind
SMALL = 20_000  # values: such a case always runs, however busy the machine

Check = Callable[[Job, Mapping[str, Array]], Verdict]


class Trial(Struct, frozen=True):
    name: str
    frames: Sequence[Job]
    values: int


class Examination(Struct, frozen=True):
    """`reason` says why the checker did not run, or not to the end."""

    checker: str
    cases: int = 0
    findings: tuple[Finding, ...] = ()
    left_out: tuple[str, ...] = ()
    reason: str = ""
    fix: str = ""
    error: CrosskernError | None = None


def trial(manifest: Manifest, name: str, frames: Iterable[Job]) -> Trial:
    jobs = list(frames)
    moved = [buffer for buffer in manifest.buffers.values() if buffer.is_input or buffer.is_output]
    values = sum(prod(shape_of(b, job.values)) for job in jobs for b in moved if not b.length)
    return Trial(name, jobs, values)


def over_limit(error: CrosskernError) -> Finding:
    evidence = (error.where,) if error.where else ()
    return Finding("over-limit", "error", error.message, evidence, error.hint)


def _wrong_result(case: str, verdict: Verdict) -> Finding:
    """An error only if a real device is wrong too: a simulator's arithmetic is its own."""
    summary = f"the result of {case} is wrong: {verdict.summary}"
    lines = [line.strip() for each in verdict.mismatches for line in str(each).splitlines()[1:]]
    if verdict.opinion and verdict.opinion.agrees_with in ("board", "neither"):
        return Finding(
            "wrong-result", "error", summary, (*lines, f"{verdict.opinion.by} is wrong too")
        )
    fix = "only the checker's run shows it; `invoke test` tells whether the board agrees"
    return Finding("wrong-result", "warning", summary, tuple(lines), fix)


class Examiner:
    """`judge` makes a fresh judge of one case's frames. `timeout` replaces the default times."""

    def __init__(
        self,
        kernels: Kernels,
        trials: Sequence[Trial],
        timeout: float | None,
        judge: Callable[[Sequence[Job]], Check] | None,
    ) -> None:
        self.kernels, self.timeout, self.judge = kernels, timeout, judge
        self.trials = sorted(trials, key=lambda each: each.values)
        self.case = ""
        self.done = 0
        self.wrong: list[Finding] = []

    def with_oclgrind(self, tool: str, limits: OpenCl | Cuda) -> Examination:
        """Optimised code runs several times faster, but only unoptimised code is believed.

        The optimiser makes instructions that Oclgrind lacks, adds loads, and blurs lines.
        """
        quick, doubtful = self._simulate(self.kernels, tool, limits)
        if not doubtful:
            return quick
        suspect, options = self.case, (*self.kernels.options, "-cl-opt-disable")
        plain, _ = self._simulate(replace(self.kernels, options=options), tool, limits)
        undecided = not plain.findings and (
            plain.error or plain.reason or suspect in plain.left_out
        )
        return quick if quick.findings and undecided else plain

    def _simulate(
        self, kernels: Kernels, tool: str, limits: OpenCl | Cuda
    ) -> tuple[Examination, bool]:
        """Also whether Oclgrind complained of anything."""
        self.case, self.done, self.wrong = "", 0, []
        digest, unsupported = Digest(oclgrind.NAME, kernels.files), ""

        def complained() -> bool:
            nonlocal unsupported
            text = log.read()
            unsupported = unsupported or oclgrind.gave_up(text)
            for fault in oclgrind.faults(text):
                digest.add(fault, self.case, worker.launch, worker.placed.values())
            return bool(digest.findings or unsupported)

        with (
            tempfile.NamedTemporaryFile("r", errors="replace") as log,
            closing(Worker(kernels, oclgrind.command(tool, limits, Path(log.name)))) as worker,
        ):
            worker.before_launch = complained
            error = self._run(worker, complained)
            if error:
                unsupported = unsupported or oclgrind.gave_up(worker.child.last_words())
            doubtful = complained()
        if isinstance(error, BuildFailed):
            error.where, error.detail = (
                oclgrind.restore_lines(t, kernels.text) for t in (error.where, error.detail)
            )
        return self._conclude(oclgrind.NAME, digest, error, unsupported), doubtful

    def with_sanitizer(self, executable: str, tool: str) -> Examination:
        if tool != sanitizer.TOOLS[0]:
            self.judge = None  # once is enough
        digest = Digest(sanitizer.NAME, self.kernels.files)
        with tempfile.TemporaryDirectory() as folder:
            log = Path(folder, "log")
            with closing(Worker(self.kernels, sanitizer.command(executable, tool, log))) as worker:
                error = self._run(worker, lambda: False)
                worker.child.finish(HANG_SECONDS)  # the log is whole only after a proper end
            text = log.read_text(errors="replace") if log.exists() else ""
        # A bad access ends the run, so the last launch is the faulty one. Races do not.
        launch = worker.launch if error else None
        for fault in sanitizer.faults(text, launch.group if launch else ()):
            digest.add(fault, self.case if error else "", launch, worker.placed.values())
        unsupported = "" if digest.findings or error else sanitizer.gave_up(text)
        return self._conclude(sanitizer.NAME, digest, error, unsupported)

    def _run(self, worker: Worker, spoilt: Callable[[], bool]) -> CrosskernError | None:
        """`spoilt` reads the checker's log, and says whether it holds a complaint."""
        try:
            worker.start()
            end = time.monotonic() + (self.timeout or SECONDS)
            for each in self.trials:
                must = not self.done or each.values <= SMALL
                seconds = end - time.monotonic()
                if must:
                    seconds = self.timeout or HANG_SECONDS + 4 * each.values / VALUES_A_SECOND
                elif seconds * VALUES_A_SECOND < each.values and self.kernels.api == "opencl":
                    break
                try:
                    self._try(worker, each, seconds, spoilt)
                except TimedOut:
                    if must:
                        raise
                    break
                self.done += 1
                if spoilt():
                    break
        except CrosskernError as error:
            return error
        return None

    def _try(self, worker: Worker, each: Trial, seconds: float, spoilt: Callable[[], bool]) -> None:
        self.case, end = each.name, time.monotonic() + seconds
        check = self.judge(each.frames) if self.judge and not self.wrong else None
        for index, job in enumerate(each.frames):
            outputs = worker.run(
                job, reset=not index, timeout=max(round(end - time.monotonic(), 1), 0.1)
            )
            if check and not spoilt() and not (verdict := check(job, outputs)).ok:
                self.wrong, check = [_wrong_result(each.name, verdict)], None

    def _conclude(
        self, checker: str, digest: Digest, error: CrosskernError | None, unsupported: str
    ) -> Examination:
        findings = digest.findings
        if unsupported:
            return Examination(checker, 0, tuple(findings), reason=f"it gave up: {unsupported}")
        if isinstance(error, ProgramFailed) and findings:
            error = None  # the fault explains it
        if isinstance(error, OverLimit):
            return Examination(checker, 1, (over_limit(error),))
        if isinstance(error, ProgramFailed) and not self.case:
            return Examination(checker, reason=error.message, fix=error.hint)
        if findings or error:
            return Examination(
                checker, max(self.done, bool(self.case)), tuple(findings), error=error
            )
        left_out = tuple(each.name for each in self.trials[self.done :])
        return Examination(checker, self.done, tuple(self.wrong), left_out)
