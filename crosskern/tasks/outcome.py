"""What a task answers for one board and program."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from crosskern.errors import CrosskernError


class Outcome(NamedTuple):
    """`text` is for people and `fields` for --json, where Structs and paths may stand."""

    text: str = ""
    fields: Mapping[str, Any] = {}
    exit_code: int = 0
    error: CrosskernError | None = None
    select_board: str = ""  # the board for the tasks that follow

    @classmethod
    def failed(cls, error: CrosskernError, fields: Mapping[str, Any] = {}) -> "Outcome":
        return cls("", fields, error.exit_code, error)


class Record(NamedTuple):
    task: str
    board: str | None
    outcome: Outcome

    @property
    def program(self) -> str:
        return str(self.outcome.fields.get("program", ""))

    def as_json(self) -> dict[str, Any]:
        outcome = self.outcome
        line: dict[str, Any] = {"task": self.task, "board": self.board, "ok": not outcome.exit_code}
        if outcome.exit_code:
            line |= {"error": str(outcome.error or outcome.text), "exit_code": outcome.exit_code}
        return line | dict(outcome.fields)
