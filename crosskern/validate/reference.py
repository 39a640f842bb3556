"""A program's reference.py: its cases, and its word on a result."""

import inspect
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from crosskern.data.arrays import Array, as_numbers
from crosskern.data.jobs import make_job
from crosskern.errors import BadInput, suggest
from crosskern.places import shown
from crosskern.program.binding import shape_of
from crosskern.program.expression import names
from crosskern.program.job import Job
from crosskern.program.kinds import KernelProgram, ProgramFolder
from crosskern.program.manifest import Buffer, Manifest
from crosskern.validate.compare import compare_outputs
from crosskern.validate.script import Script
from crosskern.validate.verdict import Mismatch, Verdict

MOST_CASES = 10_000
_END = object()


class Case:
    """`index` counts from 0. The data are made when `frames` is first read."""

    def __init__(self, index: int, large: bool, make: Callable[[], list[Job]]) -> None:
        self.index = index
        self.large = large
        self._make = make

    @cached_property
    def frames(self) -> list[Job]:
        return self._make()


class Reference:
    """The file is read once, on first use: make a new object to see an edit."""

    def __init__(self, program: ProgramFolder) -> None:
        self.program = program

    @cached_property
    def script(self) -> Script:
        if not (path := self.program.reference):
            raise BadInput(
                f"{shown(self.program.folder)} has no reference.py",
                "write one with cases(rng) and reference(...), or give inputs with --input",
            )
        return Script(path)

    @property
    def manifest(self) -> Manifest:
        assert isinstance(self.program, KernelProgram)
        return self.program.manifest

    @property
    def can_judge(self) -> bool:
        """False without reference.py, or with one that says `reference = None`."""
        if not self.program.reference:
            return False
        return bool(self.script.function("check")) or not self.script.is_none("reference")

    def cases(self, seed: int = 0) -> Iterator[Case]:
        """A case depends on the seed and its index alone, not on which others were made."""
        function, where = self._function("cases"), self.script.where("cases")
        rng = np.random.default_rng(seed)
        with self.script.running("cases()"):
            given = function(rng) if inspect.signature(function).parameters else function()
        if isinstance(given, Mapping) or not isinstance(given, Iterable | None):
            raise BadInput("cases() must yield its cases", "write yield, not return", where=where)
        remaining = iter(given or ())
        for index in range(MOST_CASES + 1):
            with self.script.running("cases()"):
                case = next(remaining, _END)
            if case is _END:
                if not index:
                    raise BadInput("cases() yields no cases", "yield a dict of inputs", where=where)
                return
            if frame := getattr(remaining, "gi_frame", None):
                where = f"{where.rpartition(':')[0]}:{frame.f_lineno}"
            frames: list[Any] = list(case) if isinstance(case, list | tuple) else [case]
            if not frames or not all(isinstance(each, Mapping) for each in frames):
                raise BadInput(
                    f"case {index + 1} is not a dict of inputs and params, or a list of them",
                    where=where,
                )
            large = any(self._is_mark(key) and each[key] for each in frames for key in each)
            yield Case(index, large, partial(self._jobs, frames, rng, [seed, index, 1], where))
            del case, frames
            rng.bit_generator.state = np.random.PCG64([seed, index, 2]).state
        raise BadInput(f"cases() yields more than the limit of {MOST_CASES:,} cases", where=where)

    def checker(self) -> "Checker":
        """For one run of frames, from fresh state."""
        name = "check" if self.script.function("check") else "reference"
        return Checker(self.script, self.manifest, name, self._function(name))

    def check_custom(self, result: object) -> Verdict:
        function = self._function("check")
        return _judge(self.script, lambda: function(result))

    def _function(self, name: str) -> Callable[..., Any]:
        if function := self.script.function(name):
            return function
        hint, waiver = suggest(name, self.script.names()), ""
        if name == "reference":
            waiver = ", or write `reference = None` to compare with a second opinion alone"
        raise BadInput(
            f"there is no function {name}()",
            f"rename it: {hint}" if "did you mean" in hint else f"add it{waiver}",
            where=shown(self.script.path),
        )

    def _is_mark(self, key: object) -> bool:
        manifest = self.manifest
        return key == "large" and key not in (*manifest.buffers, *manifest.params)

    def _located(self, name: str, value: object) -> object:
        """A case's file is the same from whichever folder the command is given."""
        if name not in self.manifest.buffers or not isinstance(value, str | os.PathLike):
            return value
        folder = self.program.folder
        places = (folder / value, folder.parent.parent / value, Path(value))
        return next(filter(os.path.exists, places), places[0])

    def _jobs(
        self,
        frames: list[Mapping[str, Any]],
        rng: "np.random.Generator",
        key: list[int],
        where: str,
    ) -> list[Job]:
        resumed = rng.bit_generator.state
        rng.bit_generator.state = np.random.PCG64(key).state
        jobs = []
        for frame in frames:
            with self.script.running("cases()"):
                given = {
                    str(name): self._located(str(name), value() if callable(value) else value)
                    for name, value in frame.items()
                    if not self._is_mark(name)
                }
            try:
                jobs.append(make_job(self.manifest, given))
            except BadInput as error:
                hint = "" if "--" in error.hint else error.hint  # flags cannot mend a case
                raise BadInput(f"case {key[1] + 1}: {error.message}", hint, where=where) from None
        rng.bit_generator.state = resumed
        return jobs


class Outputs(dict[str, Array]):
    """What `check` gets: `result["dst"]`, as from the Python API."""

    @property
    def outputs(self) -> "Outputs":
        return self


