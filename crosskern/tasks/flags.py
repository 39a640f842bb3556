"""Flags: declared by annotations, and converted from text in one place."""

import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, get_args, get_origin

from invoke.parser.argument import Argument

from crosskern.errors import BadInput


class _Argument(Argument):
    def __deepcopy__(self, memo: object) -> Argument:
        # Invoke deep-copies every flag of every task at start-up; parsing only ever rebinds.
        copied = object.__new__(_Argument)
        copied.__dict__.update(self.__dict__)
        return copied


class Flag(NamedTuple):
    name: str
    kind: type  # bool, str, int, float, or list for a flag that may be repeated
    help: str

    @property
    def spelling(self) -> str:
        return self.name.rstrip("_").replace("_", "-")  # from_ is --from

    def argument(self) -> Argument:
        # Numbers arrive as text, because invoke answers a bad one with a traceback.
        kind = self.kind if self.kind in (bool, list) else str
        default = {bool: False, list: []}.get(kind)
        attribute = self.name if self.name != self.spelling else None
        return _Argument(
            self.spelling, attr_name=attribute, kind=kind, default=default, help=self.help
        )

    def convert(self, given: Any) -> Any:
        if self.kind is list:
            return (given,) if isinstance(given, str) else tuple(given)
        try:
            value = self.kind(given)
            if self.kind not in (int, float) or 0 <= value < math.inf:
                return value
        except ValueError:
            pass
        number = "a whole number" if self.kind is int else "a number"
        raise BadInput(f"--{self.spelling} needs {number} of 0 or more, not '{given}'")


SHARED = (
    Flag("board", str, "A profile, a comma list or a glob, as rk3288. A single one is remembered."),
    Flag("at", str, "user@address:port, an ssh_config alias, local, emulator or labgrid:PLACE."),
    Flag("program", str, "A program or a comma list, as equalize. Default: the project's own."),
    Flag("api", str, "opencl or cuda, where a board has both."),
    Flag("device", str, "A device by part of its name or by index, as Mali or 0."),
    Flag("json", bool, "Print JSON Lines: one object per board and program."),
    Flag("verbose", bool, "Show each command that is run, here and on the board."),
)


def declared_flags(body: Callable[..., object]) -> list[Flag]:
    """One flag for each keyword-only parameter, annotated as `Annotated[TYPE, "help"]`."""
    flags = []
    for parameter in inspect.signature(body).parameters.values():
        if parameter.kind is parameter.KEYWORD_ONLY:
            kind, help = get_args(parameter.annotation)
            if get_origin(kind) in (Sequence, list, tuple):
                kind = list
            flags.append(Flag(parameter.name, (*get_args(kind), kind)[0], help))
    return flags


def is_given(value: object) -> bool:
    return value is not None and value is not False and value != []


def pairs(flag: str, given: Sequence[str]) -> dict[str, str]:
    """`NAME=VALUE` words as a mapping."""
    found: dict[str, str] = {}
    for word in given:
        name, equals, value = word.partition("=")
        if not equals or not (name := name.strip()):
            raise BadInput(f"--{flag} {word} has no name", f"write --{flag} NAME=VALUE")
        if found.setdefault(name, value) != value:
            raise BadInput(f"--{flag} gives '{name}' twice: {found[name]} and {value}")
    return found
