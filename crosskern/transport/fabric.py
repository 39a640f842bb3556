"""SSH inside this process, over the raw channels of a fabric Connection."""

import os
import termios
import threading
import tty
from contextlib import suppress
from pathlib import Path

import paramiko

from crosskern.errors import CrosskernError, Unreachable
from crosskern.transport import failures
from crosskern.transport.base import Ask
from crosskern.transport.dial import dial
from crosskern.transport.helpers import in_background
from crosskern.transport.launch import LOGIN_COMMAND
from crosskern.transport.link import Link
from crosskern.transport.route import Hop
from crosskern.transport.shell import ShellTransport
from crosskern.transport.upload import size_of
from crosskern.transport.wire import KILLED, Refused, Wire

WORTH_A_LOGIN = 48 << 20
_PIECE = 1 << 15
_READ = 1 << 18
_LINK_ERRORS = (OSError, EOFError, paramiko.SSHException)


class FabricTransport(ShellTransport):
    def __init__(self, route: list[Hop], ask: Ask | None) -> None:
        super().__init__(route[-1].at)
        link = None
        with self.held:
            for hop in route:
                link = dial(hop, link, ask, self.held)
            self.held = self.held.pop_all()
        assert link
        self._link = link
        self._route = route
        self._prepare_spare()

    def upload(self, data: bytes | memoryview | Path, path: str, title: str = "") -> None:
        """dropbear's quick cipher is ChaCha20, which paramiko lacks, so ssh carries big files."""
        carrier = None
        if "dropbear" in self._link.remote_version and size_of(data) >= WORTH_A_LOGIN:
            from crosskern.transport.openssh import OpenSshTransport

            with suppress(CrosskernError):  # Such as a login that would need the password again.
                carrier = OpenSshTransport(self._route, ask=None)
        if carrier:
            with carrier:
                carrier.upload(data, path, title)
        else:
            super().upload(data, path, title)

    def _open_wire(self) -> Wire:
        try:
            return _ChannelWire(self._link, self._link.open_shell(LOGIN_COMMAND), self.address)
        except _LINK_ERRORS:
            raise Refused if self._link.is_active() else failures.lost(self.address) from None

    def _terminal(self) -> int:
        from crosskern.transport.console import write_all

        try:
            channel = self._link.open_session()
            channel.get_pty(os.environ.get("TERM", "vt100"), *os.get_terminal_size(1))
            channel.invoke_shell()
        except _LINK_ERRORS:
            raise Unreachable(
                f"{self.address} gives no terminal", "check that /dev/pts is mounted on it"
            ) from None
        wire = _ChannelWire(self._link, channel, self.address)
        done = threading.Event()
        size, modes = os.get_terminal_size(1), termios.tcgetattr(0)
        try:
            tty.setraw(0, termios.TCSADRAIN)
            in_background(lambda: _pass_keys(wire, done))
            while True:
                with suppress(TimeoutError):
                    if not (output := wire.receive(0.2)):
                        return wire.wait(None)
                    write_all(1, output)
                if size != (size := os.get_terminal_size(1)):
                    with suppress(*_LINK_ERRORS):
                        channel.resize_pty(*size)
        finally:
            done.set()
            termios.tcsetattr(0, termios.TCSADRAIN, modes)
            wire.close()


def _pass_keys(wire: Wire, done: threading.Event) -> None:
    from crosskern.transport.console import typed

    while keys := typed(done):
        wire.send(memoryview(keys))


class _ChannelWire:
    def __init__(self, link: Link, channel: paramiko.Channel, address: str) -> None:
        self._link = link
        self._channel = channel
        self._address = address
        self._closed = False

    def await_acceptance(self, estimate: float) -> None:
        self._channel.event.wait(60)

    def send(self, data: memoryview) -> None:
        with suppress(*_LINK_ERRORS):
            while data and not self.ended and (sent := self._channel.send(bytes(data[:_PIECE]))):
                data = data[sent:]
        if data:
            self._check_link()
            raise BrokenPipeError

    def send_end(self) -> None:
        with suppress(*_LINK_ERRORS):
            self._channel.shutdown_write()

    def receive(self, timeout: float | None) -> bytes:
        # The channel's own timeout would also hold for a thread that writes.
        data: bytes = self._channel.in_buffer.read(_READ, timeout)
        if data:
            self._link.acknowledge(self._channel, len(data))
        elif not self._channel.eof_received:
            self._check_link()
        return data

    def receive_errors(self) -> bytes:
        data: bytes = self._channel.in_stderr_buffer.read(_READ)
        self._link.acknowledge(self._channel, len(data))
        return data

    def wait(self, timeout: float | None) -> int:
        if not self._channel.status_event.wait(timeout):
            raise TimeoutError
        if self._channel.exit_status >= 0:
            return self._channel.exit_status
        self._check_link()
        return KILLED

    def await_end(self, timeout: float | None) -> None:
        self._link.await_close(self._channel, timeout)

    def _check_link(self) -> None:
        if self._closed or self._channel.exit_status >= 0:
            return
        # paramiko closes the channels a moment before it admits that the connection has ended.
        if not self._link.closed_in_order(self._channel):
            self._link.join(0.2)
        if not self._link.is_active():
            raise failures.lost(self._address)

    @property
    def ended(self) -> bool:
        return self._channel.status_event.is_set()

    def close(self) -> None:
        self._closed = True
        with suppress(*_LINK_ERRORS):
            self._channel.close()
