"""What a binary needs to start on one board, asked of the doctor once and then remembered."""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from crosskern.artifact import Artifact
from crosskern.doctor.preparation import Preparation
from crosskern.elf import NotElf, read_elf_file
from crosskern.pipeline.target import Target
from crosskern.places import cache_folder, write_if_changed

_VERSION = 1


def prepared(
    target: Target, artifact: Artifact, env: Mapping[str, str], fingerprint: str
) -> Preparation:
    """An edit that changes neither the binary's needs nor the board's libraries costs nothing."""
    binaries = {"": artifact.executable, **artifact.files}
    needs = {name: _needs(path) for name, path in binaries.items()}
    key = (_VERSION, ascii(fingerprint), artifact.api, target.board, target.device, env, needs)
    path = _folder(target) / hashlib.sha256(msgspec.json.encode(key)).hexdigest()
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode(path.read_bytes(), type=Preparation)
    found = _ask_doctor(target, artifact, env)
    # A note that comes with nothing to do says that the board could not be examined.
    if found.links or found.env or not found.notes:
        write_if_changed(path, msgspec.json.encode(found))
    return found


def _ask_doctor(target: Target, artifact: Artifact, env: Mapping[str, str]) -> Preparation:
    """It imagines the release in a folder of its own, and reads the variables from the profile."""
    from crosskern.doctor.linking import IMAGINED
    from crosskern.pipeline.doctoring import prepare

    deploy = target.board.deploy
    given = {**deploy.env, **env}
    settings = {name: value.replace("$RELEASE", IMAGINED) for name, value in given.items()}
    board = replace(target.board, deploy=replace(deploy, env=settings))
    found = prepare(
        Target(target.workspace, board, target.at, target.api, target.device, ""), artifact
    )
    settings = {name: value.replace(IMAGINED, "$RELEASE") for name, value in found.env.items()}
    return replace(found, env=settings)


def forget_prepared(target: Target) -> None:
    for path in _folder(target).glob("[!.]*"):
        path.unlink(missing_ok=True)


def _folder(target: Target) -> Path:
    board = repr((target.project.root, target.board.name, target.at)).encode()
    return cache_folder("prepared", hashlib.sha256(board).hexdigest()[:16])


def _needs(path: Path) -> object:
    try:
        elf = read_elf_file(path, symbols=True)
    except NotElf:
        return None
    imports = sorted((symbol.name, symbol.version, symbol.weak) for symbol in elf.imports)
    return replace(elf, loaded_size=0, symbols=None), imports
