"""Run a test as `exec` would, and leave a ticket for the next time."""

import argparse
import os
import shlex
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from msgspec.structs import replace

from crosskern.errors import CrosskernError, ProgramFailed
from crosskern.pipeline.custom import with_findings
from crosskern.pipeline.deploying import holder
from crosskern.pipeline.executing import Request, Started, start_file
from crosskern.pipeline.target import Target
from crosskern.pipeline.workspace import Workspace
from crosskern.places import cache_folder, write_if_changed
from crosskern.project import Project
from crosskern.remote import layout
from crosskern.runner import ticket
from crosskern.runner.link import take_turn
from crosskern.runner.streams import report, see_through


def run(options: list[str], arguments: list[str]) -> int:
    parser = argparse.ArgumentParser("python -m crosskern.runner", description="Run a test there.")
    parser.add_argument("--project", type=Path, default=Path(), help="the project's folder")
    parser.add_argument("--board", required=True, help="a profile")
    parser.add_argument("--at", default="", help="its address; $CROSSKERN_AT wins")
    parser.add_argument("binary", type=Path, help="after --, and followed by its arguments")
    given = parser.parse_args(options)
    try:
        with ExitStack() as turn, closing(Workspace(Project(given.project))) as workspace:
            target = _target(workspace, given.board, os.environ.get("CROSSKERN_AT") or given.at)
            turn.callback(os.close, take_turn(_turn_file(target)))
            if target.transport.overlaps_safely():
                turn.close()
            send = shlex.split(os.environ.get("CROSSKERN_TEST_SEND", ""))
            binary = ticket.stamp(str(given.binary))
            started = start_file(target, Request(given.binary, arguments, ticket.forwarded(), send))
            name = started.deployment.record.executable
            about = (target.board.name, target.at, holder(target, name))
            # A glob may match other files next time, and a binary may be relinked meanwhile.
            if not send and binary == ticket.stamp(str(given.binary)):
                with suppress(OSError):
                    _issue(target, started, options, len(arguments), about)
            argv = [str(given.binary), *arguments]
            status = see_through(started.store.conversation.process, argv, *about)
            if status is None:
                error = ProgramFailed(f"{name} cannot start on {target.at}")
                raise with_findings(target, started.deployment, error)
            return status
    except CrosskernError as error:
        return report(error)


def _target(workspace: Workspace, board: str, at: str) -> Target:
    """Always through the system's ssh, whose connection outlasts each test."""
    chosen = workspace.target(board, at=at)
    profile = replace(chosen.board, deploy=replace(chosen.board.deploy, transport="openssh"))
    return Target(workspace, profile, chosen.at, "", "", "")


def _turn_file(target: Target) -> str:
    return str(cache_folder("turns") / layout.plain(target.address))


def _issue(
    target: Target, started: Started, options: list[str], count: int, about: tuple[str, str, str]
) -> None:
    if not (way := target.transport.launcher_command()):
        return
    launcher, socket = way
    project, artifact, argv = target.project, started.plan.artifact, started.command.argv
    files: list[str | Path] = [
        options[-1],
        project.root / "boards",
        project.private_folder / "memory.json",
        target.endpoint()[1] or Path.home() / ".ssh/config",
        *([socket] if socket else []),
        *started.libraries,
        *artifact.files.values(),
        *(each for each in started.plan.extras.values() if isinstance(each, Path)),
        *project.board_files.values(),
        *Path(layout.__file__).parent.glob("*.*"),
    ]
    stamps = {os.path.abspath(path): ticket.stamp(str(path)) for path in files}
    script, answer = started.store.replay(replace(started.command, argv=argv[: len(argv) - count]))
    turn = "" if target.transport.overlaps_safely() else _turn_file(target)
    content = ticket.encode(options, stamps, launcher, turn, script, answer, about)
    write_if_changed(Path(ticket.path_for(options)), content)
