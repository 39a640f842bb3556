"""What goes into a program's release, and the manifest that comes back out of one."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

from crosskern.artifact import Artifact
from crosskern.errors import BadInput, ProgramFailed, suggest
from crosskern.pipeline.releasing import Plan
from crosskern.pipeline.target import Target
from crosskern.places import cache_folder, shown, write_if_changed
from crosskern.program.kinds import KernelProgram
from crosskern.program.manifest import Manifest
from crosskern.program.reading import read_manifest
from crosskern.project import Program
from crosskern.remote.release import MANIFEST, MOST_FILES, SENT, SUPERVISOR, Content, Record
from crosskern.remote.store import Store

_MOST_MANIFEST_FILES = 100


def shelf_of(program: Program) -> str:
    return f"programs/{program.name}"


def plan_for(target: Target, program: Program, artifact: Artifact) -> Plan:
    if isinstance(program, KernelProgram):
        files = _manifest_files(program.manifest)
        record = Record(
            program.name, artifact.api, manifest=next(iter(files)), kernels=artifact.kernels
        )
        return Plan(shelf_of(program), artifact, record, files)
    from crosskern.remote.collecting import check_patterns

    settings = program.settings
    check_patterns(settings.collect)
    record = Record(
        program.name, artifact.api, settings.env, args=settings.args, collect=settings.collect
    )
    extras = supervised_files(target, settings.send, program.folder)
    return Plan(shelf_of(program), artifact, record, extras)


def supervised_files(target: Target, send: Iterable[str], base: Path) -> dict[str, Content]:
    from crosskern.pipeline.building import tool

    sent = {f"{SENT}/{name}": path for name, path in files_to_send(send, base).items()}
    return {**sent, SUPERVISOR: tool(target, "supervise")}


def files_to_send(patterns: Iterable[str], base: Path) -> dict[str, Path]:
    """By their names in the work folder: as written, or the last part if outside `base`."""
    files: dict[str, Path] = {}
    for pattern in patterns:
        for match in _matches(pattern, base):
            inside = not match.is_absolute() and ".." not in match.parts
            top = base / match
            start = match.as_posix() if inside else os.path.basename(os.path.abspath(top))
            for below in _files_below(top):
                name, path = f"{start}{below}".removeprefix("./"), Path(f"{top}{below}")
                if files.setdefault(name, path) is not path and not files[name].samefile(path):
                    both = f"{shown(files[name])} and {shown(path)}"
                    raise BadInput(f"{both} would both be '{name}' on the board", "rename one")
                if len(files) > MOST_FILES:
                    raise BadInput(f"'{pattern}' is more than the limit of {MOST_FILES:,} files")
    return files


def _matches(pattern: str, base: Path) -> list[Path]:
    import glob

    for written in map(os.path.expanduser, (pattern, pattern.replace("\\", "/"))):
        if written and (base / written).exists():
            return [Path(written)]
        if found := glob.glob(written, root_dir=base, recursive=True):
            return sorted(map(Path, found))
    near = (path.name for path in (base / pattern).parent.glob("*"))
    raise BadInput(f"there is no file '{pattern}' to send", suggest(Path(pattern).name, near))


def _files_below(top: Path) -> Iterable[str]:
    if not top.is_dir():
        if not top.is_file():
            raise BadInput(f"{shown(top)} cannot be sent: it is not a file or a folder")
        yield ""
    for folder, _, names in os.walk(top, followlinks=True):
        above = folder.removeprefix(str(top))
        yield from (f"{above}/{name}" for name in names if os.path.isfile(f"{folder}/{name}"))


def _manifest_files(manifest: Manifest) -> dict[str, Path]:
    """program.toml first, then its constants' files, laid out as they are in the project."""
    values = (buffer.value for buffer in manifest.constants)
    paths = [manifest.path, *(value for value in values if isinstance(value, Path))]
    top = os.path.commonpath([os.path.abspath(path.parent) for path in paths])
    return {f"{MANIFEST}/{os.path.relpath(path, top)}": path for path in paths}


def deployed_manifest(store: Store, program: KernelProgram) -> Manifest:
    """The manifest that the current release was built from, which may not be today's."""
    shelf = shelf_of(program)
    found = store.current(shelf)
    assert found.record
    files = {path: each for path, each in found.sums.items() if path.startswith(f"{MANIFEST}/")}
    odd = len(files) > _MOST_MANIFEST_FILES or any(".." in path.split("/") for path in files)
    if odd or found.record.manifest not in files:
        raise ProgramFailed(
            f"release {found.name} on {store.transport.address} is not a kernel program",
            "run `invoke deploy`",
        )
    folder = cache_folder("manifests", hashlib.sha256(repr(files).encode()).hexdigest()[:16])
    for path, digest in files.items():
        if not (folder / path).is_file():
            content = store.fetch(f"{store.path(shelf, found.name)}/{path}", digest)
            write_if_changed(folder / path, content)
    return read_manifest(folder / found.record.manifest)
