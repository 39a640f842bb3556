"""A script on the board: buffered reads, deadlines and the end of start-up noise, on any wire."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache

from crosskern.errors import CrosskernError, TimedOut, Unreachable
from crosskern.text import printable
from crosskern.transport.base import Process, Sink
from crosskern.transport.launch import GREETING, PING
from crosskern.transport.wire import KILLED, SSH_FAILED, Deadline, Refused, Wire

KEPT_ERRORS = 1 << 16
_MOST_NOISE = 1 << 20
_LOGIN_SECONDS = 60


class ShellProcess(Process):
    """Begins as a waiting launcher; `launch` gives it a script."""

    def __init__(
        self,
        wire: Wire,
        address: str,
        stop: Callable[[int], None],
        on_end: Callable[[], None],
        before_noisy_end: Callable[[Wire], None],
    ) -> None:
        self._wire = wire
        self._address = address
        self._stop = stop
        self._on_end = cache(on_end)  # Once, however often `wait` is called.
        self._before_noisy_end = cache(lambda: before_noisy_end(wire))
        self._noisy = False  # Start-up files printed something before the greeting.
        self._pending = memoryview(b"")
        self._line = bytearray()
        self._noise = bytearray()
        self._pid: int | None = None
        self._opening = threading.Lock()
        self._errors = b""
        self._on_stderr: Sink | None = None
        self._errors_reader = threading.Thread(target=self._read_errors, daemon=True)
        self._errors_reader.start()

    @property
    def ended(self) -> bool:
        return self._wire.ended

    def launch(self, request: bytes, on_stderr: Sink | None) -> None:
        self._on_stderr = on_stderr
        with suppress(BrokenPipeError):  # The first read or wait says why there is no shell.
            self.write(request)

    def await_acceptance(self, estimate: float) -> None:
        self._wire.await_acceptance(estimate)

    def await_greeting(self) -> str:
        """Pass over what start-up files print. Returns the name of the launcher's parent."""
        deadline = Deadline(_LOGIN_SECONDS)
        with suppress(BrokenPipeError):
            self.write(b"\n")
        try:
            while len(self._noise) <= _MOST_NOISE:
                line = self._next_line(_MOST_NOISE, deadline)
                noise, greeted, server = line.partition(GREETING)
                if greeted:
                    if noise or self._noise:
                        self._noisy = True
                    return server.decode(errors="replace")
                self._noise += line + b"\n"
        except TimedOut:
            raise self._no_shell(f"did not run sh within {_LOGIN_SECONDS} s") from None
        except EOFError:
            with suppress(TimeoutError):
                if not self._noise and self._wire.wait(2) in (SSH_FAILED, KILLED):
                    raise Refused from None
            raise self._no_shell("ended before it ran sh") from None
        raise self._no_shell("printed more than 1 MiB before it ran sh")

    def ping(self) -> float:
        """The seconds that a word with the waiting launcher takes."""
        began = time.monotonic()
        with suppress(BrokenPipeError, EOFError):
            self.write(PING)
            self._next_line(1, Deadline(_LOGIN_SECONDS))
        return time.monotonic() - began

    def write(self, data: bytes | memoryview) -> None:
        if view := memoryview(data):
            self._wire.send(view.cast("B"))

    def close_input(self) -> None:
        self._let_go()
        self._wire.send_end()

    def read(self, most: int, timeout: float | None = None) -> bytes:
        deadline = Deadline(timeout)
        self._open(deadline)
        if self._line:  # Left by a read_line that timed out.
            self._pending, self._line = memoryview(self._line + self._pending), bytearray()
        return bytes(self._take(most, deadline))

    def read_into(self, buffer: memoryview, timeout: float | None = None) -> None:
        if not buffer.nbytes:
            return
        deadline = Deadline(timeout)
        space = buffer.cast("B")
        piece: bytes | memoryview = self.read(len(space), timeout)
        while piece:
            space[: len(piece)] = piece
            if not (space := space[len(piece) :]):
                return
            piece = self._take(len(space), deadline)
        raise EOFError(f"the output ended {len(space):,} bytes early")

    def read_line(self, most: int = 65536, timeout: float | None = None) -> bytes:
        deadline = Deadline(timeout)
        self._open(deadline)
        return self._next_line(most, deadline)

    def wait(self, timeout: float | None = None) -> int:
        deadline = Deadline(timeout)
        self._open(deadline)
        try:
            status = self._wire.wait(deadline.left())
        except TimeoutError:
            raise self._late(deadline) from None
        self._on_end()
        self._errors_reader.join(2)  # Something left in the background may hold it open.
        return status

    @property
    def stderr(self) -> bytes:
        return self._errors

    def kill(self) -> None:
        with suppress(CrosskernError):
            self._stop(self._open(Deadline(3)))

    def close(self) -> None:
        self._let_go()
        self._wire.close()

    def _let_go(self) -> None:
        if self._noisy:
            self._before_noisy_end()

    def _take(self, most: int, deadline: Deadline) -> memoryview:
        if not self._pending:
            try:
                self._pending = memoryview(self._wire.receive(deadline.left()))
            except TimeoutError:
                raise self._late(deadline) from None
        piece, self._pending = self._pending[:most], self._pending[most:]
        return piece

    def _next_line(self, most: int, deadline: Deadline) -> bytes:
        """A line longer than `most` comes in pieces."""
        while (end := self._line.find(b"\n", 0, most + 1)) < 0 and len(self._line) <= most:
            if not self._pending:
                self._take(0, deadline)
            if not self._pending:
                raise EOFError("the output ended before the line did")
            ahead = bytes(self._pending[:1024])
            self._line += self._take(ahead.find(b"\n") + 1 or len(ahead), deadline)
        line = bytes(self._line[: most if end < 0 else end])
        del self._line[: most if end < 0 else end + 1]
        return line

    def _open(self, deadline: Deadline) -> int:
        """The script's process id, which comes before its own output."""
        if self._pid is None:
            left = deadline.left()
            if not self._opening.acquire(timeout=-1 if left is None else left):
                raise self._late(deadline)
            try:
                if self._pid is None:
                    self._pid = int(self._next_line(20, deadline))
            except (EOFError, ValueError):
                raise self._no_shell("could not start a command") from None
            finally:
                self._opening.release()
        return self._pid

    def _read_errors(self) -> None:
        greeted = False
        while data := self._wire.receive_errors():
            if not greeted:
                noise, found, data = (self._errors + data).partition(GREETING + b"\n")
                greeted = bool(found)
                if greeted and noise:
                    self._noisy = True
                self._errors = b"" if greeted else noise[-KEPT_ERRORS:]
            if data:
                self._errors = (self._errors + data)[-KEPT_ERRORS:]
                if self._on_stderr:
                    try:
                        self._on_stderr(data)
                    except OSError:  # Its reader has gone; the command must not stall on that.
                        self._on_stderr = None

    def _late(self, deadline: Deadline) -> TimedOut:
        return TimedOut(f"a command on {self._address} took more than {deadline.seconds:.3g} s")

    def _no_shell(self, what: str) -> Unreachable:
        self._errors_reader.join(1)
        said = bytes(self._noise + self._line)[-1000:] + self._errors[-1000:]
        return Unreachable(
            f"the login to {self._address} worked, but its shell {what}",
            "the account needs a login shell that runs commands, and `sh` on its PATH",
            detail=printable(said.decode(errors="replace")),
        )
