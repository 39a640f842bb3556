"""Look for faults in a program with no board: in its source, its manifest and under checkers."""

import operator
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from multiprocessing.pool import ThreadPool
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from crosskern.board import Api
from crosskern.board.loading import workstation_arch
from crosskern.build.kernel_source import kernel_source
from crosskern.data.jobs import jobs_from_files
from crosskern.errors import BadInput, BuildFailed, CrosskernError
from crosskern.findings import Finding
from crosskern.pipeline.target import Target
from crosskern.pipeline.validating import Judge, is_written_once, kernels_for
from crosskern.program.agreement import signature_findings, swapped_arguments
from crosskern.program.custom import CustomProgram
from crosskern.program.element import INT
from crosskern.program.expression import names
from crosskern.program.job import Job
from crosskern.program.kinds import KernelProgram
from crosskern.program.limits import check_limits
from crosskern.progress import working
from crosskern.project import Program
from crosskern.validate import executables, oclgrind, sanitizer
from crosskern.validate.examination import (
    HANG_SECONDS,
    Check,
    Examination,
    Examiner,
    Trial,
    over_limit,
    trial,
)
from crosskern.validate.reference import Reference
from crosskern.validate.source_rules import source_findings

FRAMES_FROM_FILES = 3
_NO_OCLGRIND = Examination(oclgrind.NAME, reason="it is not installed", fix=oclgrind.INSTALL)


class Checked(Struct, frozen=True):
    """`error` is set if the check itself could not be done."""

    findings: list[Finding]
    examinations: list[Examination]
    error: CrosskernError | None = None


def check(
    target: Target,
    program: Program,
    *,
    inputs: Mapping[str, str] = {},
    settings: Mapping[str, str] = {},
    seed: int = 0,
    timeout: float | None = None,
) -> Checked:
    target.api_for(program)
    if isinstance(program, CustomProgram):
        findings = source_findings(_custom_sources(program), whole_program=True)
        return _together(findings, list(_check_custom(target, program, timeout)))
    from crosskern.pipeline.building import tune_values

    manifest = program.manifest
    apis = [api for api in target.board.apis if api in program.apis and target.api in ("", api)]
    files = dict.fromkeys(path for api in apis for path in kernel_source(program, api).files)
    findings = [found for api in apis for found in signature_findings(program, api)]
    tune = dict(tune_values(target, program))
    tune |= {n: int(INT.scalar(value, n)) for n, value in settings.items() if n in manifest.tune}
    settings = {name: value for name, value in settings.items() if name not in tune}
    reference = Reference(program)
    try:
        trials, large = _trials(program, reference, inputs, settings, seed)
    except BadInput as error:
        return Checked(findings + source_findings(list(files)), [], error)
    findings += _over_limits(target, program, apis, tune, trials)
    blocked = any(finding.severity == "error" for finding in findings)
    findings += source_findings(list(files))

    judged = program.reference and any(map(reference.script.function, ("reference", "check")))

    def judge(frames: Sequence[Job]) -> Check:
        return Judge(target, program, frames, tune, reference, timeout or HANG_SECONDS).check

    def examiner(api: Api, cpu_steps: bool = False) -> Examiner:
        kernels = kernels_for(target, program, api, tune)
        kernels = replace(kernels, cpu_steps=cpu_steps, under_checker=True)
        return Examiner(kernels, trials, timeout, judge if judged else None)

    obstacle = "the errors above come first" if blocked else "" if trials else "every case is large"
    examinations = []
    if "opencl" in apis or is_written_once(program):
        limits = target.board.gpu("opencl" if "opencl" in apis else "cuda")
        if obstacle or not (tool := oclgrind.find()):
            examinations.append(
                Examination(oclgrind.NAME, reason=obstacle) if obstacle else _NO_OCLGRIND
            )
        else:
            choices = (False, True) if _has_cpu_steps(target, program) else (False,)
            runs = [partial(examiner("opencl", c).with_oclgrind, tool, limits) for c in choices]
            examinations.append(_side_by_side(program, oclgrind.NAME, runs))
    if "cuda" in apis and obstacle:
        examinations.append(Examination(sanitizer.NAME, reason=obstacle))
    elif "cuda" in apis:
        examinations.append(
            _sanitize(program, lambda tool, kind: examiner("cuda").with_sanitizer(tool, kind))
        )
    examinations = [replace(each, left_out=(*each.left_out, *large)) for each in examinations]
    if any(found.severity == "error" for each in examinations for found in each.findings):
        findings += (found for api in apis for found in swapped_arguments(program, api))
    checked = _together(findings, examinations)
    nothing_ran = not blocked and not checked.error and not any(e.cases for e in examinations)
    if nothing_ran and (first := examinations[0]).checker == oclgrind.NAME:
        problem = f"{program.name} was not checked: {first.checker} did not run, as {first.reason}"
        return replace(checked, error=BadInput(problem, first.fix))
    return checked


