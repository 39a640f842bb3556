"""The `render`, `build` and `toolchain` tasks."""

from typing import TYPE_CHECKING, Any

from crosskern.tasks.command import board_task, program_task
from crosskern.tasks.outcome import Outcome, Record

if TYPE_CHECKING:
    from crosskern.pipeline.target import Target
    from crosskern.project import Program


@program_task(example="invoke render --board rk3288 --program equalize")
def render(target: "Target", program: "Program") -> Outcome:
    """Write a program's sources into build/BOARD/, and compile nothing."""
    from crosskern.pipeline import building
    from crosskern.places import shown

    files = building.render(target, program)
    written = "\n".join(f"  {shown(path)}" for path in files)
    text = f"{program.name}: rendered\n{written}" if files else f"{program.name}: has no templates"
    return Outcome(text, {"files": files})


def _build_together(target: "Target", programs: "list[Program]", flags: dict[str, Any]) -> None:
    from crosskern.pipeline import building

    building.build_all(target, programs)


def _show_how_to_deploy(records: list[Record], flags: dict[str, Any]) -> None:
    from crosskern.pipeline.target import ADDRESS_HINT
    from crosskern.tasks.terminal import terminal

    if any(record.outcome.exit_code for record in records):
        return
    lost = dict.fromkeys(
        r.board for r in records if r.task == "build" and not r.outcome.fields["at"]
    )
    if lost:
        boards = ", ".join(map(str, lost))
        terminal.note(f"no address is known for {boards}. To deploy and run, {ADDRESS_HINT}:")
        terminal.note("  invoke deploy run --at user@address")


@program_task(
    example="invoke build --board rk3288", before=_build_together, after=_show_how_to_deploy
)
def build(target: "Target", program: "Program") -> Outcome:
    """Compile and link programs for a board, and audit them against its profile."""
    from crosskern.pipeline import building
    from crosskern.places import shown

    built = building.build(target, program)
    state = "built" if built.rebuilt else "up to date"
    fields = {
        "executable": built.executable,
        "libraries": [*built.libraries, *built.files.values()],
        "rebuilt": built.rebuilt,
        "at": target.at or None,
    }
    return Outcome(f"{program.name}: {state}, {shown(built.executable)}", fields)


@board_task(example="invoke toolchain --board rk3288")
def toolchain(target: "Target") -> Outcome:
    """Write the files with which CMake, Meson and make build for a board."""
    from shlex import quote

    from crosskern.build.cross_files import write_cross_files
    from crosskern.pipeline import building
    from crosskern.places import shown

    files = write_cross_files(building.builder(target))
    meson, env = quote(shown(files.meson)), quote(shown(files.env))
    lines = [
        f"CMake:  cmake -B out --toolchain {quote(str(files.cmake))}",
        f"Meson:  meson setup out --cross-file {meson}",
        f"make:   . {env} && make",
    ]
    return Outcome("\n".join(lines), files._asdict())
