"""Show work that takes a while: live bars on a terminal, a line now and then in a pipe."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from crosskern.progress import Advance
from crosskern.text import printable

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

QUIET_SECONDS = 0.7  # quick work shows nothing, and never pays for importing rich
LINE_SECONDS = 10.0


class Work:
    def __init__(self, what: str, total: int | None, unit: str) -> None:
        self.what, self.total, self.unit = what, total, unit
        self.done = 0
        self.began = time.monotonic()
        self.ended = threading.Event()

    def advance(self, amount: int) -> None:
        self.done += amount

    def __str__(self) -> str:
        elapsed = f"{time.monotonic() - self.began:.0f} s"
        if self.total is None:
            return f"{self.what} ... {elapsed}"
        if self.unit.lower() in ("b", "bytes"):
            return f"{self.what}: {self.done / 1e6:.1f} of {self.total / 1e6:.1f} MB, {elapsed}"
        return f"{self.what}: {self.done} of {self.total} {self.unit}".rstrip() + f", {elapsed}"


class Meters:
    def __init__(self, note: Callable[[str], None]) -> None:
        self._note = note
        self._bars: Progress | None = None
        self._drawing = threading.RLock()

    @contextmanager
    def show(self, what: str, total: int | None, unit: str) -> Iterator[Advance]:
        work = Work(what, total, unit)
        follow = self._draw if sys.stderr.isatty() else self._tell
        thread = threading.Thread(target=follow, args=(work,), daemon=True)
        thread.start()
        try:
            yield work.advance
        finally:
            work.ended.set()
            thread.join()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Take the bars off the screen while something else is written or asked."""
        with self._drawing:
            if self._bars:
                self._bars.stop()
            yield

    def _tell(self, work: Work) -> None:
        wait = QUIET_SECONDS
        while not work.ended.wait(wait):
            self._note(str(work))
            wait = LINE_SECONDS

    def _draw(self, work: Work) -> None:
        if work.ended.wait(QUIET_SECONDS):
            return
        with self._drawing:
            bars = self._bars = self._bars or _new_bars()
            bar: TaskID = bars.add_task("", total=work.total)
        while not work.ended.is_set():
            with self._drawing:
                bars.start()
                bars.update(
                    bar, description=printable(str(work)), completed=work.done, refresh=True
                )
            work.ended.wait(0.1)
        with self._drawing:
            bars.remove_task(bar)
            bars.stop()


def _new_bars() -> Progress:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    return Progress(
        BarColumn(20),
        TextColumn("{task.description}", markup=False),
        console=Console(stderr=True),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
