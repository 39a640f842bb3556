"""The `emulator` task."""

import shlex
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

from crosskern.errors import BadInput
from crosskern.tasks.command import project_task
from crosskern.tasks.outcome import Outcome

if TYPE_CHECKING:
    from crosskern.emulator import State
    from crosskern.project import Project


@project_task(example="invoke emulator --stop")
def emulator(
    project: "Project",
    shared: dict[str, Any],
    *,
    start: Annotated[bool, "Start it now: the 32-bit one, or the one for --board."] = False,
    stop: Annotated[bool, "End it and discard its changes: both, or the one for --board."] = False,
) -> Iterator[Outcome]:
    """Show the state of the emulated boards, which --at emulator starts on demand."""
    from crosskern.emulator import MACHINES, Emulator

    if start and stop:
        raise BadInput(
            "--start and --stop contradict", "to reset: emulator --stop emulator --start"
        )
    names = project.board_names(shared["board"]) if shared["board"] else []
    chosen = dict.fromkeys(project.board(name).arch for name in names)
    for arch in chosen or (["arm"] if start else MACHINES):
        board = Emulator(arch)
        if start:
            board.start()
        stopped = stop and board.stop()
        state = board.state()
        fields = {
            "arch": arch,
            "name": state.name,
            "emulated": True,
            "running": state.running,
            "has_changes": state.has_disk,
            "pid": state.pid,
            "at": state.endpoint and state.endpoint.at,
            "ssh_config": state.endpoint and state.endpoint.ssh_config,
        }
        said = "stopped, and its changes are discarded" if stopped else _in_words(state)
        label = "" if state.name == "default" else f" '{state.name}'"
        yield Outcome(f"emulated {board.machine.debian_arch} board{label}: {said}", fields)


def _in_words(state: "State") -> str:
    if state.endpoint:
        login = ("ssh", "-F", str(state.endpoint.ssh_config), f"ssh://{state.endpoint.at}")
        return f"running at {state.endpoint.at} (pid {state.pid})\n  {shlex.join(login)}"
    return "not running; it starts again with its changes" if state.has_disk else "not running"
