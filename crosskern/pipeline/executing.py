"""Deploy and run a binary that was built elsewhere."""

import hashlib
import os
import shlex
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from crosskern.artifact import Artifact
from crosskern.build import machines
from crosskern.elf import Elf
from crosskern.errors import BadInput, BuildFailed, CrosskernError, Unreachable, suggest
from crosskern.pipeline.building import builder, library_folders
from crosskern.pipeline.contents import supervised_files
from crosskern.pipeline.custom import Ended, follow, supervise
from crosskern.pipeline.releasing import (
    LIBRARY_PATH,
    Deployment,
    Plan,
    abandon,
    place,
    release_for,
    visit,
)
from crosskern.pipeline.target import Target
from crosskern.places import cache_folder, replacing, shown
from crosskern.remote.collecting import check_patterns
from crosskern.remote.layout import plain
from crosskern.remote.libraries import Closure, Library, find_libraries
from crosskern.remote.release import Content, Record
from crosskern.remote.store import Command, Store
from crosskern.transport import Sink

_CHOOSE_DRIVER = ("OCL_ICD_VENDORS", "OCL_ICD_FILENAMES", "LD_PRELOAD")


class Request(Struct, frozen=True):
    file: Path
    args: Sequence[str] = ()
    env: Mapping[str, str] = {}
    send: Sequence[str] = ()
    collect: Sequence[str] = ()
    timeout: float | None = None


class Started(Struct, frozen=True):
    store: Store
    deployment: Deployment
    plan: Plan
    command: Command
    libraries: list[Path]  # all that were found for it, whether or not they travel


def split_arguments(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise BadInput(
            f"cannot read --args {text}: {str(error).lower()}", "quote words as in a shell"
        ) from None


def start_file(
    target: Target,
    request: Request,
    wrap: Callable[[Store, Deployment], Sequence[str]] | None = None,
    extras: Mapping[str, Content] = {},
) -> Started:
    """Start it under the supervisor. `wrap` gives a debugger's words, and no GPU turn is taken."""
    check_patterns(request.collect)
    if not request.file.is_file():
        near = (path.name for path in request.file.parent.glob("*") if path.is_file())
        raise BadInput(f"there is no file {shown(request.file)}", suggest(request.file.name, near))
    # Two build folders often hold tests of one name.
    place_digest = hashlib.sha256(os.fsencode(request.file.absolute())).hexdigest()[:8]
    shelf = f"exec/{plain(request.file.name)}-{place_digest}"
    visiting = visit(target, [shelf])
    try:
        closure = _closure(target, request.file)
        extras = {**supervised_files(target, request.send, Path.cwd()), **extras}
    except BaseException:
        abandon(visiting)
        raise
    store = visiting.result()
    commands: list[Command] = []

    def start(store: Store, deployment: Deployment) -> Command:
        binary = f"{deployment.folder}/{deployment.record.executable}"
        argv = [*(wrap(store, deployment) if wrap else ()), binary, *request.args]
        commands.append(
            supervise(
                target,
                store,
                deployment,
                argv,
                timeout=request.timeout,
                env={name: value for name, value in request.env.items() if name != LIBRARY_PATH},
                collecting=bool(request.collect),
                locked=not wrap,
            )
        )
        return commands[-1]

    # Its run path, if it has one, names folders of the workstation.
    settings = {LIBRARY_PATH: store.library_path, **target.board.deploy.env, **request.env}
    env = {name: value for name, value in request.env.items() if name in _CHOOSE_DRIVER}
    env[LIBRARY_PATH] = f"$RELEASE/lib:{settings[LIBRARY_PATH]}".rstrip(":")
    own = store.own_libraries(machines.triplet(target.board), closure.system_names)
    plan = _plan(shelf, request.file, closure, own, env, extras)
    try:
        release = release_for(target, store, plan)
    except CrosskernError as error:
        if not own or isinstance(error, Unreachable):
            raise
        # The board's own copies may be too old for it.
        plan = _plan(shelf, request.file, closure, (), env, extras)
        try:
            release = release_for(target, store, plan)
        except CrosskernError:
            raise error from None
    [deployment] = place(target, store, [plan], keep=1, start=start, releases=[release])
    libraries = [library.path for library in closure.libraries.values()]
    return Started(store, deployment, plan, commands[-1], libraries)


def follow_file(
    target: Target,
    request: Request,
    started: Started,
    folder: Path,
    *,
    stdout: Sink,
    stderr: Sink,
    stdin: int | None,
) -> Ended:
    flags = ["--file", shown(request.file)]
    flags += ["--args", shlex.join(request.args)] if request.args else []
    flags += (word for pair in request.env.items() for word in ("--env", "=".join(pair)))
    flags += (word for pattern in request.send for word in ("--send", pattern))
    return follow(
        target,
        started.store,
        started.deployment,
        stdout=stdout,
        stderr=stderr,
        stdin=stdin,
        timeout=request.timeout,
        patterns=request.collect,
        folder=folder,
        debug_flags=flags,
    )


def _closure(target: Target, file: Path) -> Closure:
    # Debian's cross compilers keep their libstdc++ in the last, whichever the profile names.
    folders = [*library_folders(target), Path("/usr", machines.triplet(target.board), "lib")]
    closure = find_libraries(file, builder(target).toolchain().sysroot, folders)
    if closure.elf.kind != "executable":
        raise BadInput(f"{shown(file)} is not an executable", "give the linked program")
    return closure


def _plan(
    shelf: str,
    file: Path,
    closure: Closure,
    own: Sequence[str],
    env: dict[str, str],
    extras: Mapping[str, Content],
) -> Plan:
    shipped: dict[str, Library] = closure.to_ship(own)
    files = {
        f"lib/{os.path.basename(name)}": _by_plain_names(library.path, library.elf, shipped)
        for name, library in shipped.items()
    }
    name = f"_{file.name}" if file.name == "lib" or file.name.startswith(".") else file.name
    artifact = Artifact(name, closure.api, _by_plain_names(file, closure.elf, shipped), files)
    return Plan(shelf, artifact, Record(name, closure.api, env), extras)


def _by_plain_names(path: Path, elf: Elf, shipped: Mapping[str, Library]) -> Path:
    """The file, or a copy of it that no longer asks for libraries by the workstation's paths."""
    from crosskern.build.ninja import installed_program

    pathed = [name for name in elf.needed if "/" in name and name in shipped]
    if not pathed:
        return path
    folder = cache_folder("relinked", hashlib.sha256(os.fsencode(path.absolute())).hexdigest()[:16])
    changes = [word for name in pathed for word in ("--replace-needed", name, Path(name).name)]
    with replacing(folder / path.name) as draft:
        command = [
            installed_program("patchelf"),
            *changes,
            "--output",
            str(draft),
            os.path.abspath(path),
        ]
        done = subprocess.run(command, capture_output=True, errors="replace")
        if done.returncode:
            raise BuildFailed(
                f"{shown(path)} asks for {pathed[0]} by its path, and that cannot be changed",
                "give the library a soname, with -Wl,-soname,NAME",
                detail=done.stderr,
            )
    return folder / path.name
