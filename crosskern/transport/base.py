"""The small interface behind which every way to reach a board stands."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Self

from msgspec import Struct

Sink = Callable[[bytes], None]
Ask = Callable[[str, bool], str]
"""Puts a prompt to the user; the flag says that the answer is secret."""


class Completed(Struct, frozen=True):
    status: int
    stdout: bytes
    stderr: bytes
    truncated: bool = False


class Process(ABC):
    """A command on the board. One thread may write while another reads.

    A passed `timeout` raises TimedOut; a board that is lost raises Unreachable.
    """

    @abstractmethod
    def write(self, data: bytes | memoryview) -> None:
        """Send all of `data`. Raises BrokenPipeError if the command has ended."""

    @abstractmethod
    def close_input(self) -> None: ...

    @abstractmethod
    def read(self, most: int, timeout: float | None = None) -> bytes:
        """Up to `most` bytes of the command's own output as soon as any come; none at its end."""

    @abstractmethod
    def read_into(self, buffer: memoryview, timeout: float | None = None) -> None:
        """Fill `buffer`, or raise EOFError."""

    @abstractmethod
    def read_line(self, most: int = 65536, timeout: float | None = None) -> bytes:
        """The next line without its newline, or raise EOFError."""

    @abstractmethod
    def wait(self, timeout: float | None = None) -> int:
        """The exit status, which is 128+N after signal N."""

    @property
    @abstractmethod
    def stderr(self) -> bytes:
        """The last 64 KiB of standard error so far."""

    @abstractmethod
    def kill(self) -> None:
        """End the command and all that it started, if the board can still be reached."""

    @abstractmethod
    def close(self) -> None:
        """Close the command's input and let go of it, without waiting."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class Transport(ABC):
    """A connection to one board, safe to use from several threads."""

    address: str

    @abstractmethod
    def start(self, script: str, *args: str, on_stderr: Sink | None = None) -> Process:
        """Run `script` in the board's POSIX `sh` with `args` as $1...; quoting is done here.

        It starts in the home folder and, where the board has `setsid`, leads its own process
        group. What shell start-up files print never shows in the output.
        """

    @abstractmethod
    def run(
        self, script: str, *args: str, stdin: bytes = b"", timeout: float = 60, most: int = 64 << 20
    ) -> Completed:
        """Run to the end, keeping at most `most` bytes. A timeout leaves nothing running."""

    @abstractmethod
    def upload(self, data: bytes | memoryview | Path, path: str, title: str = "") -> None:
        """Write a file whole or not at all, as fast as this server allows.

        Missing folders are made. A Path is read piece by piece. Progress shows `title`, if given.
        """

    @abstractmethod
    def interact(self, command: str | None = None) -> int:
        """Join this process's own standard streams to a login shell or a command line."""

    def overlaps_safely(self) -> bool:
        """False if commands that other processes start on this connection can break it."""
        return True

    def launcher_command(self) -> tuple[list[str], Path | None] | None:
        """How a later process can start a launcher without this object, if it can.

        The command takes `launch.request` on its input. The path is the socket that it needs.
        """
        return None

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
