"""Show work that takes a while: live bars on a terminal, a line now and then in a pipe."""

from __future__ import annotations

import atexit
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from crosskern.progress import Advance
from crosskern.text import printable

if TYPE_CHECKING:
    from rich.live import Live

QUIET_SECONDS = 0.7  # quick work shows nothing, and never pays for importing rich
LINE_SECONDS = 10.0
_FRAME_SECONDS = 0.1


class Work:
    def __init__(self, lane: str, what: str, total: int | None, unit: str) -> None:
        self.lane, self.what, self.total, self.unit = lane, what, total, unit
        self.done = 0
        self.began = time.monotonic()
        # Every board of a fleet is always at some step, which is news only once it lasts.
        self.next_line = LINE_SECONDS if lane and total is None else QUIET_SECONDS

    def advance(self, amount: int) -> None:
        self.done += amount

    @property
    def age(self) -> float:
        return time.monotonic() - self.began

    def __str__(self) -> str:
        what = f"[{self.lane}] {self.what}" if self.lane else self.what
        if self.total is None:
            return f"{what} ... {self.age:.0f} s"
        if self.unit.lower() in ("b", "bytes"):
            return f"{what}: {self.done / 1e6:.1f} of {self.total / 1e6:.1f} MB, {self.age:.0f} s"
        return f"{what}: {self.done} of {self.total} {self.unit}".rstrip() + f", {self.age:.0f} s"


class Meters:
    """One thread follows all work. `lane` gives the board that the caller works on, in a fleet."""

    def __init__(self, note: Callable[[str], None], lane: Callable[[], str]) -> None:
        self._note, self._lane = note, lane
        self._screen = threading.RLock()
        self._works: list[Work] = []
        self._drawn: list[Work] = []
        self._live: Live | None = None
        self._following = self._closed = False
        atexit.register(self._close)

    @contextmanager
    def show(self, what: str, total: int | None, unit: str) -> Iterator[Advance]:
        work = Work(self._lane(), what, total, unit)
        with self._screen:
            self._works.append(work)
            if not self._following:
                self._following = True
                threading.Thread(target=self._follow, daemon=True).start()
        try:
            yield work.advance
        finally:
            with self._screen:
                self._works.remove(work)
                if self._drawn and not self._lasting():
                    self._erase()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Have the screen alone, with no bars on it, to write or ask something."""
        with self._screen:
            self._erase()
            yield

    def _close(self) -> None:
        """After Ctrl-C some work is still open, and its bars would leave the cursor hidden."""
        self._closed = True
        if self._drawn:
            with self._screen:
                self._erase()

    def _lasting(self) -> list[Work]:
        """Of each board of a fleet, only the innermost."""
        works = (work for work in self._works if work.age > QUIET_SECONDS)
        return sorted({w.lane or w: w for w in works}.values(), key=lambda work: work.lane)

    def _follow(self) -> None:
        while True:
            time.sleep(_FRAME_SECONDS)
            with self._screen:
                if self._closed or not self._works:
                    self._following = False
                    return
                if works := self._lasting():
                    (self._draw if sys.stderr.isatty() else self._tell)(works)

    def _tell(self, works: list[Work]) -> None:
        for work in works:
            if work.age > work.next_line:
                work.next_line = work.age + LINE_SECONDS
                self._note(str(work))

    def _draw(self, works: list[Work]) -> None:
        from rich.console import Console
        from rich.live import Live
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        self._live = self._live or Live(
            console=Console(stderr=True),
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        rows, room = Table.grid(padding=(0, 1)), max(self._live.console.height - 2, 1)
        for work in works[:room]:
            words = Text(printable(str(work)), no_wrap=True, overflow="ellipsis")
            rows.add_row(ProgressBar(work.total, work.done, width=20), words)
        if len(works) > room:
            rows.add_row("", f"and {len(works) - room} more")
        self._drawn = works
        self._live.start()
        self._live.update(rows, refresh=True)

    def _erase(self) -> None:
        if self._live and self._drawn:
            self._drawn = []
            self._live.update("", refresh=True)
            self._live.stop()
