"""Remake stale units, and let nothing of an earlier or a failed build pass for current."""

import fcntl
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from crosskern.build import ninja, stamp
from crosskern.build.engine import Made, Unit
from crosskern.errors import CrosskernError
from crosskern.places import cache_folder, write_if_changed
from crosskern.progress import log, working

T = TypeVar("T")

OBJECTS = ".objects"
_STEPS = ".steps.ninja"
_COMMANDS = ".commands.json"


class Plan(msgspec.Struct, Generic[T], frozen=True):
    steps: Sequence[ninja.Step]
    finish: Callable[[], T]  # audits what the steps made, and writes `products`
    explain: Callable[[str], CrosskernError]  # turns what failed steps printed into the error
    products: Sequence[Path] = ()  # removed before a build, and so after a failed one
    generated: Sequence[Path] = ()  # written while planning
    borrowed: Sequence[str | Path] = ()  # the outputs of other units
    reads: Sequence[str | Path] = ()  # a change, or a file where there was none, means a new plan
    tools: Sequence[str | Path] = ()  # a change means compiling everything again
    include_folders: Sequence[Path] = ()  # where a new header could hide the one that was used
    fixed_headers: tuple[str, ...] = ()  # folders that change only together with a tool


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keeps out other threads as well as other processes."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / ".lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            with working("Waiting for another build"):
                fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def remake(workshop: Path, units: Sequence[Unit[T]]) -> dict[Path, Made[T] | CrosskernError]:
    done: dict[Path, Made[T] | CrosskernError] = {}
    attempts: list[_Attempt[T]] = []
    for unit in units:
        try:
            attempts.append(_Attempt(unit, workshop))
        except CrosskernError as error:
            done[unit.folder] = error
    if not attempts:
        return done
    steps = [attempt.unit.folder / _STEPS for attempt in attempts]
    write_if_changed(workshop / ".stale.ninja", ninja.including_text(steps))
    what = units[0].name if len(units) == 1 else f"{len(attempts)} programs"
    printed = ninja.run(workshop / ".stale.ninja", f"Building {what}")
    for attempt in attempts:
        done[attempt.unit.folder] = attempt.conclude(printed)
    if any(attempt.new_steps for attempt in attempts):
        write_indexes(workshop)
    return done


def write_indexes(workshop: Path) -> None:
    """build.ninja and compile_commands.json, for all that has been built here."""
    folders = sorted(path.parent for path in workshop.glob(f"*/{_STEPS}"))
    if folders:
        steps = (folder / _STEPS for folder in folders)
        write_if_changed(workshop / "build.ninja", ninja.including_text(steps))
        lists = (path.read_bytes()[1:-1] for path in sorted(workshop.glob(f"*/{_COMMANDS}")))
        commands = b"[" + b",".join(filter(None, lists)) + b"]"
        write_if_changed(workshop / "compile_commands.json", msgspec.json.format(commands))


