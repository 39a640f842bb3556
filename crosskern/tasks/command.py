"""Turn a typed function into an Invoke task with the shared flags."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Literal

from invoke.context import Context
from invoke.parser.argument import Argument
from invoke.tasks import Task

from crosskern.tasks.flags import SHARED, declared_flags
from crosskern.tasks.outcome import Outcome, Record

if TYPE_CHECKING:
    from crosskern.pipeline.target import Target
    from crosskern.project import Program

Body = Callable[..., Outcome | Iterable[Outcome]]
Before = Callable[["Target", "list[Program]", dict[str, Any]], None]
After = Callable[[list[Record], dict[str, Any]], None]
Abandoned = Callable[["Target", "list[Program]"], None]
Chooser = Callable[["Target"], "list[Program]"]
Scope = Literal["project", "board", "program"]
# "optional" uses a chosen or remembered profile if there is one; "new" only one given by --board.
Profile = Literal["required", "optional", "new"]


class Command(Task[Any]):
    def __init__(
        self,
        body: Body,
        scope: Scope,
        example: str,
        name: str = "",
        profile: Profile = "required",
        single: bool = False,
        before: Before | None = None,
        after: After | None = None,
        abandoned: Abandoned | None = None,
        programs: Chooser | None = None,
    ) -> None:
        name = name or body.__name__.rstrip("_")
        super().__init__(body, name=name, positional=[], auto_shortflags=False)
        self.__doc__ = f"{inspect.getdoc(body)}\n\nExample: {example}"
        self.scope = scope
        self.profile = profile
        self.single = single
        self.before = before
        self.after = after
        self.abandoned = abandoned
        self.programs = programs
        self.flags = declared_flags(body)

    def get_arguments(self, ignore_unknown_help: bool | None = None) -> list[Argument]:
        return [flag.argument() for flag in (*self.flags, *SHARED)]

    def __call__(self, context: Context, /, **given: Any) -> None:
        from crosskern.tasks.line import perform

        perform(self, context, given)

    def __eq__(self, other: object) -> bool:
        return False  # invoke drops a repeated task that equals an earlier one

    __hash__ = Task.__hash__

    def __deepcopy__(self, memo: object) -> Command:
        return self


def project_task(*, example: str, name: str = "") -> Callable[[Body], Command]:
    """Runs once, as `body(project, shared, **flags)`; `shared` maps the shared flags' names."""
    return lambda body: Command(body, "project", example, name)


def board_task(
    *,
    example: str,
    name: str = "",
    profile: Profile = "required",
    single: bool = False,
    after: After | None = None,
) -> Callable[[Body], Command]:
    """Runs for each board, as `body(target, **flags)`. A `single` one needs the terminal."""
    return lambda body: Command(body, "board", example, name, profile, single, after=after)


def program_task(
    *,
    example: str,
    name: str = "",
    single: bool = False,
    before: Before | None = None,
    after: After | None = None,
    abandoned: Abandoned | None = None,
    programs: Chooser | None = None,
) -> Callable[[Body], Command]:
    """Runs for each board and program, as `body(target, program, **flags)`.

    `before` runs once for each board, and `after` once with the records of all boards.
    `abandoned` runs when a task before this one fails. `programs` replaces the usual choice.
    """
    return lambda body: Command(
        body, "program", example, name, "required", single, before, after, abandoned, programs
    )
