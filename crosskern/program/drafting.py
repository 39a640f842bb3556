"""Guess a manifest from kernels' signatures, and say what is a guess."""

import re
from math import prod

from msgspec import Struct

from crosskern.errors import BadInput
from crosskern.program.element import ELEMENTS, Element
from crosskern.program.manifest import DEVICE_VALUES, ITERATION
from crosskern.program.scope import is_reserved
from crosskern.program.signature import (
    Parameter,
    Signature,
    code_only,
    definitions,
    kernel_signatures,
)

_WIDTH = re.compile(r"(\w+_)?(w|width|cols|columns|nx|ncols)", re.IGNORECASE)
_HEIGHT = re.compile(r"(\w+_)?(h|height|rows|ny|nrows)", re.IGNORECASE)
_COUNT = re.compile(r"n|len|length|size|count|total|(n|num)_\w+|num\w*|\w+_count", re.IGNORECASE)
_INDEX = re.compile(
    r"\b(\w+)\s*=[^;,=]{0,80}?(?:get_global_id\s*\(\s*([01])|blockIdx\s*\.\s*([xy]))"
)
_TILE = re.compile(
    r"\b(?:__local|local|__shared__)\s[\w ]{1,60}\[\s*(\w+)\s*\](?:\s*\[\s*(\w+)\s*\])?\s*;"
)
_MOST_WORK_ITEMS = 1024
_SAMPLE_SIZES = {1: (1024,), 2: (64, 64)}


class Entry(Struct, frozen=True):
    name: str
    value: str
    doubt: str = ""


class DraftStep(Struct, frozen=True):
    kernel: str
    args: list[str]
    grid: list[str]
    group: list[str | int]
    doubt: str


class Draft(Struct, frozen=True):
    tables: dict[str, list[Entry]]
    steps: list[DraftStep]
    case: dict[str, str]  # Python for each input and param
    outputs: list[str]


def draft_manifest(text: str) -> Draft:
    if not (signatures := kernel_signatures(text).values()):
        raise BadInput("there is no __kernel or __global__ function in it")
    code = code_only(text)
    kernels = {signature.name: _parameters(signature) for signature in signatures}
    everything = [parameter for parameters in kernels.values() for parameter in parameters]
    first = {_name(parameter): parameter for parameter in reversed(everything)}
    shape = _shape(everything, code)
    tables: dict[str, list[Entry]] = {"inputs": [], "outputs": [], "params": []}
    case: dict[str, str] = {}
    for name in dict.fromkeys(map(_name, everything)):
        parameter = first[name]
        element = parameter.element or ELEMENTS["u8" if parameter.space == "image" else "f32"]
        unknown = [] if parameter.element else [f"the type, which is {parameter.type or 'unknown'}"]
        if parameter.space == "value" and name not in shape:
            doubt = " and ".join([*unknown, "its default"])
            tables["params"].append(
                Entry(name, f'{{ type = "{element.name}", default = 1 }}', doubt)
            )
        elif parameter.space not in ("value", "local"):
            written = any(_name(each) == name and not each.read_only for each in everything)
            axes, sizes = _axes(parameter, shape)
            kind = f'"{element.name}[{", ".join(axes)}]"'
            kind = f"{{ type = {kind}, image = true }}" if parameter.space == "image" else kind
            # With nothing const, which buffers are read cannot be told: all may be.
            is_input = parameter.read_only or not any(p.read_only for p in _buffers(everything))
            doubt = " and ".join([*unknown, "the shape"])
            if is_input:
                also = "; remove it here if it is only written" * (not parameter.read_only)
                tables["inputs"].append(Entry(name, kind, doubt + also))
                case[name] = _sample(element, sizes)
            if written:
                also = "; list it in [inputs] too if it is read" * (not is_input)
                tables["outputs"].append(Entry(name, kind, doubt + also))
    if not tables["outputs"]:
        raise BadInput("no kernel has a buffer that it can write", "an output cannot be const")
    group, tables["tune"] = _group(text, len(shape), len(kernels))
    dynamic_shared = bool(re.search(r"extern\s+__shared__", code))
    steps = [_step(name, listed, shape, group, dynamic_shared) for name, listed in kernels.items()]
    return Draft(tables, steps, case, [entry.name for entry in tables["outputs"]])


