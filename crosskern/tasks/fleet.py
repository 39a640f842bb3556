"""The table that ends a command on several boards."""

from collections import defaultdict
from collections.abc import Iterator

from crosskern.tasks.outcome import Record
from crosskern.text import table

_FAILURES = {1: "wrong", 2: "refused", 3: "no build", 4: "unreachable", 5: "failed", 6: "timed out"}


def summary(records: list[Record], last_task: str) -> str:
    """Each board's last word on each program, then the boards that differ from their peers."""
    programs = list(dict.fromkeys(record.program for record in records if record.program))
    by_board: dict[str, list[Record]] = defaultdict(list)
    for record in records:
        by_board[str(record.board)].append(record)
    rows = [
        [board, *(_cell(own, program, last_task) for program in programs or [""])]
        for board, own in by_board.items()
    ]
    return "\n".join(["", table([["board", *(programs or ["result"])], *rows]), *_odd(records)])


def _cell(records: list[Record], program: str, last_task: str) -> str:
    failed = [record for record in records if record.outcome.exit_code]
    own = [record for record in records if record.program == program]
    if mine := [record for record in failed if record.program in (program, "")]:
        outcome = mine[-1].outcome
        word = _FAILURES.get(outcome.exit_code, f"exit {outcome.exit_code}")
    elif not own:
        return "-"
    else:
        outcome = own[-1].outcome
        # Another program's failure ends the board's chain of tasks for this one too.
        word = f"stopped after {own[-1].task}" if failed and failed[0].task != last_task else "ok"
    return f"{word} (emulated)" if outcome.fields.get("emulated") else word


def _odd(records: list[Record]) -> Iterator[str]:
    seen: dict[str, dict[str, str]] = defaultdict(dict)
    for record in records:
        fields, board = record.outcome.fields, str(record.board)
        if fields.get("driver"):
            seen[f"{fields['api']} driver"][board] = f"{fields['device']}, {fields['driver']}"
        if fields.get("digest"):
            seen[f"result of {record.task} {record.program}"][board] = f"digest {fields['digest']}"
    for what, values in seen.items():
        groups: dict[str, list[str]] = defaultdict(list)
        for board, value in values.items():
            groups[value].append(board)
        (usual, peers), *others = sorted(groups.items(), key=lambda group: -len(group[1]))
        if len(peers) == 1 and len(others) > 1 and what.startswith("result"):
            yield f"the {what} is different on every board"
            continue
        most = f"{len(peers)} boards have" if len(peers) > 1 else f"{peers[0]} has"
        for value, boards in others:
            yield f"the {what} differs on {', '.join(boards)}: {value}, where {most} {usual}"
