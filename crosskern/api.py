"""Drive a board from Python: numpy in, numpy out."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from getpass import getpass
from pathlib import Path
from typing import Self

from crosskern.board import Board
from crosskern.data.jobs import make_job
from crosskern.errors import BadInput, WrongResult
from crosskern.pipeline.resident import Resident
from crosskern.pipeline.target import Target
from crosskern.pipeline.workspace import Workspace
from crosskern.program.job import Result
from crosskern.program.kinds import KernelProgram
from crosskern.project import Project

MOST_RUNNING = 6  # each holds a GPU context, and one of the ten commands that OpenSSH allows


def connect(
    board: str = "",
    *,
    at: str = "",
    api: str = "",
    device: str = "",
    project: str | os.PathLike[str] | None = None,
    timeout: float = 60,
    timing: bool = True,
) -> Connection:
    """Connect to a board. What is left out is chosen as on the command line.

    `timeout` is the seconds that a job may take, and `timing` asks for each step's times.
    """
    root = Project(Path(project)) if project else Project.around(Path.cwd())
    interactive = "ipykernel" in sys.modules or (sys.stdin is not None and sys.stdin.isatty())
    workspace = Workspace(root, _ask if interactive else None)
    name, *others = workspace.board_names(board)
    if others:
        raise BadInput(f"'{board}' names several boards", "connect to each on its own")
    target = workspace.target(name, at=at, api=api, device=device)
    try:
        _ = target.transport
    except BaseException:
        workspace.close()
        raise
    return Connection(target, timeout, timing)


class Connection:
    """Keeps the connection, each program's GPU context and its buffers between calls.

    A program is built and deployed on first use, and again when one of its files has changed.
    """

    def __init__(self, target: Target, timeout: float, timing: bool) -> None:
        self.timeout = timeout
        self.timing = timing
        self.closed = False
        self._target = target
        self._residents: dict[str, Resident] = {}
        self._recent: list[Resident] = []  # those that run, the last used last
        self._turn = threading.RLock()

    @property
    def profile(self) -> Board:
        return self._target.board

    @property
    def emulated(self) -> bool:
        return self._target.emulated

    def run(self, program: str, /, **given: object) -> Result:
        """One job. `given` has inputs and constants (arrays or files), params and tune values."""
        [result] = self.stream(program, [{}], **given)
        return result

    def stream(
        self, program: str, frames: Iterable[Mapping[str, object]], /, **fixed: object
    ) -> Iterator[Result]:
        """A result for each frame, in order. A frame travels while the one before it computes."""
        with self._using(program) as resident:
            runner = resident.runner
            runner.configure({n: fixed.pop(n) for n in runner.manifest.tune if n in fixed})
            jobs = (make_job(runner.manifest, {**fixed, **frame}) for frame in frames)
            yield from resident.stream(jobs, timeout=self.timeout, timing=self.timing)

    def validate(self, program: str, /, **given: object) -> Result:
        """`run` from fresh state, raising WrongResult unless reference.py accepts the result."""
        from crosskern.pipeline.validating import Judge

        self.reset(program)
        result = self.run(program, **given)
        with self._using(program) as resident:
            runner = resident.runner
            data = {name: given[name] for name in given if name not in runner.manifest.tune}
            job = make_job(runner.manifest, data)
            with Judge(self._target, runner.program, [job], runner.tune_values) as judge:
                verdict = judge.check(job, result.outputs)
        if not verdict.ok:
            raise WrongResult(f"{program} is wrong: {verdict.summary}", detail=str(verdict))
        return result

    def test(self, program: str, *, seed: int = 0) -> None:
        """Run every case as `invoke test` does, and raise for the first that fails."""
        from crosskern.pipeline.testing import try_cases

        with self._using(program) as resident:
            resident.reset()
            for trial in try_cases(resident.runner, seed=seed, timeout=self.timeout):
                if trial.status == "failed":
                    what = f"case {trial.number} of {program} fails with seed {seed}"
                    raise trial.error or WrongResult(what, detail=trial.text)

    def reset(self, program: str = "") -> None:
        """Start the [state] of one program, or of all, afresh with the next job."""
        for resident in [self._resident(program)] if program else self._residents.values():
            resident.reset()

    def close(self) -> None:
        self.closed = True
        try:
            for resident in self._residents.values():
                resident.close()
        finally:
            self._target.workspace.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        notes = ", emulated" * self.emulated + ", closed" * self.closed
        return f"<crosskern.Connection to {self.profile.name} at {self._target.at}{notes}>"

    @contextmanager
    def _using(self, name: str) -> Iterator[Resident]:
        if self.closed:
            raise BadInput("this connection is closed", "call crosskern.connect again")
        with self._turn:
            resident = self._residents.get(name) or self._resident(name)
            if self._recent[-1:] != [resident]:
                others = [each for each in self._recent if each is not resident]
                self._recent = [*(each for each in others if each.runner.alive), resident]
                for each in self._recent[:-MOST_RUNNING]:
                    each.rest()
        with resident.turn():
            yield resident

    def _resident(self, name: str) -> Resident:
        program = self._target.program(name)
        if not isinstance(program, KernelProgram):
            raise BadInput(f"'{name}' is a custom program", f"use: invoke run --program {name}")
        if program.name not in self._residents:
            self._residents[program.name] = Resident(self._target, program)
        return self._residents[program.name]


def _ask(prompt: str, secret: bool) -> str:
    return getpass(prompt) if secret else input(prompt)
