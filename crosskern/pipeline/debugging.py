"""Run a program under gdbserver, which speaks on its standard streams and opens no port."""

import io
import os
import shlex
import shutil
import signal
import socket
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
from msgspec import Struct

from crosskern.build import machines
from crosskern.errors import BadInput, ProgramFailed
from crosskern.pipeline.building import build, sysroot
from crosskern.pipeline.contents import plan_for, supervised_files
from crosskern.pipeline.custom import supervise
from crosskern.pipeline.deploying import device_options
from crosskern.pipeline.executing import Request, start_file
from crosskern.pipeline.releasing import Deployment, Plan, place, visit
from crosskern.pipeline.target import Target
from crosskern.program.job import Job
from crosskern.program.kinds import KernelProgram
from crosskern.project import Program
from crosskern.remote.release import SENT, Content
from crosskern.remote.store import Command, Store
from crosskern.remote.supervised import Supervised
from crosskern.transport import Sink
from crosskern.transport.helpers import in_background

_SENT_SERVER = ".gdbserver"


class Debugger(Struct, frozen=True):
    """With `commands`, gdb runs them and ends. `output` is a descriptor for what it prints."""

    gdb: str = ""
    server: Path | None = None  # a gdbserver to send, for a board that has none
    commands: Sequence[str] = ()
    output: int | None = None


def debug_file(target: Target, request: Request, debugger: Debugger, on_output: Sink) -> int:
    """Returns gdb's exit status."""
    gdb = _find_gdb(target, debugger.gdb)
    started = start_file(
        target,
        request,
        lambda store, deployment: _server(store, deployment, debugger),
        _server_files(debugger),
    )
    sources = [Path.cwd(), request.file.parent]
    return _attach(target, gdb, started.store, started.plan, sources, debugger, on_output)


def debug_program(
    target: Target,
    program: Program,
    request: Request,
    job: Job | None,
    debugger: Debugger,
    on_output: Sink,
) -> int:
    """Today's build, without making a release. A kernel program runs `job`, as it would by hand."""
    gdb = _find_gdb(target, debugger.gdb)
    target.connect_early()
    plan = plan_for(target, program, build(target, program))
    extras = {**plan.extras, **supervised_files(target, request.send, Path.cwd())}
    arguments = list(request.args or plan.record.args)
    if job and isinstance(program, KernelProgram):
        files, words = _by_hand(job)
        extras, arguments = extras | files, [*words, *request.args]
    plan = msgspec.structs.replace(plan, extras={**extras, **_server_files(debugger)})

    def start(store: Store, deployment: Deployment) -> Command:
        binary = f"{deployment.folder}/{deployment.record.executable}"
        argv = [*_server(store, deployment, debugger), binary, *arguments]
        argv += device_options(target, store) if job else []
        return supervise(
            target, store, deployment, argv, timeout=None, env=request.env, locked=False
        )

    store = visit(target, [plan.shelf]).result()
    place(target, store, [plan], keep=1, draft=True, start=start)
    return _attach(target, gdb, store, plan, program.include_folders, debugger, on_output)


def job_to_debug(
    program: Program, inputs: Mapping[str, str], settings: Mapping[str, str]
) -> Job | None:
    """The first frame of these files, or else of the program's first case."""
    if not isinstance(program, KernelProgram):
        if inputs or settings:
            raise BadInput(f"'{program.name}' takes no --input or --set", "use --args and --send")
        return None
    from crosskern.data.jobs import jobs_from_files, make_job
    from crosskern.validate.reference import Reference

    manifest = program.manifest
    if inputs or not manifest.inputs:
        return next(iter(jobs_from_files(manifest, inputs, settings)))
    job = next(Reference(program).cases()).frames[0]
    return make_job(manifest, {**job.arrays, **job.values, **settings})


def _by_hand(job: Job) -> tuple[dict[str, Content], list[str]]:
    import numpy

    files: dict[str, Content] = {}
    words = [word for name, value in job.values.items() for word in ("--set", f"{name}={value!r}")]
    for name, array in job.arrays.items():
        numpy.save(saved := io.BytesIO(), array)
        files[f"{SENT}/{name}.npy"] = saved.getvalue()
        words += ["--input", f"{name}={name}.npy"]
    return files, words


