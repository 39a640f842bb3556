"""Everything that the tasks print. Results go to standard output, the rest to standard error."""

import logging
import os
import sys
from contextvars import ContextVar
from typing import TextIO

import msgspec

from crosskern import progress
from crosskern.errors import CrosskernError
from crosskern.tasks.meters import Meters
from crosskern.tasks.outcome import Record
from crosskern.text import printable

lane_name: ContextVar[str] = ContextVar("lane_name", default="")  # the board, in a fleet

_RED, _YELLOW, _DIM = "31", "33", "2"
_LONGEST_LINE = 1 << 16


class Terminal(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.json = False
        self._last_error: CrosskernError | None = None
        self._unfinished: dict[tuple[str, TextIO], bytes] = {}  # each board's last part of a line
        self._meters = Meters(self.note, lane_name.get)

    def start(self, *, json: bool, verbose: bool) -> None:
        self.json = json
        progress.log.addHandler(self)
        progress.log.setLevel(logging.DEBUG if verbose else logging.INFO)
        progress.log.propagate = False
        progress.displays[:] = [self._meters.show]

    def emit(self, record: logging.LogRecord) -> None:
        colour = {logging.DEBUG: _DIM, logging.INFO: ""}.get(record.levelno, _YELLOW)
        self._write(sys.stderr, record.getMessage(), colour)

    def note(self, text: str) -> None:
        self._write(sys.stderr, text)

    def summary(self, text: str) -> None:
        self._write(sys.stderr if self.json else sys.stdout, text)

    def show(self, record: Record) -> None:
        outcome = record.outcome
        with self._meters.paused():
            for stream in (sys.stdout, sys.stderr):
                left = self._unfinished.pop((lane_name.get(), stream), b"")
                self._write(stream, left.decode(errors="replace"))
            if self.json:
                line = msgspec.json.encode(record.as_json(), enc_hook=_plain).decode()
                # Inside JSON strings, the controls that it leaves raw mean the same when escaped.
                self._put(sys.stdout, printable(line, lambda code: f"\\u{code:04x}") + "\n")
            else:
                self._write(sys.stdout, outcome.text)
            # One cause that stops several programs is told once.
            if outcome.error and outcome.error is not self._last_error:
                self._last_error = outcome.error
                headline, _, rest = str(outcome.error).partition("\n")
                self._write(sys.stderr, f"error: {headline}", _RED)
                self._write(sys.stderr, rest)

    def pass_on(self, data: bytes, *, stderr: bool = False) -> None:
        """A program's own output as it comes: exact in a pipe, harmless on a terminal."""
        stream = sys.stderr if stderr or self.json else sys.stdout
        if lane := lane_name.get():
            data = self._unfinished.pop((lane, stream), b"") + data
            end = len(data) if len(data) > _LONGEST_LINE else data.rfind(b"\n") + 1
            self._unfinished[lane, stream] = data[end:]
            self._write(stream, data[:end].decode(errors="replace").removesuffix("\n"))
        elif stream.isatty():
            self._put(stream, printable(data.decode(errors="replace")))
        else:
            self._put(stream, data)

    @property
    def can_ask(self) -> bool:
        return sys.stdin is not None and sys.stdin.isatty()

    def ask(self, prompt: str, secret: bool) -> str:
        from getpass import getpass

        prompt = _prefix() + printable(prompt)
        with self._meters.paused():
            try:
                if secret:
                    return getpass(prompt)
                self._put(sys.stderr, prompt)
                return input()
            except EOFError:
                return ""

    def _write(self, stream: TextIO, text: str, colour: str = "") -> None:
        if not text:
            return
        prefix = _prefix()
        text = "\n".join(prefix + line for line in printable(text).split("\n"))
        if colour and stream.isatty() and not os.environ.get("NO_COLOR"):
            text = f"\x1b[{colour}m{text}\x1b[0m"
        self._put(stream, text + "\n")

    def _put(self, stream: TextIO, data: str | bytes) -> None:
        with self._meters.paused():
            try:
                if isinstance(data, str):
                    data = data.encode(stream.encoding, "backslashreplace")
                stream.flush()
                stream.buffer.write(data)
                stream.buffer.flush()
            except BrokenPipeError:  # the reader left, as `head` does; the work goes on
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _prefix() -> str:
    return f"[{lane_name.get()}] " if lane_name.get() else ""


def _plain(value: object) -> object:
    return value.tolist() if hasattr(value, "tolist") else str(value)


terminal = Terminal()
