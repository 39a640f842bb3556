"""The `probe`, `ldd` and `doctor` tasks."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from crosskern.errors import BadInput
from crosskern.tasks.command import board_task
from crosskern.tasks.findings import exit_code, findings_text
from crosskern.tasks.flags import pairs
from crosskern.tasks.outcome import Outcome

if TYPE_CHECKING:
    from crosskern.doctor.case import Case
    from crosskern.pipeline.target import Target

Binary = Annotated[str, "A program on the board, as /usr/bin/app."]
Pid = Annotated[int, "A running process, with its own variables and user, as 812."]
Env = Annotated[
    Sequence[str], "A variable to set, as LD_LIBRARY_PATH=/vendor/lib. May be repeated."
]
Search = Annotated[bool, "Also search the board's whole disk for libraries."]
Timeout = Annotated[float, "Seconds that a call into a driver may stall, as 60. Default: 15."]


@board_task(example="invoke probe --at root@bench-3", profile="optional")
def probe(
    target: "Target", *, env: Env = (), search: Search = False, timeout: Timeout = 0
) -> Outcome:
    """List the board's GPU platforms, devices and limits, and what changed since last time."""
    from msgspec.structs import asdict

    from crosskern.doctor.inventory import probe_text
    from crosskern.pipeline import probing

    found = probing.probe(target, env=pairs("env", env), seconds=timeout, search=search)
    return Outcome(probe_text(found), {**asdict(found), "emulated": target.emulated})


@board_task(example="invoke ldd --at root@bench-3 --binary /usr/bin/app", profile="optional")
def ldd(
    target: "Target", *, binary: Binary = "", pid: Pid = 0, env: Env = (), search: Search = False
) -> Outcome:
    """Show a program's libraries on the board, and why each was or was not found."""
    from msgspec.structs import asdict

    from crosskern.doctor.tree import tree_text
    from crosskern.pipeline.doctoring import libraries
    from crosskern.pipeline.examining import request_for

    request = request_for(target, binary=binary, pid=pid, env=pairs("env", env), search=search)
    tree, findings = libraries(target, request)
    text = "\n\n".join(filter(None, [tree_text(tree), findings_text(findings)]))
    return Outcome(text, {**asdict(tree), "findings": findings}, exit_code(findings))


@board_task(example="invoke doctor --at root@bench-3 --fix", profile="optional")
def doctor(
    target: "Target",
    *,
    binary: Binary = "",
    pid: Pid = 0,
    env: Env = (),
    fix: Annotated[
        bool, "Mend what can be mended inside crosskern's folder, without root."
    ] = False,
    system: Annotated[
        bool, "With --fix: mend the board for every program. Alone: show how."
    ] = False,
    undo: Annotated[bool, "Take back all fixes."] = False,
    driver: Annotated[str, "The driver to use where several work, as /usr/lib/libmali.so.1."] = "",
    save: Annotated[str, "Write the gathered facts to this file, as case.json."] = "",
    from_: Annotated[str, "Diagnose what --save wrote, with no board, as case.json."] = "",
    search: Search = False,
    timeout: Timeout = 0,
) -> Outcome:
    """Say why the board's GPU stack or a program does not work, and mend it."""
    from crosskern.doctor.case import Case
    from crosskern.doctor.saving import load_facts, save_facts
    from crosskern.pipeline import doctoring
    from crosskern.pipeline.examining import examine, request_for

    asked = {"binary": binary, "pid": pid, "env": env, "driver": driver, "search": search}
    if from_:
        _alone("from", {**asked, "fix": fix, "undo": undo, "save": save})
        return _report(Case(load_facts(Path(from_).expanduser())), [], system, False)
    if undo:
        _alone("undo", {"fix": fix, "save": save})
        done = doctoring.undo(target)
        fields = {"findings": [], "done": done, "emulated": target.emulated}
        return Outcome("\n".join(done) or "nothing to undo", fields)
    request = request_for(
        target,
        binary=binary,
        pid=pid,
        env=pairs("env", env),
        driver=driver,
        seconds=timeout,
        search=search,
    )
    case, done = examine(target, request), []
    if save:
        save_facts(case.facts, _save_path(target, save))
    if fix:
        mend = doctoring.fix_system if system else doctoring.fix_privately
        case, done = mend(target, request, case)
    return _report(case, done or ["nothing was changed"] * fix, system and not fix, target.emulated)


def _alone(flag: str, others: dict[str, object]) -> None:
    for other, value in others.items():
        if value:
            raise BadInput(f"--{flag} cannot be combined with --{other}", "leave one of them out")


def _save_path(target: "Target", given: str) -> Path:
    """Each board of a fleet gets a file of its own."""
    from crosskern.tasks.terminal import lane_name

    path = Path(given).expanduser()
    if path.is_dir():
        raise BadInput(f"--save needs a file, and {given} is a folder", "add a name, as case.json")
    return path.with_stem(f"{path.stem}-{target.board.name}") if lane_name.get() else path


def _report(case: "Case", done: list[str], show_plan: bool, emulated: bool) -> Outcome:
    from crosskern.doctor.diagnosis import diagnose, what_works
    from crosskern.doctor.system_plan import plan_system

    findings, works = diagnose(case), what_works(case)
    plan = list(map(str, plan_system(case))) if show_plan else []
    sound = all(finding.severity == "note" for finding in findings)
    parts = [
        "\n".join(done),
        findings_text(findings),
        "\n  ".join(["--fix --system would:", *(plan or ["change nothing"])]) * show_plan,
        "\n".join([*works, *["no fault found" + " (emulated)" * emulated] * sound]),
    ]
    fields = {
        "findings": findings,
        "done": done,
        "plan": plan,
        "works": works,
        "emulated": emulated,
    }
    return Outcome("\n\n".join(filter(None, parts)), fields, exit_code(findings))
