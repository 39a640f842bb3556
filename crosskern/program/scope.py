"""The names that a manifest declares, and the expressions that use them."""

import keyword
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Literal

from crosskern.config import Document, Key
from crosskern.errors import BadInput, suggest
from crosskern.program import expression
from crosskern.program.element import Element, element_named
from crosskern.program.expression import Expression
from crosskern.program.manifest import DEVICE_VALUES, ITERATION

MOST_AXES = 8

Kind = Literal[
    "buffer", "dimension", "param", "float param", "tune value", "size", "device value", "counter"
]
INTEGERS: tuple[Kind, ...] = ("dimension", "param", "tune value", "device value")

IDENTIFIER = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,62}\Z")
_TYPE = re.compile(r"([^\[\]]*)\[(.*)\]\s*\Z", re.DOTALL)
_C_WORDS = frozenset(
    "auto bool case catch char const default delete do double enum errno explicit export extern "  # noqa: SIM905
    "false float friend goto inline int linux long mutable namespace new NULL operator private "
    "protected public register restrict short signed sizeof static struct switch template this "
    "throw true typedef typename union unix unsigned using virtual void volatile xor".split()
)


def is_reserved(name: str) -> bool:
    return keyword.iskeyword(name) or name in _C_WORDS


class Scope:
    def __init__(self, document: Document) -> None:
        self.document = document
        self.kinds: dict[str, Kind] = dict.fromkeys(DEVICE_VALUES, "device value")
        self.kinds[ITERATION] = "counter"
        self.sizes: dict[str, Expression] = {}

    @contextmanager
    def at(self, *key: str | int) -> Iterator[Key]:
        """Give errors raised in the block the line of `key`."""
        try:
            yield key
        except BadInput as error:
            error.where = error.where or self.document.where(*key)
            raise

    def declare(self, name: str, kind: Kind) -> None:
        if not IDENTIFIER.match(name):
            raise BadInput(f"'{name}' cannot be a name", "use a letter, then letters, digits and _")
        if is_reserved(name):
            raise BadInput(f"'{name}' is a reserved word in C or Python", "choose another name")
        if name in self.kinds:
            raise BadInput(f"'{name}' is already a {self.kinds[name]}", "choose another name")
        self.kinds[name] = kind

    def expand(self, parsed: Expression) -> Expression:
        """Put each name from [sizes] in place."""
        expanded = expression.substitute(parsed, self.sizes)
        if len(expression.terms(expanded)) > expression.MOST_TERMS:
            raise BadInput(f"an expression has more than {expression.MOST_TERMS} terms")
        return expanded

    def check(self, parsed: Expression, allowed: Collection[Kind] = INTEGERS) -> Expression:
        for name in expression.names(parsed):
            kind = self.kinds.get(name)
            if kind is None:
                known = (n for n, k in self.kinds.items() if k in allowed or k == "size")
                raise BadInput(f"unknown name '{name}'", suggest(name, known))
            if kind not in allowed:
                raise BadInput(
                    f"'{name}' is a {kind}, which cannot stand here",
                    "this expression is over whole numbers: " + ", ".join(f"{k}s" for k in allowed),
                )
        return parsed

    def read(self, text: str | int, allowed: Collection[Kind] = INTEGERS) -> Expression:
        return self.check(self.expand(expression.parse(text)), allowed)

    def read_type(self, text: str) -> tuple[Element, tuple[Expression, ...]]:
        """An element and a shape whose names are yet to be checked."""
        if not (found := _TYPE.match(text)) or "[" in found[2]:
            hint = 'write it as "f32[height, width]", or one number as "f32[1]"'
            raise BadInput(f"'{text}' is not a type with a shape", hint)
        shape = tuple(map(self.expand, expression.parse_list(found[2])))
        if not 1 <= len(shape) <= MOST_AXES:
            raise BadInput(
                f"a shape has 1 to {MOST_AXES} dimensions, and '{text}' has {len(shape)}"
            )
        return element_named(found[1]), shape
