"""Every failure that is not a bug in crosskern, with the exit code that it stands for."""

from collections.abc import Iterable
from typing import ClassVar


class CrosskernError(Exception):
    """What happened and why, what to do next, the user's `file:line`, and a tool's own output."""

    exit_code: ClassVar[int]

    def __init__(self, message: str, hint: str = "", *, where: str = "", detail: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint
        self.where = where
        self.detail = detail

    def __str__(self) -> str:
        headline = f"{self.where}: {self.message}" if self.where else self.message
        parts = (headline, self.hint and f"hint: {self.hint}", self.detail.rstrip())
        return "\n".join(part for part in parts if part)


class WrongResult(CrosskernError):
    """The program ran, and its result is not the expected one."""

    exit_code = 1


class BadInput(CrosskernError):
    """A flag, file or setting cannot be used."""

    exit_code = 2


class BuildFailed(CrosskernError):
    """A source does not compile or link, or the result does not suit the board."""

    exit_code = 3


class Unreachable(CrosskernError):
    """The board cannot be reached, or was lost."""

    exit_code = 4


class ProgramFailed(CrosskernError):
    """Something failed on the board."""

    exit_code = 5


class TimedOut(CrosskernError):
    """A deadline passed, and what was running has been stopped."""

    exit_code = 6


def suggest(name: str, known: Iterable[str]) -> str:
    """A hint with the nearest right name, or with the choices when none is near."""
    from difflib import get_close_matches

    choices = {choice.casefold(): choice for choice in sorted(known)}
    if nearest := get_close_matches(name.casefold(), choices, n=1):
        return f"did you mean '{choices[nearest[0]]}'?"
    if not choices:
        return "there are none to choose from"
    listed = list(choices.values())
    return "choose from: " + ", ".join(listed[:20]) + (", ..." if len(listed) > 20 else "")
