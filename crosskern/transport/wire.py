"""The raw streams of one command, which is all that a kind of transport has to supply."""

import time
from typing import Protocol

# How a session looks that ended with no exit status: through ssh, and through paramiko.
SSH_FAILED = 255
KILLED = 128 + 9


class Refused(Exception):
    """The server did not start the command, and may well do so if asked again."""


class Wire(Protocol):
    """A passed timeout raises TimeoutError; a lost board raises Unreachable."""

    def await_acceptance(self, estimate: float) -> None:
        """Wait until the server has taken or refused the command; failing that, for `estimate`."""

    def send(self, data: memoryview) -> None:
        """Send everything, or raise BrokenPipeError."""

    def send_end(self) -> None: ...

    def receive(self, timeout: float | None) -> bytes:
        """Whatever output has come; nothing at its end."""

    def receive_errors(self) -> bytes:
        """Block for standard error; nothing at its end. Never raises."""

    def wait(self, timeout: float | None) -> int: ...

    def await_end(self, timeout: float | None) -> None:
        """Wait until the server is done with the command, also after `close`. Never raises."""

    @property
    def ended(self) -> bool: ...

    def close(self) -> None: ...


class Deadline:
    """One timeout, spread over several waits."""

    def __init__(self, seconds: float | None) -> None:
        self.seconds = seconds
        self._end = None if seconds is None else time.monotonic() + seconds

    def left(self) -> float | None:
        return None if self._end is None else max(0.0, self._end - time.monotonic())

    @property
    def passed(self) -> bool:
        return self.left() == 0
