"""Text from users' files and from boards."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from crosskern.errors import BadInput
from crosskern.places import shown

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def read_text(path: Path, limit: int) -> str:
    """A user's UTF-8 file of at most `limit` bytes, with any BOM and CRLF gone."""
    try:
        if path.stat().st_size > limit:
            raise BadInput(
                f"the file is larger than the limit of {limit:,} bytes", where=shown(path)
            )
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise BadInput(
            "the file is not UTF-8 text", "save it as UTF-8", where=f"{shown(path)}:{line}"
        ) from None
    except OSError as error:
        raise BadInput(f"cannot read {shown(path)}: {error.strerror}") from None


def printable(text: str, spell: Callable[[int], str] = lambda code: ascii(chr(code))[1:-1]) -> str:
    """Spell out control characters, so that a board cannot drive the user's terminal."""
    return _CONTROLS.sub(lambda found: spell(ord(found[0])), text.replace("\r\n", "\n"))


def table(rows: Sequence[Sequence[str]]) -> str:
    """Rows in aligned columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