class _Attempt(Generic[T]):
    def __init__(self, unit: Unit[T], workshop: Path) -> None:
        self.unit = unit
        self.our_places = (f"{workshop}/", f"{cache_folder('build')}/")
        last = stamp.load(unit.folder)
        self.started = stamp.begin(unit.folder)
        # Marked before they are read: an edit made during the build then counts as a change.
        known = {*map(str, unit.sources), *(last.inputs if last else ())}
        self.marks = {path: stamp.mark(path, self.started) for path in known}
        try:
            self.plan = plan = unit.plan()
        except CrosskernError:
            if last:
                _remove(self._own(last.outputs, but=last.generated))
                stamp.save(unit.folder, msgspec.structs.replace(last, key=""))
            raise
        self.compiles = [step for step in plan.steps if step.compiles]
        self.links = [step.output for step in plan.steps if not step.compiles]
        kept = [*plan.generated, *(step.output for step in self.compiles)]
        _remove([*self.links, *plan.products, *self._own(last.outputs if last else (), but=kept)])
        self._remove_stale_objects(last)
        commands = msgspec.json.encode(ninja.compile_commands(plan.steps, unit.folder))
        write_if_changed(unit.folder / _COMMANDS, commands)
        steps = os.fsencode(ninja.steps_text(plan.steps, workshop))
        self.new_steps = write_if_changed(unit.folder / _STEPS, steps) or not last

    def _own(self, paths: Iterable[str], but: Iterable[str | Path]) -> list[Path]:
        inside = f"{self.unit.folder}/"
        return [Path(path) for path in {*paths} - {*map(str, but)} if path.startswith(inside)]

    def _remove_stale_objects(self, last: stamp.Stamp | None) -> None:
        """Ninja notices a new command and a newer file, and these are the other changes."""
        if last is None or last.tools != tuple(map(str, self.plan.tools)):
            shutil.rmtree(self.unit.folder / OBJECTS, ignore_errors=True)
            return
        changed = stamp.Checker().changed(last)
        appeared = any(last.inputs.get(path) == stamp.ABSENT for path in changed)
        everything = appeared or not changed.isdisjoint(last.tools)
        for step in self.compiles:
            used = (str(step.output), *map(str, step.inputs), *ninja.dependencies(step))
            if everything or used[0] not in last.outputs or not changed.isdisjoint(used):
                step.output.unlink(missing_ok=True)

    def conclude(self, printed: dict[Path, ninja.Printed]) -> Made[T] | CrosskernError:
        plan = self.plan
        said = [printed[step.output] for step in plan.steps if step.output in printed]
        try:
            if failures := [each.text for each in said if each.failed]:
                raise plan.explain("\n".join(dict.fromkeys(failures)))
            result = plan.finish()
        except CrosskernError as error:
            _remove([*self.links, *plan.products])
            self._stamp("", None)
            return error
        for text in dict.fromkeys(each.text for each in said):
            log.warning("%s", text)
        saved = self._stamp(self.unit.key, result)
        return Made(result, list(saved.inputs), list(saved.outputs), fresh=True)

    def _stamp(self, key: str, result: T | None) -> stamp.Stamp:
        plan = self.plan
        ours = (*(step.output for step in plan.steps), *plan.products, *plan.generated)
        outputs = {str(path): stamp.status(path) for path in (*ours, *plan.borrowed)}
        compiled = {path for step in self.compiles for path in ninja.dependencies(step)}
        compiled = {path for path in compiled if not path.startswith(plan.fixed_headers)}
        sources = (path for step in plan.steps for path in step.inputs)
        read = {*compiled, *map(str, (*sources, *plan.reads, *plan.tools, *self.unit.sources))}
        read |= hiding_places(compiled - set(map(str, self.unit.sources)), plan.include_folders)
        saved = stamp.Stamp(
            key=key,
            inputs={path: self._mark(path) for path in sorted(read - outputs.keys())},
            outputs=outputs,
            generated=tuple(map(str, plan.generated)),
            tools=tuple(map(str, plan.tools)),
            result=msgspec.Raw(msgspec.json.encode(result, enc_hook=str)),
        )
        stamp.save(self.unit.folder, saved)
        return saved

    def _mark(self, path: str) -> str:
        if path in self.marks:
            return self.marks[path]
        mark = stamp.mark(path, self.started)
        edited_meanwhile = stamp.changed_at(stamp.status(path)) >= self.started
        return stamp.UNKNOWN if edited_meanwhile and not path.startswith(self.our_places) else mark


def hiding_places(used: Iterable[str | Path], search: Sequence[Path]) -> set[str]:
    """Where a file would be found before one of `used`, if somebody put it there."""
    folders = [f"{folder}/" for folder in search]
    return {
        earlier + path.removeprefix(folder)
        for path in map(str, used)
        for position, folder in enumerate(folders)
        if path.startswith(folder)
        for earlier in folders[:position]
    }


def _remove(paths: Iterable[Path]) -> None:
    for path in paths:
        path.unlink(missing_ok=True)
