"""The `shell` task."""

from typing import TYPE_CHECKING, Annotated

from crosskern.errors import BadInput
from crosskern.tasks.command import board_task
from crosskern.tasks.outcome import Outcome

if TYPE_CHECKING:
    from crosskern.pipeline.target import Target

COLLECTED_SECONDS = 3600


@board_task(example="invoke shell --at root@bench-3 --command 'uname -a'", profile="optional")
def shell(
    target: "Target",
    *,
    command: Annotated[str, "Run this, as 'uname -a', and pass on its output and status."] = "",
) -> Outcome:
    """Open a shell on the board, or run one command there."""
    from crosskern.tasks.terminal import lane_name, terminal

    if not terminal.json and not lane_name.get():
        return Outcome(exit_code=target.transport.interact(command or None))
    if not command:
        raise BadInput("an interactive shell needs one board and no --json", "add --command")
    done = target.transport.run(command, timeout=COLLECTED_SECONDS)
    stdout, stderr = (data.decode(errors="replace") for data in (done.stdout, done.stderr))
    ending = f"exit status {done.status}" if done.status else ""
    fields = {"status": done.status, "stdout": stdout, "stderr": stderr}
    return Outcome((stdout + stderr + ending).removesuffix("\n"), fields, done.status)
