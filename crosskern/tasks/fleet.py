"""The table that ends a command on several boards."""

from collections import Counter

from crosskern.tasks.outcome import Record
from crosskern.text import table

_FAILURES = {1: "wrong", 2: "refused", 3: "no build", 4: "unreachable", 5: "failed", 6: "timed out"}


def summary(records: list[Record]) -> str:
    """Each board's last word on each program, then the boards that differ from their peers."""
    boards = list(dict.fromkeys(str(record.board) for record in records))
    programs = list(dict.fromkeys(record.program for record in records if record.program))
    last = {(record.board, record.program): record for record in records}
    whole = {record.board: record for record in records if not record.program}

    def cell(board: str, program: str) -> str:
        stopped = whole.get(board)
        if not (stopped and stopped.outcome.exit_code):
            stopped = None
        record = stopped or last.get((board, program))
        if record is None:
            return "-"
        code = record.outcome.exit_code
        word = _FAILURES.get(code, f"exit {code}") if code else "ok"
        return f"{word} (emulated)" if record.outcome.fields.get("emulated") else word

    rows = [[board, *(cell(board, name) for name in programs or [""])] for board in boards]
    odd = dict.fromkeys(_differences(records))
    return "\n".join(["", table([["board", *(programs or ["result"])], *rows]), *odd])


def _differences(records: list[Record]) -> list[str]:
    seen: dict[str, dict[str, str]] = {}
    for record in records:
        fields = record.outcome.fields
        if fields.get("driver"):
            driver = f"{fields['device']}, {fields['driver']}"
            seen.setdefault(f"{fields['api']} driver", {})[str(record.board)] = driver
        if fields.get("digest"):
            what = f"result of {record.task} {record.program}"
            seen.setdefault(what, {})[str(record.board)] = f"digest {fields['digest']}"
    notes = []
    for what, by_board in seen.items():
        (usual, count), *others = Counter(by_board.values()).most_common()
        peer = next(board for board, value in by_board.items() if value == usual)
        peers = f"{count} boards have" if count > 1 else f"{peer} has"
        for value, _ in others:
            boards = ", ".join(board for board in by_board if by_board[board] == value)
            notes.append(f"the {what} differs on {boards}: {value}, where {peers} {usual}")
    return notes
