"""The `exec` and `debug` tasks."""

import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from crosskern.errors import BadInput, ProgramFailed
from crosskern.tasks.command import board_task
from crosskern.tasks.flags import pairs
from crosskern.tasks.outcome import Outcome

if TYPE_CHECKING:
    from crosskern.pipeline.executing import Request
    from crosskern.pipeline.target import Target

Args = Annotated[str, "Its arguments as one string, as '--size 3 \"a b\"'."]
Env = Annotated[Sequence[str], "A variable for it, as DEBUG=1. May be repeated."]
Send = Annotated[Sequence[str], "A file, folder or glob for its work folder, as blur.cl."]

_MOST_KEPT = 1 << 20


@board_task(example="invoke exec --file build/demo --args 'in.png out.png' --send in.png")
def exec_(
    target: "Target",
    *,
    file: Annotated[str, "An executable for this board, as build/demo."] = "",
    args: Args = "",
    env: Env = (),
    send: Send = (),
    collect: Annotated[Sequence[str], "Files to bring back, as '*.png'. May be repeated."] = (),
    out: Annotated[str, "The folder for them, as out. Default: build/BOARD/exec/NAME."] = "",
    timeout: Annotated[float, "Stop it after so many seconds, as 30. Default: never."] = 0,
) -> Outcome:
    """Deploy a binary that was built elsewhere, with its private libraries, and run it."""
    if not file:
        raise BadInput("exec needs a binary", "add --file PATH")
    target.connect_early()
    from crosskern.pipeline.executing import follow_file, start_file
    from crosskern.places import shown
    from crosskern.progress import log
    from crosskern.tasks.terminal import lane_name, terminal

    request = _request(file, args, env, send, collect, timeout)
    folder = target.project.build_folder(target.board) / "exec" / request.file.name
    if out:
        folder = Path(out).expanduser() / lane_name.get()
    if collect and any(path.is_file() for path in (folder, *folder.parents)):
        raise BadInput(f"{shown(folder)} cannot be a folder: a file is in the way", "change --out")
    kept = {False: bytearray(), True: bytearray()}

    def show(data: bytes, stderr: bool) -> None:
        kept[stderr] += data[: _MOST_KEPT - len(kept[stderr])]
        terminal.pass_on(data, stderr=stderr)

    started = start_file(target, request)
    libraries = [Path(name).name for name in started.plan.artifact.files]
    if started.deployment.changed and libraries:
        log.info("%s goes with %s", request.file.name, ", ".join(libraries))
    ended = follow_file(
        target,
        request,
        started,
        folder,
        stdout=lambda data: show(data, False),
        stderr=lambda data: show(data, True),
        stdin=0 if sys.stdin and not lane_name.get() else None,
    )
    if ended.collected:
        names = [str(path.relative_to(folder)) for path in ended.collected]
        listed = ", ".join(names) if len(names) <= 5 else f"{len(names):,} files"
        log.info("collected %s in %s", listed, shown(folder))
    fields = {
        "file": file,
        "emulated": target.emulated,
        "status": ended.status,
        "signal": ended.signal or None,
        "stdout": kept[False].decode(errors="replace"),
        "stderr": kept[True].decode(errors="replace"),
        "libraries": libraries,
        "sent_bytes": started.deployment.sent_bytes,
        "collected": ended.collected,
    }
    return Outcome.failed(ended.error, fields) if ended.error else Outcome("", fields)


@board_task(
    example="invoke debug --program blur --command 'break main' --command continue", single=True
)
def debug(
    target: "Target",
    *,
    file: Annotated[str, "An executable to debug in place of a program, as build/demo."] = "",
    command: Annotated[
        Sequence[str], "A gdb command, as 'break main'; gdb ends after the last."
    ] = (),
    args: Args = "",
    env: Env = (),
    send: Send = (),
    input: Annotated[
        Sequence[str], "A kernel program's input, as src=a.png. Default: its first case."
    ] = (),
    set: Annotated[Sequence[str], "A kernel program's param, as gain=2."] = (),
    gdb: Annotated[str, "The gdb to use, as gdb-multiarch. Default: the toolchain's."] = "",
    gdbserver: Annotated[str, "One to send to a board that has none, as sdk/bin/gdbserver."] = "",
) -> Outcome:
    """Run under gdbserver on the board, and open gdb here."""
    from crosskern.pipeline.debugging import Debugger, debug_file, debug_program, job_to_debug
    from crosskern.tasks.terminal import terminal

    request = _request(file, args, env, send)
    server = Path(gdbserver).expanduser() if gdbserver else None
    debugger = Debugger(gdb, server, command, 2 if terminal.json else None)
    if file:
        status, fields = debug_file(target, request, debugger, terminal.pass_on), {"file": file}
    else:
        program, *others = target.programs()
        if others:
            names = ", ".join(each.name for each in (program, *others))
            raise BadInput("debug takes one program", f"add --file PATH, or --program: {names}")
        job = job_to_debug(program, pairs("input", input), pairs("set", set))
        status = debug_program(target, program, request, job, debugger, terminal.pass_on)
        fields = {"program": program.name}
    if status:
        return Outcome.failed(ProgramFailed(f"gdb ended with status {status}"), fields)
    return Outcome("", fields)


def _request(
    file: str,
    args: str,
    env: Sequence[str],
    send: Sequence[str],
    collect: Sequence[str] = (),
    timeout: float = 0,
) -> "Request":
    from crosskern.pipeline.executing import Request, split_arguments

    settings = pairs("env", env)
    for name in settings:
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            raise BadInput(f"'{name}' cannot be a variable's name", "use letters, digits and _")
    words = split_arguments(args)
    return Request(Path(file).expanduser(), words, settings, send, collect, timeout or None)
