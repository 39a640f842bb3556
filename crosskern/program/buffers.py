"""Read a manifest's five tables of buffers."""

from pathlib import Path
from typing import Any, Literal

from msgspec.structs import replace

from crosskern.errors import BadInput, suggest
from crosskern.program import expression, schema
from crosskern.program.element import Element
from crosskern.program.manifest import Buffer, Role, Tolerance
from crosskern.program.scope import Scope

FLOAT_TOLERANCE = Tolerance(ulp=4)

_TABLES: dict[Role, tuple[str, type[schema.Input]]] = {
    "input": ("inputs", schema.Input),
    "constant": ("constants", schema.Constant),
    "output": ("outputs", schema.Output),
    "scratch": ("scratch", schema.Scratch),
    "state": ("state", schema.Scratch),
}
_ORDER = ("input", "inout", "output", "constant", "scratch", "state")


def read_buffers(scope: Scope, written: schema.Manifest) -> dict[str, Buffer]:
    buffers: dict[str, Buffer] = {}
    for role, (table, kind) in _TABLES.items():
        for name, entry in getattr(written, table).items():
            with scope.at(table, name) as key:
                keys = {"type": entry} if isinstance(entry, str) else entry
                buffer = _buffer(scope, name, role, scope.document.convert(keys, kind, key))
                if role == "output" and name in written.inputs:
                    buffer = _in_place(buffers[name], buffer)
                else:
                    scope.declare(name, "buffer")
                buffers[name] = buffer
    if not written.outputs:
        raise scope.document.error(("outputs",), "the program has no [outputs]")
    for buffer in buffers.values():
        if buffer.length is not None:
            with scope.at("outputs", buffer.name):
                counter = require_counter(buffers, buffer.length, "length")
                if counter.role != "output" or counter is buffer:
                    raise BadInput(f"'{counter.name}' must be another of the [outputs]")
    return {b.name: b for b in sorted(buffers.values(), key=lambda b: _ORDER.index(b.role))}


def require_counter(buffers: dict[str, Buffer], name: str, key: str) -> Buffer:
    if name not in buffers:
        raise BadInput(f"'{key}' names '{name}', which is no buffer", suggest(name, buffers))
    counter = buffers[name]
    if counter.shape != (1,) or counter.element.name not in ("u32", "i32"):
        raise BadInput(f"'{key}' needs a u32[1] or i32[1], and '{name}' is {counter.type}")
    return counter


def _buffer(scope: Scope, name: str, role: Role, written: schema.Input) -> Buffer:
    element, shape = scope.read_type(written.type)
    for axis in shape:
        if role in ("input", "constant"):
            for unknown in (n for n in expression.names(axis) if n not in scope.kinds):
                scope.declare(unknown, "dimension")
        if role in ("scratch", "state"):
            scope.check(axis)
        else:  # the workstation must know these shapes without the device
            scope.check(axis, ["dimension", "param"])
        if isinstance(axis, int) and axis < 1:
            raise BadInput(f"a dimension of '{name}' is {axis}", "dimensions are at least 1")
    buffer = Buffer(name, role, element, shape, scope.document.where(_TABLES[role][0], name))
    buffer = replace(buffer, image=_image(buffer, written.image))
    match written:
        case schema.Constant(value=value):
            return replace(buffer, value=_value(name, value, scope.document.path.parent))
        case schema.Scratch(init=init):
            return replace(buffer, init=_init(buffer, init))
        case schema.Output():
            return replace(
                buffer,
                init=_init(buffer, written.init),
                tolerance=_tolerance(element, written),
                length=written.length,
                unordered=written.unordered,
            )
    return buffer


def _in_place(given: Buffer, returned: Buffer) -> Buffer:
    if given.type != returned.type:
        raise BadInput(
            f"'{given.name}' is {given.type} as an input and {returned.type} as an output",
            "a name in both tables is one buffer, changed in place",
        )
    if returned.init != "none" or given.image or returned.image:
        raise BadInput(f"'{given.name}' is changed in place, so it takes no 'init' or 'image'")
    return replace(returned, role="inout")


def _init(buffer: Buffer, init: float | str) -> int | float | Literal["none", "once"]:
    if not isinstance(init, str):
        return buffer.element.scalar(init, "init")
    words = {"output": ["none"], "scratch": ["none", "once"]}.get(buffer.role, [])
    if init.lower() not in words:
        choices = " or ".join(["a number", *(f'"{word}"' for word in words)])
        raise BadInput(f"'init' of '{buffer.name}' cannot be '{init}'", f"give {choices}")
    return "none" if init.lower() == "none" else "once"


def _tolerance(element: Element, written: schema.Output) -> Tolerance:
    if (written.atol, written.rtol, written.ulp) == (None, None, None):
        return FLOAT_TOLERANCE if element.is_float else Tolerance()
    if written.ulp is not None and not element.is_float:
        raise BadInput("'ulp' is for floats", "give an integer output 'atol'")
    return Tolerance(written.atol or 0, written.rtol or 0, written.ulp or 0)


def _image(buffer: Buffer, image: bool | str) -> Literal["plain", "normalized"] | None:
    if image is False:
        return None
    if image is not True and image.lower() != "normalized":
        raise BadInput(f"'image' cannot be '{image}'", 'give true or "normalized"')
    if len(buffer.shape) < 2 or buffer.shape[2:] not in ((), (2,), (4,)) or buffer.element.size > 4:
        raise BadInput(
            f"{buffer.type} cannot be an image",
            "an image is [height, width] or [height, width, 2 or 4], of at most 32 bits a channel",
        )
    if image is not True and (buffer.element.is_float or buffer.element.size > 2):
        raise BadInput("only 8 and 16-bit integer images can be normalized")
    return "plain" if image is True else "normalized"


def _value(name: str, value: list[Any] | str | None, folder: Path) -> list[Any] | Path:
    if value is None:
        raise BadInput(f"constant '{name}' has no 'value'", "give a list or a .npy file's name")
    if isinstance(value, list):
        return value
    if not (folder / value).is_file():
        files = (path.name for path in folder.iterdir())
        raise BadInput(f"there is no file '{value}' beside the manifest", suggest(value, files))
    return folder / value
