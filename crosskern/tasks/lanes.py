"""Run tasks for each board: one in place, several side by side."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext, suppress
from functools import partial
from typing import Any, NamedTuple

from crosskern.errors import BadInput, CrosskernError, Unreachable
from crosskern.pipeline.target import Target
from crosskern.pipeline.workspace import Workspace
from crosskern.progress import working
from crosskern.project import is_pattern
from crosskern.tasks.command import Command
from crosskern.tasks.outcome import Outcome, Record
from crosskern.tasks.terminal import lane_name, terminal

MOST_BOARDS_AT_ONCE = 64


class Step(NamedTuple):
    command: Command
    shared: dict[str, Any]
    given: dict[str, Any]

    def flags(self) -> dict[str, Any]:
        own = (flag for flag in self.command.flags if flag.name in self.given)
        return {flag.name: flag.convert(self.given[flag.name]) for flag in own}


def run_steps(workspace: Workspace, steps: list[Step]) -> list[Record]:
    first = steps[0]
    report = partial(_report, first.command, first.shared["board"] or None)
    if first.command.scope == "project":
        return report(lambda: first.command.body(workspace.project, first.shared, **first.flags()))
    boards: list[str] = []
    flags: list[dict[str, Any]] = []
    if failure := report(lambda: flags.extend(step.flags() for step in steps)):
        return failure
    records = report(lambda: boards.extend(_boards(workspace, steps)))
    if boards and is_pattern(first.shared["board"]):
        records = _fleet(workspace, steps, boards)
    elif boards:
        records = _lane(workspace, steps, boards[0])
    # Also when no board matched, or CI would read the JUnit file of an earlier run.
    for step, own in zip(steps, flags, strict=True):
        if after := step.command.after:
            records += _report(step.command, None, partial(after, records, own))
    return records


def _boards(workspace: Workspace, steps: list[Step]) -> list[str]:
    wanted, profile = steps[0].shared["board"], steps[0].command.profile
    if profile == "new" and not wanted:
        boards = [""]
    else:
        boards = workspace.board_names(wanted, required=profile == "required")
    for step in steps:
        if len(boards) > 1 and (step.command.single or step.command.profile == "new"):
            name = step.command.name
            raise BadInput(f"'{name}' works on one board, and '{wanted}' names {len(boards)}")
    return boards


def _lane(workspace: Workspace, steps: list[Step], board: str) -> list[Record]:
    """One board's tasks, up to the first that fails."""
    records: list[Record] = []
    for step in steps:
        if not any(record.outcome.exit_code for record in records):
            work = partial(_on_board, workspace, step, board)
            with working(step.command.name) if lane_name.get() else nullcontext():
                records += _report(step.command, board or None, work)
        elif abandoned := step.command.abandoned:
            with suppress(CrosskernError, OSError):
                target = _target(workspace, step, board)
                abandoned(target, target.programs())
    return records


def _target(workspace: Workspace, step: Step, board: str) -> Target:
    chosen = {name: step.shared[name] for name in ("at", "api", "device", "program")}
    return workspace.target(board, **chosen)


def _on_board(workspace: Workspace, step: Step, board: str) -> Iterator[Outcome]:
    target = _target(workspace, step, board)
    remember = partial(workspace.remember, step.shared["board"], target)
    remember(address=False)
    if step.command.scope == "board":
        outcomes = _outcomes(lambda: step.command.body(target, **step.flags()))
    else:
        outcomes = _for_programs(step, target)
    for outcome in outcomes:
        # A mistyped address must not displace one that works.
        remember(address=not isinstance(outcome.error, Unreachable))
        yield outcome._replace(fields={"emulated": target.emulated, **outcome.fields})


def _for_programs(step: Step, target: Target) -> Iterator[Outcome]:
    command, flags = step.command, step.flags()
    programs = (command.programs or Target.programs)(target)
    if command.single and len(programs) > 1:
        names = ", ".join(program.name for program in programs)
        raise BadInput(
            f"'{command.name}' works on one program", f"add --program with one of: {names}"
        )
    stopped = list(_outcomes(lambda: command.before and command.before(target, programs, flags)))
    for program in programs:
        known: dict[str, Any] = {"program": program.name, "api": None, "device": None}
        try:
            known["api"] = target.api_for(program)
        except BadInput as error:
            yield Outcome.failed(error, known)
            continue
        for outcome in stopped or _outcomes(partial(command.body, target, program, **flags)):
            yield outcome._replace(fields={**known, **outcome.fields})
        if isinstance(outcome.error, Unreachable):
            stopped = [outcome]


def _outcomes(work: Callable[[], Outcome | Iterable[Outcome] | None]) -> Iterator[Outcome]:
    try:
        done = work()
        yield from (done,) if isinstance(done, Outcome) else done or ()
    except CrosskernError as error:
        yield Outcome.failed(error)
    except OSError as error:  # a read-only project, a full disk
        place = f"{error.filename}: " if error.filename else ""
        yield Outcome.failed(BadInput(f"{place}{error.strerror or error}"))


def _report(
    command: Command, board: str | None, work: Callable[[], Outcome | Iterable[Outcome] | None]
) -> list[Record]:
    records = []
    for outcome in _outcomes(work):
        records.append(Record(command.name, board, outcome))
        terminal.show(records[-1])
    return records


def _fleet(workspace: Workspace, steps: list[Step], boards: list[str]) -> list[Record]:
    """Daemon threads, unlike an executor's, let Ctrl-C end the command at once."""
    from concurrent.futures import as_completed

    from crosskern.pipeline.building import FLEET
    from crosskern.tasks.fleet import summary
    from crosskern.transport.helpers import in_background

    workspace.drop(FLEET)
    workspace.keep(FLEET, lambda: boards)
    places = threading.Semaphore(MOST_BOARDS_AT_ONCE)

    def lane(board: str) -> list[Record]:
        lane_name.set(board)
        with places:
            records = _lane(workspace, steps, board)
            # A lab's place is free for the next board, or the next job, as soon as can be.
            for step in {str(step.shared): step for step in steps}.values():
                with suppress(CrosskernError, OSError):
                    _target(workspace, step, board).disconnect()
            return records

    with working("boards", len(boards)) as advance:
        lanes = [in_background(partial(lane, board)) for board in boards]
        for finished in as_completed(lanes):
            finished.result()
            advance(1)
    records = [record for finished in lanes for record in finished.result()]
    terminal.summary(summary(records, steps[-1].command.name))
    return records