def _parameters(signature: Signature) -> tuple[Parameter, ...]:
    if signature.parameters is None:
        raise BadInput(
            f"the parameters of '{signature.name}' come from macros or templates",
            "write them out, or write program.toml by hand",
        )
    for parameter in signature.parameters:
        if parameter.space == "value" and (parameter.lanes > 1 or parameter.type == "sampler_t"):
            raise BadInput(
                f"'{signature.name}' takes '{parameter.name}' as {parameter.type}",
                "a step passes buffers and single numbers: build this value inside the kernel",
            )
    return signature.parameters


def _buffers(parameters: list[Parameter]) -> list[Parameter]:
    return [parameter for parameter in parameters if parameter.space not in ("value", "local")]


def _name(parameter: Parameter) -> str:
    name = parameter.name.lstrip("_")
    taken = is_reserved(name) or name in (*DEVICE_VALUES, ITERATION, "GROUP")
    return f"{name}_" if taken else name


def _shape(parameters: list[Parameter], code: str) -> list[str]:
    """The int parameters that are sizes, by their names or their use, outermost first."""
    ints = [
        _name(parameter)
        for parameter in parameters
        if parameter.space == "value" and parameter.element in (ELEMENTS["i32"], ELEMENTS["u32"])
    ]
    height, width, count = (next(filter(p.fullmatch, ints), "") for p in (_HEIGHT, _WIDTH, _COUNT))
    taken = set(map(_name, parameters))

    def free(name: str) -> str:
        return free(f"{name}_") if name in taken else name

    if width or any(parameter.space == "image" for parameter in parameters):
        return [height or free("height"), width or free("width")]
    columns, rows = _bounds(code, ints)
    if rows and columns:
        return [rows, columns]
    return [columns or count or free("n")]


def _bounds(code: str, ints: list[str]) -> list[str]:
    """For each of two axes, the parameter with which the kernel compares its index."""
    bounds = ["", ""]
    for index, number, letter in _INDEX.findall(code):
        axis = int(number) if number else "xy".index(letter)
        checks = re.findall(rf"\b{index}\s*(?:<|>=)\s*(\w+)\s*[)&|;?]", code)
        bounds[axis] = bounds[axis] or next((name for name in checks if name in ints), "")
    return bounds


def _group(text: str, axes: int, kernels: int) -> tuple[list[str | int], list[Entry]]:
    """The work-group and the tune values. A lone kernel's local tile gives the group its shape."""
    macros = {each.name: each for each in definitions(text)}
    tile = _TILE.search(code_only(text))
    sides = [side for side in reversed(tile.groups()) if side] if tile and kernels == 1 else []
    sizes = [macros[side].value if side in macros else side for side in sides]
    known = len(sides) == axes and all(re.fullmatch(r"[1-9][0-9]{0,3}", size) for size in sizes)
    if known and prod(map(int, sizes)) <= _MOST_WORK_ITEMS:
        tunable = {
            side: Entry(side, f"[{size}]", "other values to try")
            for side, size in zip(sides, sizes, strict=True)
            if side in macros and macros[side].conditions[-1:] == (f"ifndef {side}",)
        }
        group = [s if s in tunable else int(n) for s, n in zip(sides, sizes, strict=True)]
        return group, list(tunable.values())
    name = "GROUP"
    while name in macros:
        name += "_"
    return [name, *[1] * (axes - 1)], [Entry(name, "[64, 32, 128]")]


def _axes(parameter: Parameter, shape: list[str]) -> tuple[list[str], tuple[int, ...]]:
    lanes = 4 if parameter.lanes == 3 else parameter.lanes  # a 3-vector is stored as four
    inner = (lanes,) if lanes > 1 else ()
    return [*shape, *map(str, inner)], (*_SAMPLE_SIZES[len(shape)], *inner)


def _sample(element: Element, sizes: tuple[int, ...]) -> str:
    values = f"rng.random({sizes})" if element.is_float else f"rng.integers(0, 64, {sizes})"
    return f'{values}.astype("{element.dtype[1:]}")'


def _step(
    kernel: str,
    parameters: tuple[Parameter, ...],
    shape: list[str],
    group: list[str | int],
    dynamic_shared: bool,
) -> DraftStep:
    items = " * ".join(str(side) for side in group if side != 1) or "1"
    args = [
        f'{{ local = "{(p.element or ELEMENTS["f32"]).name}[{items}, {p.lanes}]" }}'.replace(
            ", 1]", "]"
        )
        if p.space == "local"
        else f'"{_name(p)}"'
        for p in parameters
    ]
    args += [f'{{ local = "f32[{items}]" }}'] * dynamic_shared
    doubt = "the size of local memory" if any(arg.startswith("{") for arg in args) else ""
    return DraftStep(kernel, args, shape[::-1], group, doubt)
