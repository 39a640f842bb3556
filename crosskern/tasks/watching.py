"""The `watch` task."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from crosskern.errors import CrosskernError
from crosskern.tasks.command import program_task
from crosskern.tasks.flags import pairs
from crosskern.tasks.outcome import Outcome
from crosskern.tasks.running import Inputs, Settings, Timeout, prepare, refuse_inputs

if TYPE_CHECKING:
    from crosskern.pipeline.target import Target
    from crosskern.pipeline.watching import Round
    from crosskern.project import Program


@program_task(
    example="invoke watch --program equalize --input src=photo.png", single=True, before=prepare
)
def watch(
    target: "Target",
    program: "Program",
    *,
    input: Inputs = (),
    set: Settings = (),
    out: Annotated[str, "Also save each run's outputs in this folder, as out."] = "",
    timeout: Timeout = 60,
) -> Iterator[Outcome]:
    """Run and validate a program on every save, until Ctrl-C."""
    from crosskern.pipeline import watching
    from crosskern.tasks.terminal import terminal

    refuse_inputs(program, input, set)
    wishes = watching.Wishes(
        pairs("input", input),
        pairs("set", set),
        Path(out).expanduser().absolute() if out else None,
        timeout,
        lambda data, is_stderr: terminal.pass_on(data, stderr=is_stderr),
    )
    terminal.note(f"watching {program.name}; Ctrl-C ends it")
    for number, done in enumerate(watching.watch(target, program, wishes), 1):
        outcome = _outcome(target, program, done)
        yield outcome._replace(fields={**outcome.fields, "round": number, "seconds": done.seconds})


def _outcome(target: "Target", program: "Program", done: "Round") -> Outcome:
    from crosskern.tasks.verdicts import place, verdict_fields
    from crosskern.tuning.spread import duration

    judged, head = done.ending, f"{time.strftime('%H:%M:%S')} {program.name}"
    if isinstance(judged, CrosskernError):
        return Outcome.failed(judged)._replace(text=f"{head} FAILED: {judged.message}")
    ok, result, fields = judged.verdict.ok, judged.result, verdict_fields(judged)
    device, took = result.device.name if result else None, duration(done.seconds)
    if result:
        fields |= {"device": device, "kernel_seconds": result.timing.kernel}
        took = f"kernels {duration(result.timing.kernel)}, all {took}"
    where = place(target.board.name, device, target.api_for(program), target.emulated)
    story, _, rest = str(judged).partition("\n")
    text = f"{head} is {'right' if ok else 'WRONG'}{where}: {story} [{took}]\n{rest}".rstrip()
    return Outcome(text, fields, int(not ok))
