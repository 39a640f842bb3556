"""The workstation's side of host_src/tools/supervise.

Every test of a ctest run imports this, so it keeps to the lightest of the standard library.
"""

from __future__ import annotations

import os
import select
import struct
import threading
import time
from contextlib import closing, suppress

from crosskern.errors import CrosskernError, ProgramFailed

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence
    from typing import Protocol

    from crosskern.transport import Sink

    class Channel(Protocol):
        """The part of a transport's Process that is used here."""

        @property
        def stderr(self) -> bytes: ...
        def write(self, data: bytes | memoryview) -> None: ...
        def close_input(self) -> None: ...
        def read(self, most: int, timeout: float | None = None) -> bytes: ...
        def read_into(self, buffer: memoryview, timeout: float | None = None) -> None: ...
        def close(self) -> None: ...


INPUT, INPUT_END, PING, WANTED = range(1, 5)
OUTPUT, ERRORS, TAKEN, WAITING, STARTED, FAILED, ENDED = range(16, 23)
LISTED, LIST_END, DATA, FILE_END = range(23, 27)
EXITED, SIGNALLED, TIMED_OUT = range(3)

LARGEST_FRAME = 1 << 16
_INPUT_WINDOW = 1 << 18
_PAIR = struct.Struct("<II")
_PING_SECONDS = 5
_GRACE_SECONDS = 15


class NotStarted(ProgramFailed):
    """The board refused to start the executable."""


def supervisor_arguments(
    work: str,
    argv: Sequence[str],
    *,
    sent: str = "",
    lock: str = "",
    holder: str = "",
    env: Mapping[str, str] = {},
    timeout: float | None = None,
    collect: bool = False,
) -> list[str]:
    options = {"-w": work, "-s": sent, "-l": lock, "-h": holder, "-t": str(timeout or "")}
    words = [word for pair in options.items() if pair[1] for word in pair]
    words += (word for name, value in env.items() for word in ("-e", f"{name}={value}"))
    return [*words, *(["-c"] if collect else []), "--", *argv]


class Supervised:
    """Leaving the `with` block, for whatever reason, ends the program and all that it started."""

    def __init__(self, process: Channel) -> None:
        self._process = process
        self._writing = threading.Lock()
        self._room = threading.Condition()
        self._unsent = 0
        self._done = threading.Event()

    def __enter__(self) -> Supervised:
        threading.Thread(target=self._ping, daemon=True).start()
        return self

    def __exit__(self, *error: object) -> None:
        self._done.set()
        with self._room:
            self._room.notify()
        with closing(self._process), suppress(CrosskernError, OSError):
            self._process.close_input()
            patience = time.monotonic() + 5
            while self._process.read(1 << 20, 5) and time.monotonic() < patience:
                continue

    def follow(
        self,
        stdout: Sink,
        stderr: Sink,
        waiting: Callable[[str], None],
        *,
        stdin: int | None = None,
        timeout: float | None = None,
    ) -> tuple[int, int]:
        """Pass the streams on until the end: EXITED, SIGNALLED or TIMED_OUT, and a number.

        The board keeps the `timeout`; it is repeated here in case the board does not.
        """
        threading.Thread(target=self._feed, args=[stdin], daemon=True).start()
        deadline = None
        while deadline is None or time.monotonic() < deadline:
            kind, data = self.receive(deadline and deadline - time.monotonic())
            if kind in (OUTPUT, ERRORS):
                began = time.monotonic()
                (stdout if kind == OUTPUT else stderr)(data)
                deadline = deadline and deadline + time.monotonic() - began  # a slow reader's time
            elif kind == TAKEN:
                with self._room:
                    self._unsent -= int.from_bytes(data[:4], "little")
                    self._room.notify()
            elif kind == WAITING:
                waiting(data.decode(errors="replace"))
            elif kind == STARTED:
                deadline = deadline or (timeout and time.monotonic() + timeout + _GRACE_SECONDS)
            elif kind == ENDED and len(data) == _PAIR.size:
                how, number = _PAIR.unpack(data)
                return min(how, TIMED_OUT), number & 255
            else:
                raise garbled()
        return TIMED_OUT, 0

    def receive(self, timeout: float | None) -> tuple[int, bytes]:
        try:
            header = bytearray(_PAIR.size)
            self._process.read_into(memoryview(header), timeout)
            kind, size = _PAIR.unpack(header)
            if size > LARGEST_FRAME:
                raise garbled()
            data = bytearray(size)
            self._process.read_into(memoryview(data), timeout)
        except EOFError:
            raise ProgramFailed(
                "the program's supervisor on the board ended too soon",
                "if the board was shutting down or out of memory, run it again",
                detail=self._process.stderr.decode(errors="replace"),
            ) from None
        if kind == FAILED:
            said = data.decode(errors="replace")
            raise (NotStarted if said.startswith("cannot start") else ProgramFailed)(said)
        return kind, bytes(data)

    def send(self, kind: int, data: bytes = b"") -> None:
        with self._writing, suppress(OSError, ValueError, CrosskernError):  # The reader learns why.
            self._process.write(_PAIR.pack(kind, len(data)) + data)

    def _ping(self) -> None:
        while not self._done.wait(_PING_SECONDS):
            self.send(PING)

    def _feed(self, stdin: int | None) -> None:
        with suppress(OSError):
            while stdin is not None:
                with self._room:
                    while self._unsent > _INPUT_WINDOW - LARGEST_FRAME and not self._done.is_set():
                        self._room.wait()
                ready = select.select([stdin], [], [], 0.1)[0]
                if self._done.is_set():  # What is typed from now on is not the program's.
                    return
                if ready:
                    if not (data := os.read(stdin, LARGEST_FRAME)):
                        break
                    with self._room:
                        self._unsent += len(data)
                    self.send(INPUT, data)
        self.send(INPUT_END)


def signal_name(number: int) -> str:
    import signal

    return next((each.name for each in signal.Signals if each == number), f"signal {number}")


def crash(name: str, number: int, board: str, debug_flags: Sequence[str]) -> ProgramFailed:
    import shlex
    import signal

    meaning = signal.strsignal(number) if 0 < number < signal.NSIG else "unknown"
    return ProgramFailed(
        f"{name} died of {signal_name(number)} ({meaning})",
        f"see where with: {shlex.join(['invoke', 'debug', '--board', board, *debug_flags])}",
    )


def garbled() -> ProgramFailed:
    return ProgramFailed(
        "the board sent something other than the program's output", "run `invoke doctor`"
    )
