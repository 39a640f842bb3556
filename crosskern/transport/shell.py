"""All that transports share, given a way to start the launcher on the board."""

import logging
import math
import os
import threading
import time
from abc import abstractmethod
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from pathlib import Path
from weakref import WeakSet

from crosskern.errors import CrosskernError, TimedOut, Unreachable
from crosskern.progress import log
from crosskern.text import printable
from crosskern.transport import launch
from crosskern.transport.base import Completed, Process, Sink, Transport
from crosskern.transport.helpers import in_background, shell_script
from crosskern.transport.process import ShellProcess
from crosskern.transport.traffic import Traffic
from crosskern.transport.upload import upload
from crosskern.transport.wire import Deadline, Refused, Wire

# Any server takes this much input unread, so it needs no thread to write it.
_SMALL_INPUT = 8192
_REFUSAL_SECONDS = 20
_LONGEST_SILENCE = 1.0
_DROPBEAR_WINDOW = 24 << 10
_MOST_STRIPES = 16


class ShellTransport(Transport):
    keeps_a_spare = True

    def __init__(self, address: str) -> None:
        self.address = address
        self.held = ExitStack()
        """What is let go of, last first, when the transport closes."""
        self._lock = threading.Lock()
        self._processes: WeakSet[ShellProcess] = WeakSet()
        self._spare: Future[ShellProcess] | None = None
        self._started = self._unfinished = 0
        self._opening_seconds = 0.0
        self._round_trip: float | None = None
        self._server: str | None = None
        self._traffic = Traffic()
        self._closed = False

    @abstractmethod
    def _open_wire(self) -> Wire:
        """Start the launcher, or raise Refused."""

    @abstractmethod
    def _terminal(self) -> int:
        """Join this process's terminal to a login shell."""

    def _new_process(self) -> ShellProcess:
        """A launcher that has greeted. No script is sent before that, so trying again is safe.

        OpenSSH refuses an eleventh command until one of ten has ended. dropbear 2022.83, whenever
        a command ends, closes every channel that is not yet running one. It then starts the
        command all the same, and aborts if that prints or ends before we have confirmed the close.
        So unless it is alone, a launcher is kept silent for as long as such a close can take.
        Start-up files that print cannot be kept silent, so there starts and ends are kept apart.
        """
        with self._lock:
            alone = not self._unfinished
            self._unfinished += 1
        patience, pause = Deadline(_REFUSAL_SECONDS), 0.0
        while not patience.passed:
            with suppress(Refused), ExitStack() as unless_greeted, self._traffic.opening():
                began = time.monotonic()
                process = unless_greeted.enter_context(self._open_process())
                if not alone and self._on_dropbear:
                    process.await_acceptance(1.5 * self._opening_seconds)
                self._server = process.await_greeting()
                if alone:
                    self._opening_seconds = min(time.monotonic() - began, _LONGEST_SILENCE)
                unless_greeted.pop_all()
                return process
            # What dropbear started for nothing ends at a time that we never learn.
            with self._lock:
                self._unfinished += 1
            alone = False
            time.sleep(pause)
            pause = min(pause + 0.005, 0.1)
        raise Unreachable(
            f"the SSH server of {self.address} refuses to start another command",
            "run fewer at once, or raise MaxSessions in its sshd_config",
        )

    @property
    def _on_dropbear(self) -> bool:
        return str(self._server).startswith("dropbear")

    def _note_finished(self) -> None:
        with self._lock:
            self._unfinished -= 1
            idle = not self._unfinished
        if idle:
            self._renew_spare()

    def _let_go(self, wire: Wire) -> None:
        if self._on_dropbear and not self._closed:
            self._traffic.let_go(wire)

    def _renew_spare(self) -> None:
        # Most connections run one command, and should not pay for a shell that they never use.
        if self.keeps_a_spare and self._started > 1:
            self._prepare_spare()

    def _open_process(self) -> ShellProcess:
        if not self._closed:
            process = ShellProcess(
                self._open_wire(), self.address, self._stop, self._note_finished, self._let_go
            )
            with self._lock:
                self._processes.add(process)
                if not self._closed:
                    return process
            process.close()
        raise Unreachable(f"the connection to {self.address} has been closed")

    def _prepare_spare(self) -> Future[ShellProcess]:
        """Start the next command's shell now, so that the command itself is a single write."""
        with self._lock:
            if self._spare is None:
                self._spare = in_background(self._new_process)
            return self._spare

    def _take_process(self) -> ShellProcess:
        with self._lock:
            spare, self._spare = self._spare, None
        if not spare or self._closed or (spare.done() and spare.exception()):
            return self._new_process()
        process = spare.result()
        if process.ended:
            process.close()
            return self._new_process()
        return process

    def start(self, script: str, *args: str, on_stderr: Sink | None = None) -> Process:
        request = launch.request(script, args)
        if log.isEnabledFor(logging.DEBUG):
            log.debug("%s$ %s", self.address, printable(launch.summary(script, args)))
        process = self._take_process()
        process.launch(request, on_stderr)
        self._started += 1
        if not self._on_dropbear:  # There it waits until no command can end meanwhile.
            self._renew_spare()
        return process

    def run(
        self, script: str, *args: str, stdin: bytes = b"", timeout: float = 60, most: int = 64 << 20
    ) -> Completed:
        with self.start(script, *args) as process:
            try:
                return _finish(process, stdin, Deadline(timeout), most)
            except TimedOut:
                process.kill()
                raise TimedOut(
                    f"a command on {self.address} took more than {timeout:g} s, and was stopped",
                    detail=printable(launch.summary(script, args)),
                ) from None
            except KeyboardInterrupt:
                process.kill()
                raise

    def _stop(self, pid: int) -> None:
        with self.start(shell_script("stop.sh"), str(pid)) as stopper:
            stopper.wait(10)

    def upload(self, data: bytes | memoryview | Path, path: str, title: str = "") -> None:
        upload(self, data, path, self._stripes, title)

    def _stripes(self, size: int) -> int:
        """dropbear lets only 24 KB travel on a channel at a time, so there several share a file."""
        if size < 4 * _DROPBEAR_WINDOW or (self._server and not self._on_dropbear):
            return 1
        if self._round_trip is None:
            self._measure_round_trip()
        if not self._on_dropbear or not self._round_trip:
            return 1
        waiting = size / _DROPBEAR_WINDOW * self._round_trip
        # Launching a script costs the board about as much again as starting the launcher did.
        each = 2 * max(self._opening_seconds - 2 * self._round_trip, 0.002)
        # n stripes take waiting / n + each * n, which is least at this n.
        return min(round(math.sqrt(waiting / each)), _MOST_STRIPES)

    def _measure_round_trip(self) -> None:
        process = self._take_process()
        self._round_trip = process.ping() if self._on_dropbear else 0
        with self._lock:
            if self._spare is None:
                self._spare = Future()
                self._spare.set_result(process)
                return
        process.close()

    def interact(self, command: str | None = None) -> int:
        from crosskern.transport.console import relay

        if command is None and os.isatty(0) and os.isatty(1):
            return self._terminal()
        return relay(self, 'exec "${SHELL:-sh}" -l' if command is None else command)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            processes = list(self._processes)
        with self.held:
            for process in processes:
                process.close()


def _finish(process: Process, stdin: bytes, deadline: Deadline, most: int) -> Completed:
    def feed() -> None:
        with suppress(BrokenPipeError, CrosskernError):  # The reader learns of either.
            process.write(stdin)
            process.close_input()

    if len(stdin) > _SMALL_INPUT:
        in_background(feed)
    else:
        feed()
    pieces, size = [], 0
    while piece := process.read(1 << 20, deadline.left()):
        if size < most:
            pieces.append(piece[: most - size])
        size += len(piece)
        if deadline.passed:
            raise TimedOut("the output does not end")
    status = process.wait(deadline.left())
    return Completed(status, b"".join(pieces), process.stderr, truncated=size > most)
