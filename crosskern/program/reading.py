"""Read `program.toml` into a Manifest."""

from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta

from crosskern.config import Document, Key
from crosskern.errors import BadInput
from crosskern.program import expression, schema
from crosskern.program.buffers import read_buffers
from crosskern.program.element import INT, element_named
from crosskern.program.manifest import Manifest, Param
from crosskern.program.scope import Kind, Scope
from crosskern.program.steps import read_steps

_CHOICES: Any = Annotated[tuple[int, ...], Meta(min_length=1, max_length=4096)] | int


def read_manifest(path: Path) -> Manifest:
    document = Document(path)
    if isinstance(document.table.get("steps"), dict):
        raise document.error(
            ("steps",), "'steps' is a list of tables", "write [[steps]] above each"
        )
    written = document.convert(document.table, schema.Manifest)
    scope = Scope(document)
    params = {name: _param(scope, name, entry) for name, entry in written.params.items()}
    tune = {name: _choices(scope, name, entry) for name, entry in written.tune.items()}
    for name, text in written.sizes.items():
        with scope.at("sizes", name):
            scope.declare(name, "size")
            scope.sizes[name] = scope.expand(expression.parse(text))
    buffers = read_buffers(scope, written)
    for name, size in scope.sizes.items():
        with scope.at("sizes", name):
            scope.check(size)
    with scope.at("constraints"):
        allowed: list[Kind] = ["tune value", "dimension", "param"]
        conditions = [scope.read(text, allowed) for text in written.constraints]
    constraints = tuple(each for each in conditions if tune.keys() >= set(expression.names(each)))
    manifest = Manifest(
        path=path,
        description=written.description,
        requires=written.requires,
        buffers=buffers,
        dimensions=tuple(name for name, kind in scope.kinds.items() if kind == "dimension"),
        params=params,
        tune=tune,
        constraints=constraints,
        preconditions=tuple(each for each in conditions if each not in constraints),
        options={"opencl": written.options.opencl, "cuda": written.options.cuda},
        steps=read_steps(scope, buffers, written.steps),
    )
    with scope.at("constraints"):
        for constraint in constraints:
            if not expression.evaluate(constraint, manifest.default_tune):
                raise BadInput(
                    f"the default tune values break '{expression.show(constraint)}'",
                    "the first value in each list of [tune] is its default",
                )
    return manifest


def _param(scope: Scope, name: str, entry: object) -> Param:
    key: Key = ("params", name)
    with scope.at(*key):
        if not isinstance(entry, str | dict):
            raise BadInput(
                f"param '{name}' needs a type", f'write {{ type = "f32", default = {entry} }}'
            )
        table = {"type": entry} if isinstance(entry, str) else entry
        written = scope.document.convert(table, schema.Param, key)
        element = element_named(written.type)
        scope.declare(name, "float param" if element.is_float else "param")
        default = None if written.default is None else element.scalar(written.default, name)
        return Param(name, element, default, scope.document.where(*key))


def _choices(scope: Scope, name: str, entry: object) -> tuple[int, ...]:
    with scope.at("tune", name) as key:
        scope.declare(name, "tune value")
        written = scope.document.convert(entry, _CHOICES, key)
        listed = (written,) if isinstance(written, int) else written
        return tuple(dict.fromkeys(int(INT.scalar(value, name)) for value in listed))
