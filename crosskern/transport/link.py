"""paramiko's connection, made quick, bounded in memory, and able to notice a board that is gone."""

import socket
import threading
import time
from collections import deque
from contextlib import suppress
from typing import Any

import paramiko
from paramiko.common import (
    cMSG_CHANNEL_CLOSE,
    cMSG_CHANNEL_REQUEST,
    cMSG_CHANNEL_WINDOW_ADJUST,
    cMSG_GLOBAL_REQUEST,
)
from paramiko.packet import Packetizer

from crosskern.transport.failures import MISSED_PINGS, PING_SECONDS
from crosskern.transport.helpers import in_background

# Enough to fill a gigabit link at 100 ms. It is also the most that one command's output can queue.
WINDOW = 16 << 20
_LARGEST_PACKET = 1 << 18

Stream = socket.socket | paramiko.Channel


class WatchedStream:
    """Stands in for the socket. Reads ahead, and fails once a ping has gone unanswered."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._is_tcp = isinstance(stream, socket.socket) and stream.family != socket.AF_UNIX
        self._ahead = b""
        self._used = 0
        self.heard_at = time.monotonic()
        self.pinged_at: float | None = None
        self.settimeout = stream.settimeout
        self._closed = False
        self.unannounced: set[Inbox] = set()

    def recv(self, most: int) -> bytes:
        if self._used == len(self._ahead):
            while self.unannounced:
                self.unannounced.pop().announce()
            try:
                self._ahead, self._used = self._stream.recv(_LARGEST_PACKET), 0
            except TimeoutError:
                self._check_for_life()
                raise
            self.heard_at, self.pinged_at = time.monotonic(), None
            # sshd keeps Nagle on until a command runs, and a late ACK then costs 40 ms.
            if self._is_tcp and len(self._ahead) < 4096:
                self._stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)  # type: ignore[union-attr]
        piece = self._ahead[self._used : self._used + most]
        self._used += len(piece)
        return piece

    def send(self, data: bytes) -> int:
        try:
            return self._stream.send(data)
        except TimeoutError:
            self._check_for_life()
            raise

    def _check_for_life(self) -> None:
        pinged_at = self.pinged_at
        if pinged_at and time.monotonic() - pinged_at > PING_SECONDS * MISSED_PINGS:
            self.close()
            raise ConnectionAbortedError(0, "no answer")

    def close(self) -> None:
        self._closed = True
        with suppress(OSError, EOFError):
            self._stream.shutdown(socket.SHUT_RDWR)  # Wakes the thread that is reading.
        with suppress(EOFError):
            self._stream.close()


class _BoundedPacketizer(Packetizer):
    def read_all(self, n: int, check_rekey: bool = False) -> bytes:
        if n > 2 * _LARGEST_PACKET:
            raise paramiko.SSHException(f"the server announced a packet of {n:,} bytes")
        return super().read_all(n, check_rekey)


class Inbox:
    """Replaces a channel's buffer, which copies all that it holds on every read.

    Waking the reader costs more than a packet does, so it is left to whoever empties `unannounced`.
    """

    def __init__(self, unannounced: "set[Inbox]") -> None:
        self._unannounced = unannounced
        self._pieces: deque[bytes] = deque()
        self._size = 0
        self._closed = False
        self._changed = threading.Condition()

    def feed(self, data: bytes) -> None:
        with self._changed:
            self._size += len(data)
            if self._size > WINDOW:
                raise paramiko.SSHException("the server sent more than it was allowed to")
            if data:
                self._pieces.append(data)
                self._unannounced.add(self)

    def announce(self) -> None:
        with self._changed:
            self._changed.notify()

    def read(self, most: int, timeout: float | None = None) -> bytes:
        """Whole packets, until there are `most` bytes or more."""
        with self._changed:
            if not self._changed.wait_for(lambda: self._pieces or self._closed, timeout):
                raise TimeoutError
            taken, before = [], self._size
            while self._pieces and before - self._size < most:
                taken.append(self._pieces.popleft())
                self._size -= len(taken[-1])
        return b"".join(taken)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def __len__(self) -> int:
        return self._size


class _Gate:
    """Stands between a channel and its connection, and lets nothing follow the channel's CLOSE.

    paramiko's thread can answer a CLOSE while another thread is about to send on that channel,
    and dropbear takes the late message as a reason to hang up.
    """

    def __init__(self, link: "Link") -> None:
        self._link = link
        self._lock = threading.Lock()
        self.shut = False
        self.gone = threading.Event()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._link, name)

    def _unlink_channel(self, number: int) -> None:
        self._link._unlink_channel(number)  # type: ignore[attr-defined]
        self.gone.set()

    def _send_user_message(self, message: paramiko.Message) -> None:
        if threading.current_thread() is self._link and not self._link.clear_to_send.is_set():
            # New keys are being agreed, which only this thread can finish.
            in_background(lambda: self._send_user_message(message))
            return
        with self._lock:
            if not self.shut:
                self.shut = message.asbytes()[:1] == cMSG_CHANNEL_CLOSE
                self._link._send_user_message(message)  # type: ignore[attr-defined]


class Link(paramiko.Transport):
    """`key_kinds` are the kinds of host key that we already know, to be asked for first."""

    def __init__(self, stream: WatchedStream, key_kinds: list[str], **options: Any) -> None:
        super().__init__(
            stream,  # type: ignore[arg-type]
            default_window_size=WINDOW,
            default_max_packet_size=_LARGEST_PACKET // 2,  # Python pays by the packet.
            packetizer_class=_BoundedPacketizer,
            **options,
        )
        self._stream = stream
        choices = self.get_security_options()
        choices.ciphers = sorted(choices.ciphers, key=lambda name: "gcm" not in name)
        choices.key_types = sorted(
            choices.key_types,
            key=lambda name: ("ssh-rsa" if name.startswith("rsa-") else name) not in key_kinds,
        )

    def keep_watch(self) -> None:
        threading.Thread(target=self._ping_when_quiet, daemon=True).start()

    def _ping_when_quiet(self) -> None:
        # paramiko's own keepalive asks for no reply, so it cannot tell that nobody is there.
        stream = self._stream
        while self.is_active():
            if not stream.pinged_at and time.monotonic() - stream.heard_at > PING_SECONDS:
                stream.pinged_at = time.monotonic()
                with suppress(EOFError, paramiko.SSHException):
                    _tell(self, cMSG_GLOBAL_REQUEST, "keepalive@openssh.com", True)
            self.join(0.5)

    def _parse_channel_open_success(self, message: paramiko.Message) -> None:
        # Here, on paramiko's thread, because the very next message may already be for the channel.
        if channel := self._channels.get(message.get_int()):  # type: ignore[attr-defined]
            channel.in_buffer = Inbox(self._stream.unannounced)
            channel.in_stderr_buffer = Inbox(self._stream.unannounced)
            channel.transport = _Gate(self)
        message.rewind()
        super()._parse_channel_open_success(message)  # type: ignore[misc]

    def open_shell(self, command: str) -> paramiko.Channel:
        """Like exec_command, without the round trip that waits to hear that it was accepted."""
        channel = self.open_session(timeout=60)
        _tell(channel.transport, cMSG_CHANNEL_REQUEST, channel.remote_chanid, "exec", True, command)
        return channel

    def closed_in_order(self, channel: paramiko.Channel) -> bool:
        return isinstance(channel.transport, _Gate) and channel.transport.shut

    def await_close(self, channel: paramiko.Channel, timeout: float | None) -> None:
        """The server's own CLOSE, which follows the end of the command."""
        if isinstance(channel.transport, _Gate) and self.is_active():
            channel.transport.gone.wait(timeout)

    def acknowledge(self, channel: paramiko.Channel, size: int) -> None:
        """Let the server send more, now that `size` bytes have been taken from a buffer."""
        if credit := channel._check_add_window(size):  # type: ignore[attr-defined]
            with suppress(EOFError, paramiko.SSHException):
                _tell(channel.transport, cMSG_CHANNEL_WINDOW_ADJUST, channel.remote_chanid, credit)


def _tell(connection: Any, kind: bytes, *fields: str | int | bool) -> None:
    message = paramiko.Message()
    message.add_byte(kind)
    message.add(*fields)
    connection._send_user_message(message)