class Checker:
    """Judges frames in order, and carries the reference's state from each to the next."""

    def __init__(
        self, script: Script, manifest: Manifest, name: str, function: Callable[..., Any]
    ) -> None:
        self._script, self._manifest, self._name, self._function = script, manifest, name, function
        self._where = script.where(name)
        self._kept = {b.name: b for b in manifest.buffers.values() if b.role == "state"}
        self._sizes: list[int | float | None] | None = None
        self._state: dict[str, Any] = {}

    def check(self, job: Job, outputs: Mapping[str, Array]) -> Verdict:
        if self._name == "reference":
            return compare_outputs(self._manifest, outputs, self.expected(job))
        result = Outputs({name: np.array(array) for name, array in outputs.items()})
        arguments = self._arguments(job)
        return _judge(self._script, lambda: self._function(result, **arguments))

    def expected(self, job: Job) -> dict[str, Array]:
        arguments = self._arguments(job)
        with self._script.running("reference()"):
            returned = self._function(**arguments)
        del arguments
        outputs = {buffer.name: buffer for buffer in self._manifest.outputs}
        if not isinstance(returned, Mapping):
            example = ", ".join(f'"{name}": ...' for name in outputs)
            kind = "nothing" if returned is None else f"a {type(returned).__name__}"
            raise self._error(f"returns {kind}, not a dict", f"return {{{example}}}")
        expected = {}
        for name, value in returned.items():
            if name in self._kept:
                self._state[name] = value
            elif name in outputs:
                expected[name] = self._conform(outputs[name], value, job)
            else:
                raise self._error(
                    f"returns '{name}', which is no output", suggest(str(name), outputs)
                )
        for name, buffer in outputs.items():
            if buffer.length and name in expected:
                expected.setdefault(buffer.length, np.array([len(expected[name])]))
        if missing := [name for name in outputs if name not in expected]:
            raise self._error(f"does not return the output '{missing[0]}'")
        return expected

    def _arguments(self, job: Job) -> dict[str, Any]:
        sizes = [job.values.get(n) for b in self._kept.values() for n in names(*b.shape)]
        if sizes != self._sizes:
            self._sizes, self._state = sizes, {"state": {}}
        known = [n for n, b in self._kept.items() if set(names(*b.shape)) <= job.values.keys()]
        offered = [*job.arrays, *job.values, *known, "state"]
        parameters = list(inspect.signature(self._function).parameters.values())
        wanted = []
        for parameter in parameters[self._name == "check" :]:
            if parameter.kind is parameter.VAR_KEYWORD:
                wanted += [*job.arrays, *job.values]
            elif parameter.name in offered:
                wanted.append(parameter.name)
            elif (
                parameter.default is parameter.empty and parameter.kind != parameter.VAR_POSITIONAL
            ):
                raise self._error(
                    f"asks for '{parameter.name}', which is no input, param, dimension or state",
                    suggest(parameter.name, offered),
                )
        return {name: self._argument(name, job) for name in dict.fromkeys(wanted)}

    def _argument(self, name: str, job: Job) -> object:
        if name in job.arrays:
            return np.array(job.arrays[name])  # a copy, which the reference may change
        if param := self._manifest.params.get(name):
            return np.array(job.values[name], param.element.dtype).item()  # as the kernel sees it
        if name in job.values:
            return job.values[name]
        if (buffer := self._kept.get(name)) and not isinstance(self._state.get(name), np.ndarray):
            start = self._state.get(name) if name != "state" else None
            shape, fill = shape_of(buffer, job.values), buffer.init if start is None else start
            self._state[name] = np.full(shape, fill, buffer.element.dtype)
        return self._state[name]

    def _conform(self, buffer: Buffer, value: object, job: Job) -> Array:
        try:
            array = as_numbers(value, f"the '{buffer.name}' that reference() returns")
        except BadInput as error:
            error.where = self._where
            raise
        shape = shape_of(buffer, job.values)
        if array.size == 0 and (buffer.length or 0 in shape):
            return np.empty((0, *shape[1:]) if buffer.length else shape, buffer.element.dtype)
        if array.ndim == 0 and shape == (1,):
            array = array.reshape(1)
        fixed = 1 if buffer.length else 0
        if array.ndim != len(shape) or array.shape[fixed:] != shape[fixed:]:
            raise self._error(
                f"returns '{buffer.name}' with the shape {list(array.shape)}, "
                f"and {buffer.type} is {list(shape)}"
            )
        if (array.dtype.kind == "f") != buffer.element.is_float:
            raise self._error(
                f"returns '{buffer.name}' with the dtype {array.dtype}, and it is {buffer.type}",
                f"convert it as the kernel should: .astype('{np.dtype(buffer.element.dtype)}')",
            )
        return array.view("u1") if array.dtype.kind == "b" else array

    def _error(self, problem: str, hint: str = "") -> BadInput:
        return BadInput(f"{self._name}() {problem}", hint, where=self._where)


def _judge(script: Script, call: Callable[[], object]) -> Verdict:
    where, line = script.where("check"), ""
    with script.running("check()"):
        try:
            answer = call()
            failure = "it returned False" if answer is False or answer is np.False_ else ""
        except AssertionError as error:
            where, line = script.blame(error)
            answer, failure = None, str(error).strip() or line or "an assertion failed"
    if failure:
        headline, *more = failure.splitlines()
        mismatch = Mismatch(where, f"check() failed: {headline}", details=tuple(more))
        return Verdict(False, f"{where}: {mismatch.summary}", (mismatch,))
    if not (answer is None or answer is True or answer is np.True_):
        raise BadInput(
            f"check() returns a {type(answer).__name__}",
            "it returns nothing, and raises AssertionError if the result is wrong",
            where=where,
        )
    return Verdict(True, "check() passed")
