"""How `validate` and `test` tell of a verdict."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from crosskern.places import shown
from crosskern.tasks.outcome import Outcome

if TYPE_CHECKING:
    from crosskern.pipeline.judging import Judged
    from crosskern.pipeline.target import Target
    from crosskern.project import Program


def place(board: str, device: str | None, api: str, emulated: bool) -> str:
    return f" on {'the emulated ' if emulated else ''}{board}" + (
        f" ({device}, {api})" if device else ""
    )


def suspects(target: "Target", program: "Program") -> list[str]:
    """What in the manifest may explain a failure."""
    from crosskern.program.agreement import swapped_arguments
    from crosskern.program.kinds import KernelProgram

    if not isinstance(program, KernelProgram):
        return []
    found = swapped_arguments(program, target.api_for(program))
    return [f"  hint: {each.evidence[0]}: {each.summary}: {each.fix}" for each in found]


def verdict_fields(judged: "Judged") -> dict[str, Any]:
    verdict = judged.verdict
    return {
        "summary": verdict.summary,
        "mismatches": verdict.mismatches,
        "opinion": verdict.opinion,
    }


def with_report(
    outcome: Outcome,
    target: "Target",
    program: "Program",
    judged: "Judged",
    folder: Path,
    notes: Sequence[str] = (),
) -> Outcome:
    from crosskern.program.kinds import KernelProgram
    from crosskern.report.page import write_report

    if not (isinstance(program, KernelProgram) and judged.job and judged.result):
        return outcome
    if judged.frames > 1:
        notes = [*notes, f"frame {judged.frame + 1} of {judged.frames}"]
    page = write_report(
        folder,
        program,
        judged.job,
        judged.result,
        judged.verdict,
        board=target.board.name,
        notes=notes,
    )
    return outcome._replace(
        text=f"{outcome.text}\nreport: {shown(page)}", fields={**outcome.fields, "report": page}
    )
