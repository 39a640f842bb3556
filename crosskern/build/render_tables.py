"""A manifest as the rows of the runtime's tables, ready for a template."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from crosskern.board import Api
from crosskern.build.render_text import field_names, literal
from crosskern.errors import BadInput
from crosskern.program.element import Element
from crosskern.program.expression import Call, Expression, show
from crosskern.program.layout import bits, flat_steps, value_types
from crosskern.program.manifest import (
    Argument,
    Buffer,
    BufferArgument,
    IntArgument,
    Manifest,
    ParamArgument,
    Repeat,
    Step,
)
from crosskern.program.signature import Parameter, Signature

MOST_CONSTANT_BYTES = 64 << 20

# The steps' kernels' parameters, in the order of each step's arguments; None where not known.
Parameters = list[list[Parameter | None]]


class ValueRow(Struct, frozen=True):
    name: str
    field: str
    kind: Literal["DIMENSION", "PARAM", "TUNE"]
    element: Element
    preset: str | None
    note: str


class BufferRow(Struct, frozen=True):
    name: str
    field: str  # empty for a buffer that the caller never sees
    role: str
    element: Element
    shape: list[str]
    init: str
    fill: str
    length: str | None
    image: str | None
    may_change: bool
    content: str
    content_shape: tuple[int, ...]
    note: str


class LaunchRow(Struct, frozen=True):
    kernel: str
    args: list[tuple[str, str]]
    global_size: list[str]
    local_size: list[str]
    when: str
    cooperative: bool


class RepeatRow(Struct, frozen=True):
    flag: str
    at_most: str
    body: int
    when: str
    kernel: None = None
    args: None = None


class Constant(Struct, frozen=True):
    shape: tuple[int, ...]
    data: bytes


def match_parameters(manifest: Manifest, api: Api, signatures: dict[str, Signature]) -> Parameters:
    matched: Parameters = []
    for step in manifest.launches(api):
        signature = signatures.get(step.kernel)
        declared = list(signature.parameters or () if signature else ())
        # A CUDA kernel has no parameter for its shared memory.
        passed = [
            len(declared) == len(step.args) or _argument(argument)[0] != "LOCAL"
            for argument in step.args
        ]
        known = sum(passed) == len(declared)
        matched.append([declared.pop(0) if known and each else None for each in passed])
    return matched


def _read_constant(manifest: Manifest, buffer: Buffer) -> Constant:
    from crosskern.data.jobs import make_job

    # Alone in a manifest, with a free name for each axis, it takes the shape of its own value.
    axes = tuple(f"axis {axis}" for axis in range(len(buffer.shape)))
    buffers = {buffer.name: replace(buffer, shape=axes)}
    alone = replace(manifest, buffers=buffers, dimensions=axes, params={})
    array = make_job(alone, {}).arrays[buffer.name]
    if array.nbytes > MOST_CONSTANT_BYTES:
        raise BadInput(
            f"constant '{buffer.name}' is larger than the limit of {MOST_CONSTANT_BYTES >> 20} MiB",
            "make it one of the [inputs]",
            where=buffer.where,
        )
    return Constant(array.shape, array.tobytes())


def tables(manifest: Manifest, api: Api, parameters: Parameters) -> dict[str, object]:
    constants = {each.name: _read_constant(manifest, each) for each in manifest.constants}
    fields = field_names([*manifest.dimensions, *manifest.params, *manifest.buffers])
    launches = list(zip(manifest.launches(api), parameters, strict=True))
    writable = {
        argument.name
        for step, declared in launches
        for argument, parameter in zip(step.args, declared, strict=True)
        if isinstance(argument, BufferArgument)
        and not (parameter and (parameter.read_only or parameter.space == "image"))
    }
    rows = iter([_launch(manifest, api, *launch) for launch in launches])
    steps = [_repeat(s) if isinstance(s, Repeat) else next(rows) for s in flat_steps(manifest, api)]
    return {
        "values": _values(manifest, fields, constants),
        "buffers": [
            _buffer(buffer, fields[name], name in writable, constants.get(name))
            for name, buffer in manifest.buffers.items()
        ],
        "preconditions": list(map(show, manifest.preconditions)),
        "steps": steps,
        "has_repeat": any(isinstance(step, RepeatRow) for step in steps),
    }


def _number(element: Element, value: float) -> str:
    """C for the number's bits."""
    if not element.is_float and 0 <= value < 1 << 31:
        return str(value)
    return f"{bits(element, value):#x} /* {value} */"


