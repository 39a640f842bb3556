"""A kernel program that serves jobs on the board."""

from __future__ import annotations

from collections import deque
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self

from msgspec.structs import replace

from crosskern.errors import BadInput, CrosskernError, ProgramFailed, Unreachable
from crosskern.pipeline import building, tuned
from crosskern.pipeline.deploying import Launch, launch, launch_unreleased
from crosskern.pipeline.target import Target
from crosskern.program.element import INT
from crosskern.program.expression import evaluate, show
from crosskern.program.job import Device, Job, Result, Values
from crosskern.program.kinds import KernelProgram
from crosskern.program.limits import check_limits
from crosskern.program.manifest import Manifest
from crosskern.remote.session import Session, StartFailed

IN_FLIGHT = 2  # one job travels while the one before it computes


class Runner:
    """Starts the program on first use, and again after it has died. `options` are Session's."""

    def __init__(
        self, target: Target, program: KernelProgram, *, deployed: bool = False, draft: bool = False
    ) -> None:
        self.target = target
        self.program = program
        self.tune: dict[str, int] = {}  # what differs from the values that are built in
        self._deployed, self._draft = deployed, draft
        self._launch: Launch | None = None
        self._session: Session | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        session, launched, self._session, self._launch = self._session, self._launch, None, None
        if session:
            session.close()
        if launched:
            launched.close()

    @property
    def alive(self) -> bool:
        return self._session is not None and self._session.alive

    @property
    def launch(self) -> Launch:
        return self.launch_for(None)

    def launch_for(self, job: Job | None) -> Launch:
        """Knowing the job that is to be run with `store` saves a command on the board."""
        if self._launch is None:
            with self._watching():
                if self._draft:
                    self._launch = launch_unreleased(self.target, self.program)
                else:
                    self._launch = launch(
                        self.target,
                        self.program,
                        deployed=self._deployed,
                        first=job.arrays if job else None,
                    )
        return self._launch

    @property
    def manifest(self) -> Manifest:
        """The running release's; today's until one runs, unless only the deployed one may."""
        return self.launch.manifest if self._launch or self._deployed else self.program.manifest

    @property
    def session(self) -> Session:
        if self._session and not self._session.alive:
            self.close()
        if self._session is None:
            launched = self.launch
            with self._watching():
                try:
                    session = Session(
                        launched.process, launched.manifest, self.target.board, launched.api
                    )
                except StartFailed as error:
                    raise _diagnosed(error, launched) from None
                self._session = session
                if self.tune or not (self._is_fixed or session.tune == self._wanted(self.tune)):
                    self._load()
        return self._session

    @property
    def device(self) -> Device:
        return self.session.device

    @property
    def tune_values(self) -> dict[str, int]:
        return dict(self._session.tune) if self._session else self._wanted(self.tune)

    def follow(self, program: KernelProgram) -> None:
        """Use this later reading of the program, whose manifest is the same, from now on."""
        self.program = program
        if self.alive:
            self._load()

    def configure(self, tune: Mapping[str, object]) -> None:
        """Use these tune values from the next job on, and the built-in ones for the rest."""
        chosen = {name: int(INT.scalar(value, name)) for name, value in tune.items()}
        if chosen == self.tune:
            return
        values = self._wanted(chosen)
        for constraint in self.program.manifest.constraints:
            if not evaluate(constraint, values):
                raise BadInput(f"these tune values break the constraint '{show(constraint)}'")
        self.tune = chosen
        if self.alive:
            self._load()

    def admit(self, values: Values) -> None:
        """Refuse sizes that the profile cannot take, before their data are read."""
        api = self._launch.api if self._launch else self.target.api_for(self.program)
        known = {**self.manifest.default_tune, **self.tune, **values}
        check_limits(self.manifest, self.target.board, api, known)

    def run(self, job: Job, *, store: bool = False, **options: Any) -> Result:
        """With `store`, large inputs stay on the board for later commands."""
        [(_, result)] = self.stream([job], store=store, **options)
        return result

    def stream(
        self, jobs: Iterable[Job], *, store: bool = False, reset: bool = False, **options: Any
    ) -> Generator[tuple[Job, Result], None, None]:
        """Results in order. A frame that is refused comes after those before it have finished."""
        waiting: deque[Job] = deque()
        refusal = None
        try:
            remaining = iter(jobs)
            while True:
                try:
                    if (job := next(remaining, None)) is None:
                        break
                    self._submit(job, store, bool(waiting), reset=reset, **options)
                except CrosskernError as error:
                    refusal = error
                    break
                reset = False
                waiting.append(job)
                if len(waiting) == IN_FLIGHT:
                    yield self._collect(waiting)
            while waiting and self._session:
                yield self._collect(waiting)
            if refusal:
                raise refusal
        except KeyboardInterrupt:
            self.close()
            raise
        finally:
            if waiting and self._session:  # or their answers would be taken for later jobs'
                self._session.discard()

    def _submit(self, job: Job, store: bool, continuing: bool, **options: Any) -> None:
        with self._watching():
            if store and not continuing:
                options["stored"] = self.launch.store_inputs(job.arrays)
            session = self._session if continuing and self._session else self.session
            session.submit(job, **options)

    def _collect(self, waiting: deque[Job]) -> tuple[Job, Result]:
        assert self._session
        with self._watching():
            job = waiting.popleft()
            return job, replace(self._session.collect(), emulated=self.target.emulated)

    @property
    def _is_fixed(self) -> bool:
        return self._deployed or bool(self._launch and self._launch.deployment.held)

    def _wanted(self, chosen: dict[str, int]) -> dict[str, int]:
        if self._session:
            return tuned.for_device(self.target, self.program, self._session.device) | chosen
        return building.tune_values(self.target, self.program) | chosen

    def _load(self) -> None:
        assert self._session
        if self._is_fixed:
            raise BadInput(
                "the deployed release keeps its tune values", "run `invoke deploy` first"
            )
        values = self._wanted(self.tune)
        self._session.load(building.kernel_code(self.target, self.program, values), values)

    @contextmanager
    def _watching(self) -> Iterator[None]:
        """Let go of what is beyond use, so that the next job starts afresh."""
        try:
            yield
        except Unreachable:
            self.close()
            self.target.disconnect()
            raise
        except CrosskernError:
            if self._session is None:
                self.close()
            raise
        except BaseException:
            self.close()
            raise


def _diagnosed(error: StartFailed, launched: Launch) -> CrosskernError:
    try:
        causes = [finding for finding in launched.explain() if finding.severity == "error"]
    except CrosskernError:
        return error
    if not causes:
        return error
    lines = [
        line for cause in causes for line in (cause.summary, *(f"  {e}" for e in cause.evidence))
    ]
    detail = "\n".join(["the doctor found: " + "\n".join(lines), error.detail])
    return ProgramFailed(error.message, causes[0].fix or error.hint, detail=detail)
