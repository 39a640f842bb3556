"""A program that stays running between calls, and follows edits to its files."""

import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from crosskern.build.kernel_source import kernel_source
from crosskern.errors import BadInput, ProgramFailed
from crosskern.pipeline import building
from crosskern.pipeline.running import Runner
from crosskern.pipeline.target import Target
from crosskern.program.job import Job, Result
from crosskern.program.kinds import KernelProgram
from crosskern.progress import log


class Resident:
    def __init__(self, target: Target, program: KernelProgram) -> None:
        self.runner = Runner(target, program)
        self._target = target
        self._files: list[Path] = []
        self._stamps: list[object] | None = None
        self._holds_state = False
        self._turn = threading.Lock()
        self._holder = 0

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Threads take turns; each turn sees the files as they are now."""
        if self._holder == threading.get_ident():
            raise BadInput(
                f"a stream of '{self.runner.program.name}' is still open",
                "finish or close it first",
            )
        with self._turn:
            self._holder = threading.get_ident()
            try:
                self._refresh()
                yield
            finally:
                self._holder = 0

    def stream(self, jobs: Iterable[Job], **options: Any) -> Iterator[Result]:
        runner = self.runner
        if self._holds_state and not runner.alive:
            name = runner.program.name
            raise ProgramFailed(
                f"'{name}' was stopped, and its state is lost", f"call reset({name!r}) to go on"
            )
        for _, result in runner.stream(
            jobs, reset=not self._holds_state and self._stateful, **options
        ):
            self._holds_state = self._stateful
            yield result

    def reset(self) -> None:
        self._holds_state = False

    def rest(self) -> None:
        """End the program until its next call, unless it is in use or would lose its state."""
        if self._turn.acquire(blocking=False):
            try:
                if not self._holds_state:
                    self.runner.close()
            finally:
                self._turn.release()

    def close(self) -> None:
        self.runner.close()

    @property
    def _stateful(self) -> bool:
        return any(buffer.role == "state" for buffer in self.runner.manifest.buffers.values())

    def _refresh(self) -> None:
        if self._stamps == _stamps(self._files):
            return
        program = self._target.reread(self.runner.program)
        assert isinstance(program, KernelProgram)
        if self._holds_state:
            log.warning("%s has changed, so its state starts afresh", program.name)
        self.runner.close()
        self.runner, self._holds_state, self._stamps = Runner(self._target, program), False, None
        building.forget(self._target)
        source = kernel_source(program, self._target.api_for(program))
        self._files = [program.manifest.path, *source.files]
        self._stamps = _stamps(self._files)


def _stamps(files: list[Path]) -> list[object]:
    try:
        return [(s.st_ino, s.st_size, s.st_ctime_ns) for s in map(os.stat, files)]
    except OSError:
        return [object()]
