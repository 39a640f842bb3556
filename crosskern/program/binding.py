"""Give dimensions and params their values, from the inputs' shapes and the user's settings."""

from collections.abc import Mapping

from crosskern.errors import BadInput, suggest
from crosskern.program.element import INT
from crosskern.program.expression import evaluate, names, show
from crosskern.program.job import Values
from crosskern.program.manifest import Buffer, Manifest


def read_settings(manifest: Manifest, settings: Mapping[str, object]) -> Values:
    """Every param, and the dimensions that `settings` names."""
    values: Values = {}
    for name, given in settings.items():
        if name in manifest.params:
            values[name] = manifest.params[name].element.scalar(given, name)
        elif name in manifest.dimensions:
            values[name] = _dimension(name, given)
        else:
            known = [*manifest.params, *manifest.dimensions, *manifest.tune]
            raise BadInput(f"there is no param or dimension '{name}'", suggest(name, known))
    for name, param in manifest.params.items():
        if name not in values:
            if param.default is None:
                raise BadInput(
                    f"param '{name}' has no default",
                    f"give it with --set {name}=VALUE",
                    where=param.where,
                )
            values[name] = param.default
    return values


def bind(
    manifest: Manifest, shapes: Mapping[str, tuple[int, ...]], settings: Mapping[str, object]
) -> Values:
    """All dimensions and params, given the shapes of the inputs and constants."""
    values = read_settings(manifest, settings)
    origins = dict.fromkeys(values, "set")
    buffers = [manifest.buffers[name] for name in shapes]
    for buffer in buffers:
        if len(shapes[buffer.name]) != len(buffer.shape):
            raise _misfit(buffer, shapes[buffer.name], "")
        for axis, size in zip(buffer.shape, shapes[buffer.name], strict=True):
            if isinstance(axis, str) and axis not in values:
                values[axis] = _dimension(f"{axis} of '{buffer.name}'", size)
                origins[axis] = f"from '{buffer.name}'"
    for name in manifest.dimensions:
        if name not in values:
            raise BadInput(f"no input gives the dimension '{name}'", f"add --set {name}=VALUE")
    for buffer in buffers:
        for axis, size in zip(buffer.shape, shapes[buffer.name], strict=True):
            if (wanted := evaluate(axis, values)) != size:
                why = ", ".join(f"{n} = {values[n]} ({origins[n]})" for n in names(axis))
                hint = why if isinstance(axis, str | int) else f"{show(axis)} = {wanted} with {why}"
                raise _misfit(buffer, shapes[buffer.name], hint)
    return values


def shape_of(buffer: Buffer, values: Mapping[str, int | float]) -> tuple[int, ...]:
    return tuple(evaluate(axis, values) for axis in buffer.shape)


def _dimension(name: str, given: object) -> int:
    size = int(INT.scalar(given, name))
    if size < 1:
        raise BadInput(f"{name} is {size}", "dimensions are at least 1: an input cannot be empty")
    return size


def _misfit(buffer: Buffer, shape: tuple[int, ...], hint: str) -> BadInput:
    return BadInput(
        f"'{buffer.name}' has the shape {list(shape)}, which does not fit {buffer.type}",
        hint,
        where=buffer.where,
    )