def _find_gdb(target: Target, named: str) -> str:
    prefix = os.path.expanduser(target.board.toolchain.prefix)
    names = [f"{prefix}gdb"] if prefix else []
    names += ["gdb-multiarch", f"{machines.triplet(target.board)}-gdb"]
    names += ["gdb"] if machines.is_native(target.board) else []
    if found := next(filter(None, map(shutil.which, [named] if named else names)), None):
        return found
    if named:
        raise BadInput(f"there is no program '{named}'", "correct --gdb")
    raise BadInput(
        f"no gdb for {machines.description(target.board)} is installed",
        f"{machines.install_command('gdb-multiarch')}, or name one with --gdb",
    )


def _server_files(debugger: Debugger) -> Mapping[str, Content]:
    return {_SENT_SERVER: debugger.server} if debugger.server else {}


def _server(store: Store, deployment: Deployment, debugger: Debugger) -> list[str]:
    if debugger.server:
        return [f"{deployment.folder}/{_SENT_SERVER}", "-"]
    if not store.ask(("eval", "command -v gdbserver || :")):
        raise ProgramFailed(
            f"{store.transport.address} has no gdbserver",
            "install it there, or send your SDK's with --gdbserver FILE",
        )
    return ["gdbserver", "-"]


def _attach(
    target: Target,
    gdb: str,
    store: Store,
    plan: Plan,
    sources: Sequence[Path],
    debugger: Debugger,
    on_output: Sink,
) -> int:
    """gdb reaches gdbserver through a Unix socket, in a folder that only this user can enter."""
    with (
        Supervised(store.conversation.process) as run,
        TemporaryDirectory(prefix="crosskern-gdb-", dir="/tmp") as folder,
        socket.socket(socket.AF_UNIX) as listener,
    ):
        listener.bind(f"{folder}/socket")
        listener.listen()
        commands = [
            *_settings(target, plan, sources, Path(folder)),
            f"target remote {folder}/socket",
        ]
        argv = [gdb, "-q", *(["-batch"] if debugger.commands else [])]
        argv += (word for line in (*commands, *debugger.commands) for word in ("-ex", line))
        # Ctrl-C is gdb's, to interrupt the program with.
        before = signal.signal(signal.SIGINT, lambda number, frame: None)
        try:
            binary = str((plan.artifact.symbols or plan.artifact.executable).absolute())
            with subprocess.Popen([*argv, binary], stdout=debugger.output) as child:
                try:
                    _carry(child, listener, run, store, on_output)
                except BaseException:
                    child.terminate()
                    raise
        finally:
            signal.signal(signal.SIGINT, before)
    return child.returncode


def _settings(target: Target, plan: Plan, sources: Sequence[Path], scratch: Path) -> list[str]:
    """Without a sysroot gdb reads the board's own libraries, through the same channel."""
    for name, path in plan.artifact.files.items():
        twin = plan.artifact.symbols and plan.artifact.symbols.parent / name
        if name.startswith("lib/"):
            best = twin if twin and twin.is_file() else path
            (scratch / Path(name).name).symlink_to(best.absolute())
    root = "/" if target.at == "local" else sysroot(target) or "target:"
    return [
        f"set sysroot {root}",
        f"set solib-search-path {scratch}",
        "set remotetimeout 120",
        *(["set debug-file-directory"] if root == "target:" else []),  # Each try is a round trip.
        "set breakpoint pending on",
        *(f"directory {shlex.quote(str(path.absolute()))}" for path in sources if path.is_dir()),
    ]


def _carry(
    gdb: "subprocess.Popen[bytes]",
    listener: socket.socket,
    run: Supervised,
    store: Store,
    on_output: Sink,
) -> None:
    def hang_up_after_gdb() -> None:
        gdb.wait()
        with suppress(OSError):
            listener.shutdown(socket.SHUT_RDWR)
            store.conversation.process.close_input()

    def to_gdb(data: bytes) -> None:
        with suppress(OSError):
            link.sendall(data)

    in_background(hang_up_after_gdb)
    try:
        with listener.accept()[0] as link:
            run.follow(to_gdb, on_output, lambda holder: None, stdin=link.fileno())
    except (OSError, ProgramFailed):
        if gdb.returncode is None:
            raise
