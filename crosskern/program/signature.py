"""Kernels' names and parameters, read from their source without a compiler."""

import re
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from crosskern.program.element import ELEMENTS, Element

Space = Literal["global", "constant", "local", "image", "value"]

_NOISE = re.compile(
    r"""//(?:\\\n|[^\n])*|/\*.*?(?:\*/|\Z)|"(?:\\.|[^"\\\n])*"?|^[ \t]*\#(?:\\\n|[^\n])*""",
    re.DOTALL | re.MULTILINE,
)
_TOKEN = re.compile(r"\w+|\S")
_MARKS = ("__kernel", "kernel", "__global__")
_DECORATIONS = ("__attribute__", "__launch_bounds__", "__cluster_dims__", "__maxnreg__")
_QUALIFIERS = frozenset(
    "const volatile restrict global constant local private read_only write_only read_write "  # noqa: SIM905
    "grid_constant signed".split()
)
_ELEMENTS = {e.opencl_type: e for e in ELEMENTS.values()} | {
    **{e.c_type: e for e in ELEMENTS.values() if e.name != "f16"},
    **{f"unsigned {name}": ELEMENTS[f"u{bits}"] for name, bits in
       (("char", 8), ("short", 16), ("int", 32), ("long", 64), ("long long", 64))},
    "unsigned": ELEMENTS["u32"], "long long": ELEMENTS["i64"], "size_t": ELEMENTS["u64"],
    "__half": ELEMENTS["f16"],
}  # fmt: skip


class Parameter(Struct, frozen=True):
    name: str
    space: Space
    type: str  # without qualifiers or the pointer's star
    element: Element | None  # None for a typedef, a macro or a struct
    lanes: int
    read_only: bool


class Signature(Struct, frozen=True):
    name: str
    line: int
    parameters: tuple[Parameter, ...] | None  # None where the preprocessor decides them


class Definition(Struct, frozen=True):
    """A macro without parameters. `conditions` are the open ones, as `ifndef TILE`."""

    name: str
    value: str
    line: int
    conditions: tuple[str, ...]


def code_only(text: str) -> str:
    """No comments or strings, and each directive cut to `#`. Lines keep their numbers."""
    return _NOISE.sub(
        lambda found: ("#" if found[0].lstrip()[0] == "#" else " ") + "\n" * found[0].count("\n"),
        text,
    )


def definitions(text: str) -> Iterator[Definition]:
    conditions: list[str] = []
    lines = zip(text.split("\n"), code_only(text).split("\n"), strict=True)
    for number, (line, code) in enumerate(lines, 1):
        if not code.lstrip().startswith("#"):
            continue
        match code_only(line.partition("#")[2]).split():
            case [word, *rest] if word.startswith("if"):
                conditions.append(" ".join((word, *rest)))
            case ["endif", *_]:
                del conditions[-1:]
            case ["define", name, *value] if name.isidentifier():
                yield Definition(name, " ".join(value), number, tuple(conditions))


def kernel_signatures(text: str) -> dict[str, Signature]:
    tokens = [
        (token, number)
        for number, line in enumerate(code_only(text).split("\n"), 1)
        for token in _TOKEN.findall(line)
    ]
    words = [token for token, _ in tokens]
    found: dict[str, Signature] = {}
    at = 0
    while at < len(words):
        at += 1
        if words[at - 1] not in _MARKS:
            continue
        is_function = False
        while at + 1 < len(words) and words[at].isidentifier():
            is_function |= words[at] == "void"
            if words[at + 1] != "(":
                at += 1
                continue
            name_at, at = at, _past_brackets(words, at + 1)
            if (
                is_function
                and words[name_at] not in _DECORATIONS
                and words[at : at + 1] in (["{"], [";"], ["#"])
            ):
                name, line = tokens[name_at]
                parameters = _parameters(words[name_at + 2 : at - 1])
                if name in found and _count(found[name].parameters) != _count(parameters):
                    parameters = None  # one for each branch of an #if
                found[name] = Signature(name, line, parameters)
                break
    return found


def _count(parameters: tuple[Parameter, ...] | None) -> int | None:
    return None if parameters is None else len(parameters)


def _past_brackets(words: list[str], at: int) -> int:
    depth = 0
    for index in range(at, len(words)):
        depth += {"(": 1, ")": -1}.get(words[index], 0)
        if depth == 0:
            return index + 1
    return len(words)


def _parameters(words: list[str]) -> tuple[Parameter, ...] | None:
    if words in ([], ["void"]):
        return ()
    if {"#", "(", "<"} & set(words):
        return None
    groups: list[list[str]] = [[]]
    for word in words:
        groups.append([]) if word == "," else groups[-1].append(word)
    if any(sum(word.isidentifier() for word in group) < 2 for group in groups):
        return None  # a macro may stand for several
    return tuple(map(_parameter, groups))


def _parameter(words: list[str]) -> Parameter:
    is_pointer = "*" in words or "[" in words
    words = words[: words.index("[")] if "[" in words else words
    pointee = words[: words.index("*")] if "*" in words else words
    qualifiers = {word.strip("_") for word in pointee} & _QUALIFIERS
    *kind, name = [w for w in words if w.isidentifier() and w.strip("_") not in _QUALIFIERS] or [""]
    written = " ".join(kind)
    vector = re.fullmatch(r"([a-z]+)(1|2|3|4|8|16)", written)
    space: Space = "value"
    if written.startswith("image") or written == "cudaTextureObject_t":
        space = "image"
    elif is_pointer:
        space = (
            "local"
            if "local" in qualifiers
            else "constant"
            if "constant" in qualifiers
            else "global"
        )
    return Parameter(
        name,
        space,
        written,
        _ELEMENTS.get(vector[1] if vector else written),
        int(vector[2]) if vector else 1,
        bool(qualifiers & {"const", "constant", "read_only"}),
    )