def _trials(
    program: KernelProgram,
    reference: Reference,
    inputs: Mapping[str, str],
    settings: Mapping[str, str],
    seed: int,
) -> tuple[list[Trial], list[str]]:
    """The cases to run, and the names of those marked large."""
    if inputs or (settings and not program.manifest.inputs):
        frames = islice(jobs_from_files(program.manifest, inputs, settings), FRAMES_FROM_FILES)
        return [trial(program.manifest, "the given input", frames)], []
    if settings:
        raise BadInput(
            f"--set {next(iter(settings))} needs --input: the cases set their own values"
        )
    trials, large = [], []
    for case in reference.cases(seed):
        if case.large:
            large.append(f"case {case.index + 1} (marked large)")
        else:
            trials.append(trial(program.manifest, f"case {case.index + 1}", case.frames))
    return trials, large


def _over_limits(
    target: Target,
    program: KernelProgram,
    apis: list[Api],
    tune: Mapping[str, int],
    trials: list[Trial],
) -> Iterator[Finding]:
    device = {"compute_units": oclgrind.COMPUTE_UNITS, "cpu_device": 0}
    for api in apis:
        try:
            for values in ({}, *(job.values for each in trials for job in each.frames)):
                check_limits(program.manifest, target.board, api, {**tune, **device, **values})
        except BadInput as error:
            yield over_limit(error)


def _has_cpu_steps(target: Target, program: KernelProgram) -> bool:
    manifest, profile = program.manifest, target.board.opencl
    conditions = [step.when for step in manifest.launches("opencl")]
    chooses = "cpu_device" in names(*conditions, *(step.when for step in manifest.steps))
    return chooses and profile is not None and profile.device == "any"


def _sanitize(program: Program, run: Callable[[str, str], Examination]) -> Examination:
    if not sanitizer.has_gpu():
        return Examination(sanitizer.NAME, reason="this workstation has no NVIDIA GPU")
    if not (tool := sanitizer.find()):
        return Examination(sanitizer.NAME, reason="it is not installed", fix=sanitizer.INSTALL)
    runs = [partial(run, tool, kind) for kind in sanitizer.TOOLS]
    return _side_by_side(program, sanitizer.NAME, runs)


def _side_by_side(program: Program, checker: str, runs: list[partial[Examination]]) -> Examination:
    """Several runs of one checker as one, which is only as complete as the least of them."""
    with working(f"checking {program.name} with {checker}"), ThreadPool(len(runs)) as pool:
        done = pool.map(
            operator.call, runs
        )  # its threads, unlike an executor's, let Ctrl-C through
    findings = tuple(finding for each in done for finding in each.findings)
    if any(finding.severity == "error" for finding in findings):
        causes = tuple(finding for finding in findings if finding.code != "wrong-result")
        return Examination(checker, max(1, *(each.cases for each in done)), causes or findings)
    least = min(done, key=lambda each: (not each.error, each.cases))
    return replace(least, findings=findings)


def _custom_sources(program: CustomProgram) -> list[Path]:
    return [*program.sources, *sorted(program.folder.rglob("*.cl"))]


def _check_custom(
    target: Target, program: CustomProgram, timeout: float | None
) -> Iterator[Examination]:
    """The program is built for this workstation, and run with the board's limits."""
    from crosskern.pipeline.building import build

    def executable(fallback: str) -> Path:
        native = target.board.arch == workstation_arch()
        return build(target if native else target.workspace.target(fallback), program).executable

    texts = (path.read_text(errors="replace") for path in program.sources)
    checker = sanitizer.NAME if program.apis == ("cuda",) else oclgrind.NAME
    try:
        if checker == sanitizer.NAME:
            yield _sanitize(
                program,
                lambda tool, kind: executables.under_sanitizer(
                    program, executable("x86-nvidia"), tool, kind, timeout
                ),
            )
        elif not any(re.search(r"\b(CL|OpenCL)/\w+\.h", text) for text in texts):
            yield Examination(checker, reason="the program does not use OpenCL")
        elif tool := oclgrind.find():
            limits, built = target.board.gpu("opencl"), executable("local")
            run = partial(executables.under_oclgrind, program, built, tool, limits, timeout)
            yield _side_by_side(program, checker, [run])
        else:
            yield _NO_OCLGRIND
    except BuildFailed as error:
        yield Examination(checker, reason="it does not build for this workstation", error=error)


def _together(static: list[Finding], examinations: list[Examination]) -> Checked:
    """One finding for one mistake on one line: the checker's, if it and a rule both saw it."""
    seen = [_at_launch(found, static) for each in examinations for found in each.findings]
    unique: dict[object, Finding] = {}
    for finding in (*seen, *static):
        detail = finding.summary if finding.code.startswith("argument") else ""
        unique.setdefault((finding.code, finding.evidence[:1], detail), finding)
    findings = sorted(unique.values(), key=lambda finding: finding.severity != "error")
    for each in examinations:
        if each.reason:
            summary = f"{each.checker} was not run: {each.reason}"
            findings.append(Finding("not-run", "note", summary, (), each.fix))
    error = next((each.error for each in examinations if each.error), None)
    return Checked(findings, examinations, error)


def _at_launch(seen: Finding, static: list[Finding]) -> Finding:
    """A checker sees a host pointer inside the kernel, and the mistake is where it was passed."""
    kernel = re.match(r"kernel '\w+'", seen.summary)
    for rule in static:
        if kernel and seen.code == rule.code == "host-pointer" and kernel[0] in rule.summary:
            return replace(rule, evidence=(*rule.evidence, *seen.evidence))
    return seen
