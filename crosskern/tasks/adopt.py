"""The `adopt` task."""

from typing import TYPE_CHECKING, Annotated

from crosskern.tasks.command import board_task
from crosskern.tasks.outcome import Outcome

if TYPE_CHECKING:
    from crosskern.pipeline.target import Target


@board_task(example="invoke adopt --name bench-3 --at root@192.0.2.7 test", profile="new")
def adopt(
    target: "Target",
    *,
    name: Annotated[str, "The new profile's name, as bench-3."] = "",
    force: Annotated[bool, "Replace a profile of that name, keeping a copy."] = False,
) -> Outcome:
    """Write boards/NAME.toml from a live board, and choose it for the tasks that follow."""
    from crosskern.board.writing import profile_table
    from crosskern.pipeline.adopting import adopt as adopt_board
    from crosskern.places import shown

    adopted = adopt_board(target, name, force=force)
    done = (
        f"wrote {shown(adopted.path)}"
        if adopted.changed
        else f"{shown(adopted.path)} is up to date"
    )
    done += " from the emulated board" if target.emulated and adopted.changed else ""
    done += f"; the earlier one is now {shown(adopted.kept)}" if adopted.kept else ""
    warnings = (f"warning: {warning}" for warning in adopted.warnings)
    fields = {
        "board": adopted.board.name,
        "path": adopted.path,
        "changed": adopted.changed,
        "profile": profile_table(adopted.board),
        "warnings": adopted.warnings,
    }
    return Outcome(
        "\n".join([adopted.text, done, *warnings]), fields, select_board=adopted.board.name
    )
