"""The ssh of a ticket, as much of a transport's Process as the supervisor's client needs."""

import os


def take_turn(path: str) -> int:
    """Wait until no other test uses the connection. The turn lasts while the result is open.

    dropbear 2022.83 aborts if one command ends as another starts, as they do under `ctest -j`.
    """
    import fcntl

    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    fcntl.flock(descriptor, fcntl.LOCK_EX)
    os.ftruncate(descriptor, 0)
    return descriptor


class Link:
    stderr = b""

    def __init__(self, launcher: list[str], turn: str) -> None:
        # As its standard error, ssh keeps the turn until the command has really ended.
        errors = take_turn(turn) if turn else os.open(os.devnull, os.O_WRONLY)
        (child_in, self._input), (self._output, child_out) = os.pipe(), os.pipe()
        streams = [
            (os.POSIX_SPAWN_DUP2, child_in, 0),
            (os.POSIX_SPAWN_DUP2, child_out, 1),
            (os.POSIX_SPAWN_DUP2, errors, 2),
        ]
        # A `local` board starts in the home folder. Its own session keeps Ctrl-C for us alone.
        here = os.getcwd()
        os.chdir(os.path.expanduser("~"))
        try:
            os.posix_spawnp(launcher[0], launcher, os.environ, file_actions=streams, setsid=True)
        finally:
            os.chdir(here)
            os.close(errors)
        os.close(child_in)
        os.close(child_out)
        self._reader = os.fdopen(self._output, "rb")

    def start(self, script: bytes, arguments: list[str], answer: bytes) -> bool:
        """False if the board is no longer as the ticket has it; nothing has run then."""
        quoted = (word.replace("'", "'\\''").replace("\n", "'\"$newline\"'") for word in arguments)
        try:
            self.write(script + os.fsencode("".join(f" '{word}'" for word in quoted) + "\n"))
        except BrokenPipeError:
            return False
        import crosskern.runner.streams  # noqa: F401 - while the board is at work

        for _ in range(1000):
            line = self._reader.readline(1 << 16)
            if not line or line == answer + b"\n":
                return bool(line)
        self.close_input()
        return False

    def write(self, data: bytes | memoryview) -> None:
        while data:
            data = data[os.write(self._input, data) :]

    def close_input(self) -> None:
        descriptor, self._input = self._input, -1
        if descriptor >= 0:
            os.close(descriptor)

    def read(self, most: int, timeout: float | None = None) -> bytes:
        """Nothing: the supervisor cleans up after the end of its input without being watched."""
        return b""

    def read_into(self, buffer: memoryview, timeout: float | None = None) -> None:
        """A test has no deadline of ours, and ssh itself notices a board that is gone."""
        if self._reader.readinto(buffer) != len(buffer):
            raise ConnectionError

    def close(self) -> None:
        self.close_input()
