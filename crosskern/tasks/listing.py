"""Tasks that list what a project has."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from crosskern.errors import BadInput
from crosskern.tasks.command import project_task
from crosskern.tasks.outcome import Outcome

if TYPE_CHECKING:
    from crosskern.project import Project


@project_task(example="invoke boards --board rk3288")
def boards(project: "Project", shared: dict[str, Any]) -> Iterator[Outcome]:
    """List the board profiles; with --board, print one with all that it inherits."""
    from crosskern.board.writing import profile_table, profile_text

    names = project.board_names(shared["board"] or "*")
    width = max(map(len, names))
    for name in names:
        try:
            board = project.board(name)
        except BadInput as error:
            yield Outcome.failed(error, {"board": name})
            continue
        line = f"{name:{width}}  {board.arch:7}  {'+'.join(board.apis):11}  {board.description}"
        text = f"# {name}\n{profile_text(board)}" if shared["board"] else line.rstrip()
        yield Outcome(text, {"board": name, "profile": profile_table(board)})


@project_task(example="invoke programs")
def programs(project: "Project", shared: dict[str, Any]) -> Iterator[Outcome]:
    """List the project's programs, then the bundled ones."""
    from crosskern.program.kinds import KernelProgram

    named = [project.program(name) for name in shared["program"].split(",") if name]
    found = named or sorted(project.programs().values(), key=lambda program: program.bundled)
    width = max(len(program.name) for program in found)
    for program in found:
        kind = "kernel" if isinstance(program, KernelProgram) else "custom"
        fields: dict[str, Any] = {"program": program.name, "kind": kind, "bundled": program.bundled}
        try:
            fields |= {"apis": program.apis, "description": program.description}
        except BadInput as error:
            yield Outcome.failed(error, fields)
            continue
        origin = "bundled" if program.bundled else "project"
        columns = f"{program.name:{width}}  {origin}  {kind}  {'+'.join(program.apis):11}"
        yield Outcome(f"{columns}  {program.description}".rstrip(), fields)
