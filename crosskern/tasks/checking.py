"""The `check` task."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from crosskern.tasks.command import program_task
from crosskern.tasks.findings import exit_code, findings_text
from crosskern.tasks.flags import pairs
from crosskern.tasks.outcome import Outcome

if TYPE_CHECKING:
    from crosskern.pipeline.target import Target
    from crosskern.project import Program
    from crosskern.validate.examination import Examination

MOST_NAMED = 6


@program_task(example="invoke check --board rk3288 --program equalize")
def check(
    target: "Target",
    program: "Program",
    *,
    input: Annotated[Sequence[str], "Use this, as src=small.png, in place of the cases."] = (),
    set: Annotated[Sequence[str], "A tune value, as GROUP=128; with --input, a param too."] = (),
    seed: Annotated[int, "The seed of the cases, as 7. Default: 0."] = 0,
    timeout: Annotated[
        float | None, "Seconds for a program's cases, as 60: more of them run."
    ] = None,
) -> Outcome:
    """Find faults in kernels with no board, under Oclgrind and compute-sanitizer."""
    from crosskern.pipeline import checking

    inputs, settings = pairs("input", input), pairs("set", set)
    checked = checking.check(
        target, program, inputs=inputs, settings=settings, seed=seed, timeout=timeout
    )
    code = exit_code(checked.findings)
    found = [finding for finding in checked.findings if finding.code != "not-run"]
    lines = findings_text(found).splitlines()
    lines += (f"{program.name}: {each.checker}: {_story(each)}" for each in checked.examinations)
    checkers = [
        {
            "name": each.checker,
            "status": _status(each),
            "cases": each.cases,
            "left_out": each.left_out,
            "reason": each.reason,
        }
        for each in checked.examinations
    ]
    fields = {"program": program.name, "findings": checked.findings, "checkers": checkers}
    if checked.error and not code:
        return Outcome("\n".join(lines), fields, checked.error.exit_code, checked.error)
    return Outcome("\n".join(lines), fields, code)


def _status(examination: "Examination") -> str:
    if examination.error or any(found.severity == "error" for found in examination.findings):
        return "failed"
    return "passed" if examination.cases else "not run"


def _story(examination: "Examination") -> str:
    status, left_out = _status(examination), examination.left_out
    if status == "not run":
        return f"not run: {examination.reason}" + (examination.fix and f" ({examination.fix})")
    if status == "failed":
        return "did not finish" if examination.error else "found faults"
    story = f"no errors in {examination.cases} case{'s' * (examination.cases != 1)}"
    if left_out:
        more = f" and {len(left_out) - MOST_NAMED} more" * (len(left_out) > MOST_NAMED)
        story += f"; left out as too large: {', '.join(left_out[:MOST_NAMED])}{more}"
    return story
