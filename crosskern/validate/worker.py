"""A launcher in a child process, so that a kernel that hangs or crashes takes only that along."""

import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from math import ceil
from typing import IO, Any

from crosskern.data.arrays import Array
from crosskern.errors import CrosskernError, ProgramFailed, TimedOut
from crosskern.program.job import Job
from crosskern.text import printable
from crosskern.validate.children import Child
from crosskern.validate.launcher import Backend, Kernels, Launch, Launcher, Placed

START_SECONDS = 120
GRACE_SECONDS = 10  # after which a child ends itself, should its parent be gone


class Worker:
    """`under` is a checker's command line. `placed` and `launch` follow the child's work."""

    def __init__(
        self, kernels: Kernels, under: Sequence[str] = (), env: Mapping[str, str] = {}
    ) -> None:
        self.placed: dict[str, Placed] = {}
        self.launch: Launch | None = None
        self.before_launch: Callable[[], object] = lambda: None
        answers, theirs = os.pipe()
        self._answers = os.fdopen(answers, "rb")
        command = [*under, sys.executable, "-P", "-m", __name__, str(theirs)]
        try:
            self.child = Child(command, {"OPENBLAS_NUM_THREADS": "1", **env}, pass_fds=[theirs])
        finally:
            os.close(theirs)
        self._kernels = kernels
        self._name = ""

    def start(self) -> str:
        """Wait for the device and the compiler. Returns what runs the kernels, in words."""
        self._name = self._name or self._ask(self._kernels, START_SECONDS)
        return self._name

    def run(self, job: Job, *, reset: bool, timeout: float) -> dict[str, Array]:
        self.start()
        self.launch = None
        outputs: dict[str, Array] = self._ask((job, reset, timeout), timeout)
        return outputs

    def close(self) -> None:
        self.child.close()
        self._answers.close()

    def _ask(self, request: object, timeout: float) -> Any:
        late = threading.Event()

        def stop() -> None:
            late.set()
            self.child.kill()

        deadline = threading.Timer(timeout, stop)
        deadline.daemon = True
        deadline.start()
        try:
            _send(self.child.stdin, request)
            while isinstance(answer := pickle.load(self._answers), Placed | Launch):
                self.before_launch()
                if isinstance(answer, Placed):
                    self.placed[answer.name] = answer
                else:
                    self.launch = answer
                _send(self.child.stdin, None)
        except (EOFError, OSError, pickle.UnpicklingError):
            raise self._lost(timeout if late.is_set() else 0) from None
        finally:
            deadline.cancel()
        if isinstance(answer, CrosskernError):
            raise answer
        return answer

    def _lost(self, timeout: float) -> CrosskernError:
        what = f"step '{self.launch.kernel}'" if self.launch else "the launcher"
        where = self.launch.where if self.launch else ""
        if timeout:
            return TimedOut(f"{what} was stopped after {timeout:g} s", where=where)
        status = self.child.finish(GRACE_SECONDS) or 0
        ending = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        return ProgramFailed(
            f"{what} crashed ({ending})", where=where, detail=self.child.last_words()
        )


def _send(stream: IO[bytes], message: object) -> None:
    pickle.dump(message, stream, protocol=5)  # arrays go straight from their memory to the pipe
    stream.flush()


def _backend(kernels: Kernels) -> Backend:
    if kernels.api == "cuda":
        from crosskern.validate.with_cupy import Cupy

        return Cupy(kernels)
    from crosskern.validate.with_pyopencl import PyOpenCl

    return PyOpenCl(kernels)


def _serve(requests: IO[bytes], answers: IO[bytes]) -> None:
    def tell(news: Placed | Launch) -> None:
        _send(answers, news)
        pickle.load(requests)  # the parent has read the checker's log up to here

    launcher = None
    while True:
        request = pickle.load(requests)
        answer: object
        try:
            if launcher is None:
                signal.alarm(START_SECONDS + GRACE_SECONDS)
                launcher = Launcher(request, _backend(request), tell)
                answer = launcher.backend.name
            else:
                job, reset, timeout = request
                signal.alarm(ceil(timeout) + GRACE_SECONDS)
                answer = launcher.run(job, reset)
        except CrosskernError as error:
            answer = error
        except Exception as error:  # a driver's refusal, in pyopencl's or cupy's own classes
            answer = ProgramFailed(printable(str(error).strip() or type(error).__name__))
        signal.alarm(0)
        _send(answers, answer)


if __name__ == "__main__":
    with suppress(EOFError, BrokenPipeError):
        _serve(sys.stdin.buffer, os.fdopen(int(sys.argv[1]), "wb"))
