"""Judge a board's results by reference.py, with the workstation's own run as a second opinion."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import TYPE_CHECKING, Literal, Self

from msgspec.structs import replace

from crosskern.board import Api
from crosskern.data.arrays import Array
from crosskern.errors import BadInput, CrosskernError
from crosskern.pipeline.target import Target
from crosskern.places import shown
from crosskern.program.job import Job
from crosskern.program.kinds import KernelProgram
from crosskern.progress import working
from crosskern.validate.compare import compare_outputs
from crosskern.validate.reference import Reference
from crosskern.validate.verdict import Opinion, Verdict

if TYPE_CHECKING:
    from crosskern.validate.launcher import Kernels
    from crosskern.validate.worker import Worker

Side = Literal["board", "reference", "both", "neither"]
_MEANINGS: dict[Side, str] = {
    "board": "agrees with the board, not with the reference: "
    "look at the kernel, reference.py and the tolerance",
    "reference": "agrees with the reference, not with the board: "
    "suspect undefined behaviour in the kernel (try `invoke check`), or the board's driver",
    "both": "agrees with both the board and the reference: the tolerance is only just missed",
    "neither": "agrees with neither the board nor the reference: "
    "the result depends on the device, as with a race or an unwritten value (try `invoke check`)",
}


class Judge:
    """Give `check` each frame of one run, in order. `frames` is read again to replay state."""

    def __init__(
        self,
        target: Target,
        program: KernelProgram,
        frames: Iterable[Job],
        tune: Mapping[str, int] | None = None,
        reference: Reference | None = None,
        timeout: float = 60,
    ) -> None:
        self._target, self._program, self._frames = target, program, frames
        self._tune, self._timeout = tune, timeout
        self._reference = reference or Reference(program)
        self._checker = self._reference.checker() if self._reference.can_judge else None
        self._has_state = any(b.role == "state" for b in program.manifest.buffers.values())
        self._seen = 0
        self._asked = False
        self._worker: Worker | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._worker:
            self._worker.close()
            self._worker = None

    def check(self, job: Job, outputs: Mapping[str, Array]) -> Verdict:
        """Only the first wrong frame gets a second opinion."""
        self._seen += 1
        if self._checker is None:
            return self._alone(job, outputs)
        verdict = self._checker.check(job, outputs)
        if verdict.ok or self._asked:
            return verdict
        self._asked = True
        try:
            with working("getting a second opinion"):
                opinion = self._second_opinion(job, outputs, verdict)
        except CrosskernError as error:
            why = error.message + (error.hint and f" ({error.hint})")
            opinion = Opinion("not run", "", f"second opinion: not run: {why}")
        finally:
            self.close()
        return replace(verdict, opinion=opinion)

    def _alone(self, job: Job, outputs: Mapping[str, Array]) -> Verdict:
        lack = "reference function" if self._program.reference else "reference.py"
        try:
            worker = self._start()
        except CrosskernError as error:
            raise BadInput(
                f"nothing can judge the result: {shown(self._program.folder)} has no {lack}, "
                f"and {error.message}",
                "write reference(...) in reference.py" + (error.hint and f"; or {error.hint}"),
                detail=error.detail,
            ) from None
        own = worker.run(job, reset=self._seen == 1, timeout=self._timeout)
        verdict = compare_outputs(self._program.manifest, outputs, own)
        text = (
            f"there is no {lack}, so the only judge was a second opinion, {worker.start()}: "
            "a mistake in the kernel itself would go unseen"
        )
        summary = f"{verdict.summary} (no reference: compared with {worker.start()} alone)"
        return replace(verdict, summary=summary, opinion=Opinion("alone", worker.start(), text))

    def _second_opinion(self, job: Job, outputs: Mapping[str, Array], verdict: Verdict) -> Opinion:
        worker, manifest = self._start(), self._program.manifest
        checker = None if verdict.expected else self._reference.checker()
        earlier = islice(self._frames, self._seen - 1 if self._has_state else 0)
        for frame in earlier:
            own = worker.run(frame, reset=False, timeout=self._timeout)
            if checker:
                checker.check(frame, own)
        own = worker.run(job, reset=False, timeout=self._timeout)
        right = (
            checker.check(job, own) if checker else compare_outputs(manifest, own, verdict.expected)
        )
        side: Side = "reference" if right.ok else "neither"
        if compare_outputs(manifest, outputs, own).ok:
            side = "both" if right.ok else "board"
        same = " (the board is this workstation)" * (self._target.at == "local")
        text = f"second opinion: {worker.start()}{same} {_MEANINGS[side]}"
        return Opinion(side, worker.start(), text)

    def _start(self) -> Worker:
        """A write-once kernel falls back on pyopencl where cupy has no GPU."""
        from crosskern.validate.worker import Worker

        apis = [self._target.api_for(self._program)]
        if apis == ["cuda"] and is_written_once(self._program):
            apis.append("opencl")
        while not self._worker:
            self._worker = Worker(kernels_for(self._target, self._program, apis.pop(0), self._tune))
            try:
                self._worker.start()
            except CrosskernError:
                self.close()
                if not apis:
                    raise
        return self._worker


def is_written_once(program: KernelProgram) -> bool:
    return "opencl" in program.apis and program.kernel_file("cuda") == program.kernel_file("opencl")


def kernels_for(
    target: Target, program: KernelProgram, api: Api, tune: Mapping[str, int] | None = None
) -> Kernels:
    """The text and options that the board's compiler gets."""
    from crosskern.build.kernel_source import kernel_source
    from crosskern.build.render import language_option
    from crosskern.validate.launcher import Kernels

    manifest, board = program.manifest, target.board
    values = {**manifest.default_tune, **(tune or {})}
    source = kernel_source(program, api)
    if api == "cuda":
        from crosskern.build.cuda_source import cuda_source

        cuda = cuda_source(program, source, values)
        options = ("-std=c++17", "-default-device", "-lineinfo", *cuda.options)
        return Kernels(
            manifest, api, cuda.text, values, options, board=board.name, files=source.files
        )
    options = manifest.options["opencl"]
    if not any("-cl-std=" in option for option in options):
        options = (language_option(board) if board.opencl else "-cl-std=CL1.2", *options)
    words = set(re.findall(r"\w+", " ".join((source.text, *options))))
    options += tuple(f"-D{name}={value}" for name, value in values.items() if name in words)
    any_device = bool(board.opencl and board.opencl.device == "any")
    return Kernels(
        manifest,
        api,
        source.text,
        values,
        options,
        any_device,
        board=board.name,
        files=source.files,
    )
