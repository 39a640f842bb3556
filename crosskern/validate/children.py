"""Child processes that run users' kernels, and that never outlive the command."""

import atexit
import os
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from crosskern.progress import log
from crosskern.text import printable


class Child:
    """Leads a process group, since a checker runs its subject as a process of its own."""

    def __init__(
        self,
        command: Sequence[str],
        env: Mapping[str, str],
        folder: Path | None = None,
        pass_fds: Sequence[int] = (),
    ) -> None:
        log.debug(" ".join(command))
        self._output = tempfile.TemporaryFile("a+b")  # noqa: SIM115 - closed with the child
        self.process = subprocess.Popen(
            command,
            cwd=folder,
            env={**os.environ, **env},
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=self._output,
            pass_fds=pass_fds,
            start_new_session=True,
        )
        assert self.process.stdin
        self.stdin = self.process.stdin
        atexit.register(self.kill)  # Ctrl-C reaches only the main thread

    def finish(self, timeout: float) -> int | None:
        """End its input and wait for it. None if it is still running."""
        with suppress(OSError):
            self.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(timeout)
        return self.process.returncode

    def last_words(self) -> str:
        self._output.seek(max(0, self._output.seek(0, os.SEEK_END) - 1000))
        return printable(self._output.read().decode(errors="replace"))

    def kill(self) -> None:
        if self.process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)

    def close(self) -> None:
        self.kill()
        self.finish(10)
        self._output.close()
        atexit.unregister(self.kill)
