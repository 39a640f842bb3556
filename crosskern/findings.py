"""The record that `doctor` and `check` answer with."""

from typing import Literal

from msgspec import Struct

Severity = Literal["error", "warning", "note"]


class Finding(Struct, frozen=True):
    code: str
    severity: Severity
    summary: str
    evidence: tuple[str, ...] = ()
    fix: str = ""
