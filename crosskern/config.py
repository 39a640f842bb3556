"""TOML files read into records, with errors that point at the line."""

import re
import tomllib
from functools import cache
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args, get_origin

import msgspec

from crosskern.errors import BadInput, suggest
from crosskern.places import shown
from crosskern.text import read_text

MOST_BYTES = 256 << 10

Key = tuple[str | int, ...]
T = TypeVar("T")

_HEADER = re.compile(r"\s*(\[\[?)([\w.\-\"' ]+)\]\]?\s*(#.*)?$")
# tomllib's time grows with the square of a key's parts.
_DEEP_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?:\\.|[^"\\\n])*+"|'[^'\n]*+')[ \t]*+){32}""")
_ASSIGNMENT = re.compile(r"\s*+([\w.\-\"' ]++)\t*=")


class Document:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._text = read_text(path, MOST_BYTES)
        if _DEEP_KEY.search(self._text):
            raise BadInput("a key is nested too deeply: it has over 32 parts", where=shown(path))
        try:
            self.table: dict[str, Any] = tomllib.loads(self._text)
        except RecursionError:
            raise BadInput("values are nested too deeply", where=shown(path)) from None
        except ValueError as error:
            reason, _, place = str(error).partition(" (at ")
            found = re.search(r"line (\d+)", place)
            line = int(found[1]) if found else len(self._text.splitlines())
            raise BadInput(
                f"not valid TOML: {reason}",
                'write each setting as key = value, with text in "straight quotes"',
                where=f"{shown(path)}:{line}",
            ) from None
        self._lines = _key_lines(self._text)
        self._shown = shown(path)

    def where(self, *key: str | int) -> str:
        """`file:line` of a key, or of the nearest table around it."""
        while key and key not in self._lines:
            key = key[:-1]
        return f"{self._shown}:{self._lines.get(key, 1)}"

    def error(self, key: Key, message: str, hint: str = "") -> BadInput:
        return BadInput(message, hint, where=self.where(*key))

    def convert(self, value: object, kind: type[T], key: Key = ()) -> T:
        """`value`, found under `key`, as a `kind`. Unknown keys are errors."""
        converted: T = self._convert(value, kind, key)
        return converted

    def _convert(self, value: object, kind: Any, key: Key) -> Any:
        options = (kind, *get_args(kind)) if type(None) in get_args(kind) else (kind,)
        for option in options:
            if isinstance(option, msgspec.StructMeta) and isinstance(value, dict):
                return self._record(value, option, key)
            if get_origin(option) is Literal:
                return self._choice(value, get_args(option), key)
        try:
            return msgspec.convert(value, kind)
        except msgspec.ValidationError as error:
            reason = str(error).partition(" - at ")[0].replace("`", "").replace("object", "table")
            reason = reason.replace(" | null", "").replace("Expected", "expected")
            hint = "put the value in quotes" if "expected str," in reason else ""
            raise self.error(key, f"'{_dotted(key)}': {reason}", hint) from None

    def _record(self, table: dict[str, object], kind: Any, key: Key) -> Any:
        fields = _fields(kind)
        inside = f" in '{_dotted(key)}'" if key else ""
        for name in table:
            if name not in fields:
                raise self.error(
                    (*key, name), f"unknown key '{name}'{inside}", suggest(name, fields)
                )
        for name, field in fields.items():
            if field.required and name not in table:
                raise self.error(key, f"the key '{name}' is missing{inside}")
        return kind(
            **{
                fields[name].name: self._convert(value, fields[name].type, (*key, name))
                for name, value in table.items()
            }
        )

    def _choice(self, value: object, choices: tuple[str, ...], key: Key) -> str:
        if (word := str(value).lower()) in choices:
            return word
        raise self.error(key, f"'{_dotted(key)}' cannot be '{value}'", suggest(word, choices))


@cache
def _fields(kind: Any) -> dict[str, msgspec.structs.FieldInfo]:
    return {field.encode_name: field for field in msgspec.structs.fields(kind)}


def _dotted(key: Key) -> str:
    return ".".join(part for part in key if isinstance(part, str))


def _key_lines(text: str) -> dict[Key, int]:
    """The line of each table and key, which tomllib does not keep."""
    lines: dict[Key, int] = {}
    latest: dict[Key, int] = {}
    table: Key = ()
    for number, line in enumerate(text.split("\n"), 1):
        if header := _HEADER.match(line):
            *outer, last = _parts(header[2])
            table = ()
            for part in outer:
                table = (*table, part)
                table += (latest[table],) if table in latest else ()
            table = (*table, last)
            if header[1] == "[[":
                lines.setdefault(table, number)
                latest[table] = latest.get(table, -1) + 1
                table = (*table, latest[table])
            lines[table] = number
        elif assignment := _ASSIGNMENT.match(line):
            parts = _parts(assignment[1])
            lines.setdefault((*table, parts[0]), number)
            lines.setdefault((*table, *parts), number)
    return lines


def _parts(dotted: str) -> list[str]:
    return [part.strip(" \"'") for part in dotted.split(".")]
