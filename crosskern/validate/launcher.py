"""Run a manifest's steps through pyopencl or cupy, independently of the C runtime."""

from collections.abc import Callable, Sequence
from math import prod
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from msgspec import Struct

from crosskern.board import Api
from crosskern.data.arrays import Array
from crosskern.errors import ProgramFailed
from crosskern.program.binding import shape_of
from crosskern.program.expression import evaluate
from crosskern.program.job import POISON, Job, Values
from crosskern.program.manifest import (
    ITERATION,
    Buffer,
    BufferArgument,
    IntArgument,
    Manifest,
    ParamArgument,
    Repeat,
    Step,
)

Sizes = tuple[int, ...]


class Kernels(Struct, frozen=True):
    """All that a launcher needs to know."""

    manifest: Manifest
    api: Api
    text: str
    tune: dict[str, int]
    options: tuple[str, ...] = ()
    cpu_steps: bool = False  # `cpu_device` is 1 if this is set and the device is a CPU
    under_checker: bool = False
    board: str = ""
    files: tuple[Path, ...] = ()


class OverLimit(ProgramFailed):
    """A kernel needs more than the device has."""


class LocalBytes(int):
    """An argument that is a block of local or shared memory."""


class Backend(Protocol):
    name: str
    is_cpu: bool
    compute_units: int

    def allocate(self, buffer: Buffer, shape: Sizes) -> Any: ...
    def address(self, memory: Any) -> int: ...
    def write(self, memory: Any, array: Array) -> None: ...
    def read(self, memory: Any, array: Array) -> None: ...
    def required_group(self, step: Step) -> Sizes: ...
    def launch(self, step: Step, args: Sequence[Any], size: Sizes, group: Sizes) -> None: ...


class Placed(Struct, frozen=True):
    """Where a buffer lies on the device, to put a name to a checker's addresses."""

    name: str
    address: int
    size: int


class Launch(Struct, frozen=True):
    kernel: str
    where: str
    asked: Sizes
    launched: Sizes
    group: Sizes


class Launcher:
    """`tell` hears of each buffer and each launch before it is used."""

    def __init__(
        self, kernels: Kernels, backend: Backend, tell: Callable[[Placed | Launch], None]
    ) -> None:
        self.kernels, self.backend, self.tell = kernels, backend, tell
        self.manifest = kernels.manifest
        self.memory: dict[str, Any] = {}
        self.shapes: dict[str, Sizes] = {}

    def run(self, job: Job, reset: bool) -> dict[str, Array]:
        values: Values = {**self.kernels.tune, **job.values}
        values["compute_units"] = self.backend.compute_units
        values["cpu_device"] = int(self.kernels.cpu_steps and self.backend.is_cpu)
        self._prepare(job, values, reset)
        for step in self.manifest.steps_for(self.kernels.api):
            if isinstance(step, Step):
                self._launch(step, values)
            elif evaluate(step.when, values):
                self._repeat(step, values)
        outputs = {buffer.name: self._read(buffer.name) for buffer in self.manifest.outputs}
        for buffer in self.manifest.outputs:
            if buffer.length:
                rows, room = int(outputs[buffer.length][0]), len(outputs[buffer.name])
                if not 0 <= rows <= room:
                    holds = f"'{buffer.name}' holds {room:,}"
                    raise ProgramFailed(f"'{buffer.length}' counts {rows:,} rows, and {holds}")
                outputs[buffer.name] = outputs[buffer.name][:rows]
        return outputs

    def _prepare(self, job: Job, values: Values, reset: bool) -> None:
        shapes = {name: shape_of(buffer, values) for name, buffer in self.manifest.buffers.items()}
        kept = [name for name, buffer in self.manifest.buffers.items() if buffer.role == "state"]
        reset = reset or any(shapes[name] != self.shapes.get(name) for name in kept)
        for name, buffer in self.manifest.buffers.items():
            shape, element = shapes[name], buffer.element
            if fresh := shape != self.shapes.get(name):
                self.memory[name], self.shapes[name] = self.backend.allocate(buffer, shape), shape
                if self.kernels.under_checker and not buffer.image:
                    address = self.backend.address(self.memory[name])
                    self.tell(Placed(name, address, prod(shape) * element.size))
            if name in job.arrays:
                content = job.arrays[name]
            elif buffer.init == "none":
                content = np.full(prod(shape) * element.size, POISON, "u1").view(element.dtype)
            elif reset if buffer.role == "state" else fresh or buffer.init != "once":
                content = np.full(shape, 0 if buffer.init == "once" else buffer.init, element.dtype)
            else:
                continue
            if content.size:
                self.backend.write(self.memory[name], content.reshape(shape))

    def _read(self, name: str) -> Array:
        array = np.empty(self.shapes[name], self.manifest.buffers[name].element.dtype)
        if array.size:
            self.backend.read(self.memory[name], array)
        return array

    def _repeat(self, repeat: Repeat, values: Values) -> None:
        bound = evaluate(repeat.at_most, values)
        for iteration in range(bound):
            self.backend.write(self.memory[repeat.flag], np.zeros(1, "u4"))
            for step in repeat.steps:
                self._launch(step, {**values, ITERATION: iteration})
            if not self._read(repeat.flag)[0]:
                return
        raise ProgramFailed(
            f"'{repeat.flag}' is still set after {bound:,} repeats", where=repeat.where
        )

    def _launch(self, step: Step, values: Values) -> None:
        if not evaluate(step.when, values):
            return
        asked = tuple(evaluate(size, values) for size in step.global_size)
        if min(asked) < 1:
            return
        group = tuple(evaluate(size, values) for size in step.local_size or ())
        group = group or self.backend.required_group(step) or _usual_group(asked)
        launched = tuple(-(-size // part) * part for size, part in zip(asked, group, strict=True))
        args: list[Any] = []
        for argument in step.args:
            if isinstance(argument, BufferArgument):
                args.append(self.memory[argument.name])
            elif isinstance(argument, ParamArgument):
                dtype = np.dtype(self.manifest.params[argument.name].element.dtype)
                args.append(dtype.type(values[argument.name]))
            elif isinstance(argument, IntArgument):
                args.append(np.int32(evaluate(argument.value, values)))
            else:
                args.append(LocalBytes(evaluate(argument.count, values) * argument.element.size))
        self.tell(Launch(step.kernel, step.where, asked, launched, group))
        self.backend.launch(step, args, launched, group)


def _usual_group(asked: Sizes) -> Sizes:
    """What the runtime picks for a step without 'local', so that 'global' is rounded alike."""
    group: list[int] = []
    for axis, size in enumerate(asked):
        most = 32 if axis == 0 and prod(asked[1:]) > 1 else 256 // prod(group)
        group.append(most if size > 1 else 1)
    return tuple(group)
