"""A whole command line: which shared flags hold for which task, and when it ends."""

import atexit
import gc
import inspect
import os
import signal
import sys
import threading
from pathlib import Path
from typing import Any

from invoke.context import Context
from invoke.exceptions import Exit
from invoke.executor import Executor
from invoke.tasks import Call

from crosskern.pipeline.workspace import Workspace
from crosskern.project import Project
from crosskern.tasks.command import Command
from crosskern.tasks.flags import SHARED, is_given
from crosskern.tasks.lanes import Step, run_steps
from crosskern.tasks.terminal import terminal

INTERRUPTED = 130
_LANE_FLAGS = ("board", "json", "verbose")


class Line:
    def __init__(self, calls: list[Call], context: Context) -> None:
        self.calls = calls
        self.given = [
            _given(call.kwargs) if isinstance(call.task, Command) else {} for call in calls
        ]
        self.configured = _given(dict(context.config.get("crosskern", {})))
        self.done: set[int] = set()
        self.workspace = Workspace(_project(context), terminal.ask if terminal.can_ask else None)
        atexit.register(self.workspace.close)

    def step(self, index: int, command: Command, given: dict[str, Any]) -> Step:
        """A shared flag holds from its task on, and the first of a name also for those before."""
        shared: dict[str, Any] = {}
        for flag in SHARED:
            ranked = [given, *self.given[index::-1], *self.given[index:], self.configured]
            value = next((flags[flag.name] for flags in ranked if flag.name in flags), flag.kind())
            shared[flag.name] = flag.kind(value)
        return Step(command, shared, given)

    def following(self, index: int, first: Step) -> list[Step]:
        """The tasks after `index` that the same boards work through, each board at its pace."""
        steps: list[Step] = []
        if first.command.scope == "project" or first.command.profile == "new":
            return steps
        for position, call in enumerate(self.calls[index + 1 :], index + 1):
            if not isinstance(call.task, Command) or call.task.scope == "project":
                break
            step = self.step(position, call.task, self.given[position])
            alike = all(step.shared[name] == first.shared[name] for name in _LANE_FLAGS)
            if not alike or (
                call.task.profile != first.command.profile and not first.shared["board"]
            ):
                break
            if call.task.profile == "new":
                break
            steps.append(step)
        return steps

    def perform(self, index: int, command: Command, given: dict[str, Any]) -> int:
        steps = [self.step(index, command, given)]
        if self.calls[index].task is command:  # and not called from a user's own task
            if index in self.done:
                return 0
            steps += self.following(index, steps[0])
            self.done.update(range(index, index + len(steps)))
        terminal.start(json=steps[0].shared["json"], verbose=steps[0].shared["verbose"])
        records = run_steps(self.workspace, steps)
        if command.scope == "project":  # it may have added a board
            self.workspace.project.forget()
        for record in records:
            if (board := record.outcome.select_board) and index + 1 < len(self.calls):
                self.given[index + 1].setdefault("board", board)
        return max((record.outcome.exit_code for record in records), default=0)


_lines: list[Line] = []

# Each of these is near a tenth of a short command's work: sweeping the heap on the way out, and
# the threads that spin for a while after numpy is imported.
atexit.register(gc.freeze)
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")


def perform(command: Command, context: Context, given: dict[str, Any]) -> None:
    calls, index = _running_calls() or ([Call(command, kwargs=given)], 0)
    if not _lines or _lines[-1].calls is not calls:
        _lines[:] = [Line(calls, context)]
    line = _lines[-1]
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    code = 1
    try:
        code = line.perform(index, command, _given(given))
    except KeyboardInterrupt:
        terminal.note("interrupted")
        code = INTERRUPTED
    finally:
        # A user's own task may edit files, so nothing read so far is trusted after one.
        following = calls[index : index + 2]
        if code or len(following) < 2 or not all(isinstance(c.task, Command) for c in following):
            line.workspace.close()
    if code:
        raise Exit(code=code)


def _running_calls() -> tuple[list[Call], int] | None:
    """Invoke tells a task nothing of the others on its line; only its executor's frame knows."""
    frame = inspect.currentframe()
    while frame and frame.f_code is not Executor.execute.__code__:
        frame = frame.f_back
    if frame is None:
        return None
    calls, call = frame.f_locals["calls"], frame.f_locals["call"]
    return calls, next(index for index, each in enumerate(calls) if each is call)


def _given(flags: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if is_given(value)}


def _project(context: Context) -> Project:
    # The folder of tasks.py, which `invoke --search-root` can put anywhere.
    prefix = context.config._project_prefix
    return Project(Path(prefix)) if prefix else Project.around(Path.cwd())