def _values(
    manifest: Manifest, fields: dict[str, str], constants: dict[str, Constant]
) -> list[ValueRow]:
    defaults: dict[Expression, float | None] = {n: p.default for n, p in manifest.params.items()}
    for name, constant in constants.items():
        for axis, size in zip(manifest.buffers[name].shape, constant.shape, strict=False):
            defaults.setdefault(axis, size)
    rows = []
    for name, element in value_types(manifest).items():
        if name in manifest.tune:
            rows.append(ValueRow(name, "", "TUNE", element, None, ""))
            continue
        default = defaults.get(name)
        note = "required" if default is None else f"{default} by default"
        note += ", as the bits of a half" if element.name == "f16" else ""
        preset = None if default is None else _number(element, default)
        kind: Literal["DIMENSION", "PARAM"] = "PARAM" if name in manifest.params else "DIMENSION"
        rows.append(ValueRow(name, fields[name], kind, element, preset, note))
    return rows


def _buffer(buffer: Buffer, field: str, writable: bool, constant: Constant | None) -> BufferRow:
    role = {"input": "in", "output": "out", "inout": "in and out"}.get(buffer.role, "in")
    note = f"{role}: {buffer.type}"
    note += f", of which `{buffer.length}` rows are valid" if buffer.length else ""
    note += ", or NULL for the built-in one" if constant else ""
    number = None if isinstance(buffer.init, str) else buffer.init
    return BufferRow(
        name=buffer.name,
        field="" if buffer.role in ("scratch", "state") else field,
        role=buffer.role.upper(),
        element=buffer.element,
        shape=list(map(show, buffer.shape)),
        init="FILL" if number is not None else "ONCE" if buffer.init == "once" else "",
        fill=_number(buffer.element, number) if number is not None else "",
        length=buffer.length,
        image=buffer.image,
        may_change=writable and buffer.role in ("input", "constant"),
        content=literal(constant.data) if constant else "",
        content_shape=constant.shape if constant else (),
        note=note,
    )


def _argument(argument: Argument) -> tuple[str, str]:
    match argument:
        case BufferArgument(name):
            return "BUFFER", name
        case ParamArgument(name):
            return "PARAM", name
        case IntArgument(value):
            return "INT", show(value)
    return "LOCAL", show(Call("*", argument.count, argument.element.size))


def _launch(
    manifest: Manifest, api: Api, step: Step, declared: list[Parameter | None]
) -> LaunchRow:
    args = []
    for (kind, text), parameter in zip(map(_argument, step.args), declared, strict=True):
        if api == "cuda" and kind == "BUFFER" and (buffer := manifest.buffers[text]).image:
            only_read = buffer.role in ("input", "constant")
            kind = "TEXTURE" if (parameter.space == "image" if parameter else only_read) else kind
        args.append((kind, text))
    return LaunchRow(
        kernel=step.kernel,
        args=args,
        global_size=list(map(show, step.global_size)),
        local_size=list(map(show, step.local_size or ())),
        when=_when(step),
        cooperative=step.cooperative,
    )


def _repeat(repeat: Repeat) -> RepeatRow:
    return RepeatRow(repeat.flag, show(repeat.at_most), len(repeat.steps), _when(repeat))


def _when(step: Step | Repeat) -> str:
    return "" if step.when == 1 else show(step.when)
