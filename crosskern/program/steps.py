"""Read a manifest's [[steps]]."""

from typing import Any

from crosskern.board import Api
from crosskern.config import Key
from crosskern.errors import BadInput, suggest
from crosskern.program import schema
from crosskern.program.buffers import require_counter
from crosskern.program.element import ELEMENTS
from crosskern.program.expression import Call, Expression
from crosskern.program.manifest import (
    Argument,
    Buffer,
    BufferArgument,
    IntArgument,
    LocalArgument,
    ParamArgument,
    Repeat,
    Step,
)
from crosskern.program.scope import IDENTIFIER, INTEGERS, Kind, Scope

MOST_ARGUMENTS = 64


def read_steps(
    scope: Scope, buffers: dict[str, Buffer], tables: list[dict[str, Any]]
) -> tuple[Step | Repeat, ...]:
    return tuple(
        _repeat(scope, buffers, table, ("steps", index))
        if table.keys() & {"repeat_while", "at_most", "steps"}
        else _step(scope, table, ("steps", index), None)
        for index, table in enumerate(tables)
    )


def _repeat(scope: Scope, buffers: dict[str, Buffer], table: dict[str, Any], key: Key) -> Repeat:
    written = scope.document.convert(table, schema.Repeat, key)
    with scope.at(*key, "repeat_while"):
        if require_counter(buffers, written.repeat_while, "repeat_while").role != "scratch":
            raise BadInput(f"the flag '{written.repeat_while}' must be in [scratch]")
    with scope.at(*key, "at_most"):
        at_most = scope.read(written.at_most)
    with scope.at(*key, "when"):
        when = scope.read(written.when)
    steps = tuple(
        _step(scope, inner, (*key, "steps", index), written)
        for index, inner in enumerate(written.steps)
    )
    where = scope.document.where(*key)
    return Repeat(written.repeat_while, at_most, steps, where, written.api, when)


def _step(scope: Scope, table: dict[str, Any], key: Key, repeat: schema.Repeat | None) -> Step:
    written = scope.document.convert(table, schema.Step, key)
    api: Api | None = repeat.api if repeat else written.api
    allowed: tuple[Kind, ...] = (*INTEGERS, "counter") if repeat else INTEGERS

    def sizes(name: str, texts: list[schema.Text] | schema.Text) -> tuple[Expression, ...]:
        with scope.at(*key, name):
            listed = texts if isinstance(texts, list) else [texts]
            return tuple(scope.read(text, allowed) for text in listed)

    global_size = sizes("global", written.global_size)
    local_size = None if written.local is None else sizes("local", written.local)
    error = scope.document.error
    if not IDENTIFIER.match(written.kernel):
        raise error((*key, "kernel"), f"'{written.kernel}' cannot be a kernel's name")
    if written.api not in (None, api):
        raise error((*key, "api"), "a step inside a repeat has no 'api'", "give it to the repeat")
    if local_size and len(local_size) != len(global_size):
        counts = f"'local' has {len(local_size)} sizes and 'global' has {len(global_size)}"
        raise error((*key, "local"), counts, "give both the same number")
    if written.cooperative and (api != "cuda" or not local_size):
        raise error((*key, "cooperative"), """a cooperative step needs api = "cuda" and 'local'""")
    with scope.at(*key, "args") as at_args:
        if len(written.args) > MOST_ARGUMENTS:
            raise BadInput(f"a step has at most {MOST_ARGUMENTS} arguments")
        args = tuple(_argument(scope, entry, at_args, allowed) for entry in written.args)
    (when,) = sizes("when", written.when)
    where = scope.document.where(*key, "args")
    return Step(
        written.kernel, args, global_size, local_size, where, api, when, written.cooperative
    )


def _argument(
    scope: Scope, entry: schema.Text | dict[str, Any], key: Key, allowed: tuple[Kind, ...]
) -> Argument:
    if isinstance(entry, dict):
        element, shape = scope.read_type(scope.document.convert(entry, schema.Local, key).local)
        count = shape[0]
        for axis in shape[1:]:
            count = Call("*", count, axis)
        return LocalArgument(element, scope.check(count, allowed))
    name = str(entry).strip()
    match scope.kinds.get(name):
        case "buffer":
            return BufferArgument(name)
        case "param" | "float param":
            return ParamArgument(name)
        case None if name.isidentifier():
            raise BadInput(f"unknown name '{name}'", suggest(name, scope.kinds))
        case None if name.partition("[")[0] in ELEMENTS:
            hint = f'local memory is written {{ local = "{name}" }}; a buffer goes by its name'
            raise BadInput(f"'{name}' is a type, not an argument", hint)
    return IntArgument(scope.read(entry, allowed))
