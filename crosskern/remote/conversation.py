"""One remote command that answers requests, and may end by becoming a program."""

import os
import shlex
from collections.abc import Iterable, Sequence
from contextlib import suppress

from crosskern.errors import ProgramFailed
from crosskern.progress import log
from crosskern.remote.layout import FORMAT, refusal, script
from crosskern.text import printable
from crosskern.transport import Process, Transport, launch

Call = Sequence[str]
"""A function of our shell scripts, and its arguments."""

_PATIENCE = 900  # Seconds. Hashing and syncing are slow on flash; a lost board is noticed sooner.
_LONGEST_ANSWER = 32 << 20


class Conversation:
    """The remote command starts with the first request."""

    def __init__(self, transport: Transport, folder: str, project: str) -> None:
        self._transport = transport
        self._address = transport.address
        self._token = os.urandom(4).hex()
        self._arguments = (folder, str(FORMAT), project, self._token)
        self._end = f"@ok {self._token}".encode()
        self._loaded: set[str] = set()
        self._process: Process | None = None

    @property
    def process(self) -> Process:
        assert self._process
        return self._process

    def steps(self, calls: Sequence[Call], using: Sequence[str]) -> str:
        """Shell text for these calls, after those of the scripts in `using` that are new to it."""
        log.debug("%s: %s", self._address, printable("; ".join(" ".join(c) for c in calls))[:400])
        scripts = [script(name) for name in using if name not in self._loaded]
        self._loaded.update(using)
        return "".join(scripts) + " && ".join(map(shlex.join, calls))

    def transcript(self, *calls: Call) -> tuple[bytes, bytes]:
        """What a launcher must be sent to make these calls, and the line that ends the answer."""
        opening = launch.request(_opening(), (*self._arguments, ""))
        return opening + self._line(self.steps(calls, ())), self._end

    def _line(self, steps: str) -> bytes:
        """`steps` holds line breaks only inside single quotes."""
        return os.fsencode(f"{self._token} {steps}".replace("\n", "'\"$newline\"'"))

    def _send(self, steps: str) -> None:
        if self._process:
            quoted = shlex.join(("eval", steps)) if "\n" in steps else steps
            self._process.write(self._line(quoted) + b"\n")
        else:
            self._process = self._transport.start(_opening(), *self._arguments, steps)

    def ask(
        self, *calls: Call, using: Sequence[str] = (), payload: Iterable[bytes] = ()
    ) -> list[str]:
        """Make the calls in turn and return the lines they print. A failure ends the command.

        The first request takes no `payload`.
        """
        try:
            with suppress(BrokenPipeError):  # The answer says why.
                self._send(self.steps(calls, using))
                for piece in payload:
                    self.process.write(piece)
            return self._answer()
        except BaseException:
            self.close()
            raise

    def _answer(self) -> list[str]:
        lines: list[str] = []
        size = 0
        with suppress(EOFError):
            while (line := self.process.read_line(1 << 20, _PATIENCE)) != self._end:
                if (size := size + len(line) + 64) > _LONGEST_ANSWER:
                    raise ProgramFailed(f"{self._address} sent an answer that does not end")
                lines.append(os.fsdecode(line))
            return lines
        self.process.wait(_PATIENCE)
        answer = "".join(marked(lines[-1:], "refused")) or "failed"
        raise refusal(answer, self.process.stderr, self._address)

    def close(self) -> None:
        if self._process:
            self._process.close()


def _opening() -> str:
    return script("converse.sh").replace("\n", "\n" + script("layout.sh"), 1)  # after its title


def marked(lines: Iterable[str], mark: str) -> list[str]:
    """What follows `@mark ` on each line that starts with it."""
    start = f"@{mark} "
    return [line[len(start) :] for line in lines if line.startswith(start)]


def section(lines: Sequence[str], mark: str) -> list[str]:
    """The lines between `@mark` and the next mark."""
    if f"@{mark}" not in lines:
        return []
    rest = lines[lines.index(f"@{mark}") + 1 :]
    end = next((index for index, line in enumerate(rest) if line.startswith("@")), None)
    return list(rest[:end])
