"""Notice when files are saved, however the editor goes about it."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Self

from crosskern.build.stamp import ABSENT, changed_at, status

Stamps = dict[str, str]

QUIET_MS = 3  # an editor's steps within one save lie closer together than this
LOOK_MS = 250  # for shared folders and others that send no events
HALF_SAVED_SECONDS = 0.3  # how long a file may be empty or missing in the middle of a save

_CLOCK_TICK_NS = 20_000_000


class Superseded(KeyboardInterrupt):
    """A newer save has made the work pointless. All code already tidies up after Ctrl-C."""


class Saves:
    """Events only say when to look. What counts is whether a file's status has changed."""

    def __init__(self, files: Callable[[], Iterable[str]]) -> None:
        self._files = files
        self._stamps: Stamps = {}
        self._marked = 0
        self._folders: set[str] = set()
        self._stirred = threading.Event()
        self._stop = threading.Event()
        self._listener: threading.Thread | None = None
        self._impatient_from: float | None = None

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            self._handler = signal.signal(signal.SIGUSR1, self._supersede)
        return self

    def __exit__(self, *error: object) -> None:
        self._stop_listening()
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGUSR1, self._handler)

    def mark(self) -> set[str]:
        """Call it before reading the files. Returns those that changed since the last call."""
        self._marked, before = time.time_ns(), self._stamps
        self._stamps = self._look()
        self._listen()
        return {path for path, _ in self._stamps.items() ^ before.items()}

    def moved_on(self) -> bool:
        """Whether what was read since `mark` may be out of date, files found since included."""
        now = self._look()
        for path in now.keys() - self._stamps.keys():
            if changed_at(now[path]) > self._marked - _CLOCK_TICK_NS:
                return True
        if self._differ():
            return True
        self._stamps = now
        self._listen()
        return False

    def wait(self, seconds: float = float("inf")) -> bool:
        """Whether a save was completed in that time."""
        deadline = time.monotonic() + seconds
        while self._look() == self._stamps:
            if time.monotonic() > deadline:
                return False
            self._stirred.wait(LOOK_MS / 1000)
            self._stirred.clear()
        deadline = time.monotonic() + HALF_SAVED_SECONDS
        while self._half_saved() and time.monotonic() < deadline:
            self._stirred.wait(0.02)
            self._stirred.clear()
        return True

    @contextmanager
    def impatient(self, after: float) -> Iterator[None]:
        """Once the block has run for `after` seconds, a save raises Superseded in it."""
        if threading.current_thread() is threading.main_thread():
            self._impatient_from = time.monotonic() + after
        try:
            yield
        finally:
            self._impatient_from = None

    def _supersede(self, *_: object) -> None:
        if self._is_impatient():
            self._impatient_from = None
            raise Superseded

    def _is_impatient(self) -> bool:
        return (since := self._impatient_from) is not None and time.monotonic() > since

    def _look(self) -> Stamps:
        return {path: status(path) for path in self._files()}

    def _differ(self) -> bool:
        return any(status(path) != stamp for path, stamp in self._stamps.items())

    def _half_saved(self) -> bool:
        def hollow(stamp: str) -> bool:
            return stamp == ABSENT or stamp.split()[1] == "0"

        return any(hollow(status(path)) and not hollow(old) for path, old in self._stamps.items())

    def _listen(self) -> None:
        """To folders, as a file that is replaced by a rename takes its watch with it."""
        wanted = {os.path.dirname(path) for path in self._stamps}
        if wanted <= self._folders:
            return
        self._stop_listening()
        self._folders |= wanted
        self._listener = threading.Thread(target=self._pass_events, daemon=True)
        self._listener.start()

    def _stop_listening(self) -> None:
        if self._listener:
            self._stop.set()
            self._listener.join()
            self._stop.clear()

    def _pass_events(self) -> None:
        import watchfiles

        while not self._stop.is_set():
            with suppress(OSError, RuntimeError):  # a folder went, or no watches are left
                for _ in watchfiles.watch(
                    *filter(os.path.isdir, list(self._folders)),
                    watch_filter=None,
                    debounce=LOOK_MS,
                    step=QUIET_MS,
                    stop_event=self._stop,
                    rust_timeout=LOOK_MS,
                    yield_on_timeout=True,
                    recursive=False,
                    ignore_permission_denied=True,
                ):
                    self._stir()
            if not self._stop.wait(LOOK_MS / 1000):
                self._stir()

    def _stir(self) -> None:
        self._stirred.set()
        if self._is_impatient() and self._differ():
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGUSR1)
