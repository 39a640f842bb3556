"""A child process of the workstation as a wire: a local shell, or the system's ssh."""

import fcntl
import os
import select
import subprocess
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from crosskern.transport.wire import Deadline

_PIPE_BYTES = 1 << 16
_BULK_BYTES = 1 << 19
# How soon a thread that waits on a pipe sees that another thread has closed the wire.
_GLANCE_SECONDS = 0.1


class ChildWire:
    """`judge` sees the exit status once the child has ended, and may raise Unreachable."""

    def __init__(
        self,
        argv: Sequence[str],
        folder: Path | None = None,
        judge: Callable[[int], None] = lambda status: None,
    ) -> None:
        pipe = subprocess.PIPE
        # Its own session, so that Ctrl-C reaches us alone and we can still clean up through it.
        self._child = subprocess.Popen(
            argv,
            bufsize=0,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            cwd=folder,
            start_new_session=True,
        )
        assert self._child.stdin and self._child.stdout and self._child.stderr
        self._input, self._output = self._child.stdin, self._child.stdout
        self._errors = self._child.stderr
        os.set_blocking(self._input.fileno(), False)
        self._judge = judge
        self._widened: set[int] = set()
        self._sending, self._receiving = threading.Lock(), threading.Lock()
        self._input_ended = self._closed = False
        self._exited = threading.Event()
        # Popen.wait with a timeout polls, which would add milliseconds to every command.
        threading.Thread(target=self._reap, daemon=True).start()

    def _reap(self) -> None:
        self._child.wait()
        self._exited.set()

    def await_acceptance(self, estimate: float) -> None:
        self._exited.wait(estimate)

    def send(self, data: memoryview) -> None:
        with self._sending:
            while data:
                if self._input_ended or self.ended:
                    break
                try:
                    data = data[os.write(self._input.fileno(), data) :]
                except BlockingIOError:
                    self._widen(self._input.fileno())
                    _ready(self._input.fileno(), select.POLLOUT, _GLANCE_SECONDS)
                except BrokenPipeError:
                    break
        if data:
            self._check_why_it_ended()
            raise BrokenPipeError

    def send_end(self) -> None:
        self._input_ended = True
        with self._sending:
            self._input.close()

    def receive(self, timeout: float | None) -> bytes:
        deadline = Deadline(timeout)
        with self._receiving:
            while not self._closed:
                left = deadline.left()
                pause = _GLANCE_SECONDS if left is None else min(left, _GLANCE_SECONDS)
                if _ready(self._output.fileno(), select.POLLIN, pause):
                    pipe = self._output.fileno()
                    data = os.read(pipe, _BULK_BYTES if pipe in self._widened else _PIPE_BYTES)
                    if len(data) == _PIPE_BYTES:
                        self._widen(pipe)
                    if data:
                        return data
                    break
                if deadline.passed:
                    raise TimeoutError
        self._check_why_it_ended()
        return b""

    def _widen(self, pipe: int) -> None:
        """Only a pipe that has filled up, because a user's pipes share one allowance."""
        if pipe not in self._widened:
            self._widened.add(pipe)
            with suppress(OSError):  # A host program widens its own, and by more.
                if fcntl.fcntl(pipe, fcntl.F_GETPIPE_SZ) < _BULK_BYTES:
                    fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _BULK_BYTES)

    def _check_why_it_ended(self) -> None:
        if not self._closed and self._exited.wait(2):
            self.wait(0)

    def receive_errors(self) -> bytes:
        if not (data := self._errors.read(_PIPE_BYTES)):
            self._errors.close()
        return data

    def wait(self, timeout: float | None) -> int:
        if not self._exited.wait(timeout):
            raise TimeoutError
        status = self._child.returncode
        self._judge(status)
        return 128 - status if status < 0 else status

    def await_end(self, timeout: float | None) -> None:
        self._exited.wait(timeout)

    @property
    def ended(self) -> bool:
        return self._exited.is_set()

    def close(self) -> None:
        self._closed = True
        self.send_end()
        with self._receiving:
            self._output.close()


def _ready(descriptor: int, event: int, seconds: float) -> bool:
    poller = select.poll()
    poller.register(descriptor, event)
    return bool(poller.poll(seconds * 1000))
