"""The tasks `run` and `validate`."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from crosskern.errors import BadInput
from crosskern.tasks.command import program_task
from crosskern.tasks.flags import pairs
from crosskern.tasks.outcome import Outcome

if TYPE_CHECKING:
    from crosskern.data.results import Run
    from crosskern.pipeline.target import Target
    from crosskern.project import Program

Inputs = Annotated[Sequence[str], "An input's file, as src=photo.png; a glob runs a sequence."]
Settings = Annotated[Sequence[str], "A param, dimension or tune value, as gain=1.5."]
Timeout = Annotated[float, "Seconds that a job may take, as 300. Default 60."]


def prepare(target: "Target", programs: list["Program"], flags: dict[str, Any]) -> None:
    """Connect while the programs build, side by side."""
    if len(programs) > 1 and (flags.get("input") or flags.get("set")):
        names = ", ".join(program.name for program in programs)
        raise BadInput(
            "--input and --set are for one program", f"add --program with one of: {names}"
        )
    target.connect_early()
    if len(programs) > 1 and not flags.get("deployed"):
        from crosskern.pipeline.building import build_all

        build_all(target, programs)


def refuse_inputs(program: "Program", *given: Sequence[str]) -> None:
    from crosskern.program.kinds import KernelProgram

    if any(given) and not isinstance(program, KernelProgram):
        raise BadInput(
            f"'{program.name}' is a custom program, which takes no --input or --set",
            "give `args` and `send` in its program.toml",
        )


def _announce(target: "Target", programs: list["Program"]) -> None:
    from crosskern.pipeline import ledger

    ledger.announce(target, [program.name for program in programs])


def _prepare_run(target: "Target", programs: list["Program"], flags: dict[str, Any]) -> None:
    from crosskern.tasks.terminal import lane_name

    _announce(target, programs)
    prepare(target, programs, flags)
    # Several results in one --out each get a folder.
    target.drop("out")
    target.keep("out", lambda: (lane_name.get(), len(programs) > 1))


@program_task(
    example="invoke run --program equalize --input src=photo.png",
    before=_prepare_run,
    abandoned=_announce,
)
def run(
    target: "Target",
    program: "Program",
    *,
    input: Inputs = (),
    set: Settings = (),
    out: Annotated[str, "The folder for outputs, as out. Default: results/BOARD/PROGRAM."] = "",
    timeout: Timeout = 60,
    deployed: Annotated[bool, "Run what is on the board, without building or deploying."] = False,
) -> Outcome:
    """Run a program on the board and collect its outputs."""
    from crosskern.pipeline import collecting
    from crosskern.places import shown
    from crosskern.program.kinds import KernelProgram
    from crosskern.tasks.terminal import terminal

    board_folder, several = target.keep("out", lambda: ("", False))
    folder = collecting.default_folder(target, program)
    if out:
        folder = Path(out, board_folder, program.name if several else "").expanduser().absolute()
    if isinstance(program, KernelProgram):
        inputs, settings = pairs("input", input), pairs("set", set)
        done = collecting.run_kernel_program(
            target,
            program,
            folder,
            inputs=inputs,
            settings=settings,
            timeout=timeout,
            deployed=deployed,
        )
    else:
        refuse_inputs(program, input, set)
        done = collecting.run_custom_program(
            target,
            program,
            folder,
            timeout=timeout,
            deployed=deployed,
            on_output=lambda data, is_stderr: terminal.pass_on(data, stderr=is_stderr),
        )
    fields = {**_fields(done.run), "out": folder, "digest": done.digest}
    lines = [f"{program.name} ran{_on(done.run)}{_took(done.run)}"]
    if frames := done.run.frames:
        fields |= {"outputs": frames[-1].outputs, "frames": len(frames)}
        lines += (
            f"  {name}: {kind}{_few_values(folder / frames[-1].folder / f'{name}.npy', kind)}"
            for name, kind in frames[-1].outputs.items()
        )
    return Outcome("\n".join([*lines, f"  saved in {shown(folder)}"]), fields)


def _few_values(file: Path, kind: str) -> str:
    import numpy as np

    return f" = {np.load(file)}" if re.search(r"\[[1-8]\]", kind) else ""


def _last_programs(target: "Target") -> list["Program"]:
    from crosskern.pipeline import ledger

    names = [] if target.wanted_programs else ledger.announced(target)
    return [target.program(name) for name in names] or target.programs()


@program_task(example="invoke run validate", programs=_last_programs)
def validate(
    target: "Target",
    program: "Program",
    *,
    report: Annotated[bool, "Write report.html for a right result too."] = False,
) -> Outcome:
    """Compare the last collected run with the reference. Never runs the program."""
    from crosskern.pipeline.judging import judge_run, last_run
    from crosskern.tasks.verdicts import verdict_fields, with_report

    run, folder = last_run(target, program)
    judged = judge_run(target, program, run, folder)
    ok = judged.verdict.ok
    text = f"{program.name} is {'right' if ok else 'WRONG'}{_on(run)}: {judged}"
    outcome = Outcome(text, _fields(run) | verdict_fields(judged), int(not ok))
    return with_report(outcome, target, program, judged, folder) if report or not ok else outcome


def _fields(run: "Run") -> dict[str, Any]:
    driver = run.hardware.driver if run.hardware else None
    return {"api": run.api, "device": run.device, "driver": driver, "emulated": run.emulated}


def _on(run: "Run") -> str:
    from crosskern.tasks.verdicts import place

    return place(run.board, run.device, run.api, run.emulated)


def _took(run: "Run") -> str:
    if len(run.frames) > 1:
        return f": {len(run.frames)} frames"
    return "".join(f": kernels took {frame.timing.kernel * 1e3:.3f} ms" for frame in run.frames)
