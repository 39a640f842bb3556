"""The tasks `init`, `new` and `copy`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from crosskern.errors import BadInput
from crosskern.tasks.command import project_task
from crosskern.tasks.outcome import Outcome

if TYPE_CHECKING:
    from crosskern.project import Project

_JOIN = """\
tasks.py is yours and stays as it is. Use the `crosskern` command, or add to tasks.py:
  from invoke import Collection
  from crosskern.tasks import ns as ck
  ns = Collection(YOUR_TASKS, ck=ck)  # then: invoke ck.test"""


@project_task(example="crosskern init")
def init(project: "Project", shared: dict[str, Any]) -> Outcome:
    """Start a project in this folder, with one working program. Overwrites nothing."""
    from crosskern.pipeline import starting
    from crosskern.places import shown
    from crosskern.project import Project

    here = Project(Path.cwd())
    written, kept = starting.init(here)
    lines = [f"kept {shown(path)}" for path in kept]
    tasks = here.root / "tasks.py"
    if tasks in kept and tasks.is_file() and b"crosskern" not in tasks.read_bytes():
        return _wrote(written, *lines, _JOIN, "next: crosskern test --board local")
    return _wrote(written, *lines, "next: invoke test --board local")


@project_task(example="invoke new --name blur --from old/blur.cl")
def new(
    project: "Project",
    shared: dict[str, Any],
    *,
    name: Annotated[str, "The program's name, as blur."] = "",
    from_: Annotated[str, "Draft the manifest from this kernel, as blur.cl or blur.cu."] = "",
) -> Outcome:
    """Add a kernel program: a small working one, or a draft around your kernel."""
    from crosskern.pipeline.starting import new_program

    kernel = Path(from_).expanduser() if from_ else None
    if not (name := name or (kernel.stem if kernel else "")):
        raise BadInput("the program needs a name", "write: invoke new --name blur")
    written = new_program(project, name, kernel)
    first = "settle each TODO, then: " if kernel else ""
    return _wrote(written, f"next: {first}invoke test --board local --program {name}", program=name)


@project_task(example="invoke copy --program equalize --name mine")
def copy(
    project: "Project",
    shared: dict[str, Any],
    *,
    template: Annotated[str, "A bundled template, as main.c.j2."] = "",
    name: Annotated[
        str, "A name for the copy, as mine. Without one it replaces the original."
    ] = "",
) -> Outcome:
    """Copy a bundled --board, --program or --template into the project, to change it."""
    from crosskern.pipeline import starting

    if template:
        return _wrote(starting.copy_template(project, template))
    if shared["program"]:
        return _wrote(starting.copy_program(project, shared["program"], name))
    if shared["board"]:
        return _wrote(starting.copy_board(project, shared["board"], name))
    raise BadInput("there is nothing to copy", "give --board, --program or --template")


def _wrote(paths: list[Path], *lines: str, **fields: str) -> Outcome:
    from crosskern.places import shown

    text = "\n".join([*(f"wrote {shown(path)}" for path in paths), *lines])
    return Outcome(text, {"files": paths, **fields})
