"""One remote command that answers requests, and may end by becoming a program."""

import os
import shlex
from collections.abc import Iterable, Sequence
from contextlib import suppress

from crosskern.errors import ProgramFailed
from crosskern.progress import log
from crosskern.remote.layout import FORMAT, refusal, script
from crosskern.text import printable
from crosskern.transport import Transport, launch

Call = Sequence[str]
"""A function of our shell scripts, and its arguments."""

_PATIENCE = 900  # Seconds. Hashing and syncing are slow on flash; a lost board is noticed sooner.
_LONGEST_ANSWER = 32 << 20


class Conversation:
    def __init__(self, transport: Transport, folder: str, project: str) -> None:
        self._address = transport.address
        self._token = os.urandom(4).hex()
        self._loaded: set[str] = set()
        text = script("converse.sh").replace("\n", "\n" + script("layout.sh"), 1)
        self._opening = (text, (folder, str(FORMAT), project, self._token))
        self._end = f"@ok {self._token}".encode()
        self.process = transport.start(text, *self._opening[1])

    def _request(self, calls: Iterable[Call]) -> bytes:
        line = " && ".join(map(shlex.join, calls)).replace("\n", "'\"$newline\"'")
        return os.fsencode(f"{self._token} {line}")

    def transcript(self, *calls: Call) -> tuple[bytes, bytes]:
        """All that a launcher must be sent to make these calls, and the line that ends an answer."""
        return launch.request(*self._opening) + self._request(calls), self._end

    def ask(
        self, *calls: Call, using: Sequence[str] = (), payload: Iterable[bytes] = ()
    ) -> list[str]:
        """Make the calls in turn and return the lines they print. A failure ends the command.

        `using` names the script files that define them, which are sent when first needed.
        """
        log.debug("%s: %s", self._address, printable("; ".join(" ".join(c) for c in calls))[:400])
        loading = [("eval", script(name)) for name in using if name not in self._loaded]
        self._loaded.update(using)
        try:
            with suppress(BrokenPipeError):  # The answer says why.
                self.process.write(self._request((*loading, *calls)) + b"\n")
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
        self.process.close()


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
