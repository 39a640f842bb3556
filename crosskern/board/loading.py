"""Read a profile and those that it extends."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from crosskern.board.profile import APIS, Arch, Board
from crosskern.config import Document
from crosskern.errors import BadInput

MOST_LAYERS = 16

_MACHINES: dict[str, Arch] = {"x86_64": "x86_64", "aarch64": "aarch64", "armv7l": "arm"}


def workstation_arch() -> Arch:
    machine = os.uname().machine
    if machine not in _MACHINES:
        raise BadInput(f"crosskern cannot build for this workstation's CPU, {machine}")
    return _MACHINES[machine]


def load_board(path: Path, root: Path, find: Callable[[str, Path], Path]) -> Board:
    """The profile in `path`. `find(name, asking)` gives the file that `extends` names."""
    layers = _layers(path, find)
    merged: dict[str, Any] = {}
    for layer in reversed(layers):
        merged = _merge(merged, _checked(layer))
    board = msgspec.convert({**merged, "name": path.stem}, Board)

    sections = tuple(api for api in APIS if api in merged)
    for api in board.apis:
        if api not in sections:
            raise layers[0].error(("apis",), f"'apis' names {api}, but there is no [{api}] section")
    if not sections:
        raise layers[0].error(
            (), "the profile names no GPU API", 'add extends = "rk3288", [opencl] or [cuda]'
        )
    own = [api for api in sections if api in layers[0].table and "apis" not in layers[0].table]
    paths = {
        key: str(root / os.path.expanduser(value))
        for key in ("sysroot", "sdk")
        if (value := getattr(board.toolchain, key))
    }
    return replace(
        board,
        apis=tuple(dict.fromkeys((*(board.apis or sections), *own))),
        cpu=replace(board.cpu, arch=board.cpu.arch or workstation_arch()),
        toolchain=replace(board.toolchain, **paths),
    )


def _layers(path: Path, find: Callable[[str, Path], Path]) -> list[Document]:
    layers = [Document(path)]
    while parent := layers[-1].convert(layers[-1].table.get("extends", ""), str, ("extends",)):
        asking = layers[-1]
        try:
            path = find(parent, asking.path)
        except BadInput as error:
            raise asking.error(("extends",), error.message, error.hint) from None
        chain = " -> ".join([*(layer.path.stem for layer in layers), path.stem])
        if any(layer.path == path for layer in layers):
            raise asking.error(("extends",), f"profiles extend each other in a circle: {chain}")
        if len(layers) == MOST_LAYERS:
            raise asking.error(("extends",), f"more than {MOST_LAYERS} profiles extend each other")
        layers.append(Document(path))
    return layers


def _checked(layer: Document) -> dict[str, Any]:
    """The keys that this file sets, each validated and spelt the standard way."""
    complete = msgspec.to_builtins(layer.convert(layer.table, Board))
    return {
        key: {name: complete[key][name] for name in value}
        if isinstance(value, dict)
        else complete[key]
        for key, value in layer.table.items()
    }


def _merge(base: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    return base | {
        key: _merge(base.get(key, {}), value) if isinstance(value, dict) else value
        for key, value in over.items()
    }
