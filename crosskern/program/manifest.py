"""A kernel program's manifest, checked and with every name resolved."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from crosskern.board import Api
from crosskern.program.element import Element
from crosskern.program.expression import Expression, show

# Known once the device is open. `cpu_device` is 1 on a CPU device under a profile that takes any
# device, so that an emulated board runs the steps that its GPU would.
DEVICE_VALUES = ("compute_units", "cpu_device")
ITERATION = "iteration"  # counts a repeat's passes from 0

Role = Literal["input", "output", "inout", "constant", "scratch", "state"]


class Tolerance(Struct, frozen=True):
    """A value passes within `atol + rtol * |expected|`, or within `ulp` representable steps."""

    atol: float = 0
    rtol: float = 0
    ulp: int = 0


class Buffer(Struct, frozen=True):
    name: str
    role: Role
    element: Element
    shape: tuple[Expression, ...]
    where: str
    # A number fills it before every call (state: at open, reset and a new shape). "once" zeroes it
    # when it is allocated, and "none" leaves it as it is.
    init: int | float | Literal["none", "once"] = "none"
    tolerance: Tolerance = Tolerance()
    length: str | None = None  # the one-element output that counts this one's valid rows
    unordered: bool = False
    image: Literal["plain", "normalized"] | None = None  # an image2d_t, not a pointer
    value: list[Any] | Path | None = None  # a constant's content: nested lists, or a .npy file

    @property
    def is_input(self) -> bool:
        return self.role in ("input", "inout")

    @property
    def is_output(self) -> bool:
        return self.role in ("output", "inout")

    @property
    def type(self) -> str:
        return f"{self.element.name}[{', '.join(map(show, self.shape))}]"


class Param(Struct, frozen=True):
    name: str
    element: Element
    default: int | float | None
    where: str


class BufferArgument(Struct, frozen=True):
    name: str


class ParamArgument(Struct, frozen=True):
    """A param on its own, which keeps its type."""

    name: str


class IntArgument(Struct, frozen=True):
    value: Expression


class LocalArgument(Struct, frozen=True):
    """A `__local` pointer in OpenCL; in CUDA it is dynamic shared memory and no argument."""

    element: Element
    count: Expression


Argument = BufferArgument | ParamArgument | IntArgument | LocalArgument


class Step(Struct, frozen=True):
    kernel: str
    args: tuple[Argument, ...]
    global_size: tuple[Expression, ...]  # a step with a size of 0 is skipped
    local_size: tuple[Expression, ...] | None
    where: str
    api: Api | None = None
    when: Expression = 1
    cooperative: bool = False


class Repeat(Struct, frozen=True):
    """Zero `flag`, run `steps`, and go again while a kernel set it, `at_most` times in all."""

    flag: str
    at_most: Expression
    steps: tuple[Step, ...]
    where: str
    api: Api | None = None
    when: Expression = 1


class Manifest(Struct, frozen=True):
    path: Path
    description: str
    requires: tuple[str, ...]  # OpenCL extensions
    buffers: dict[str, Buffer]  # inputs, outputs, constants, scratch, state, in that order
    dimensions: tuple[str, ...]
    params: dict[str, Param]
    tune: dict[str, tuple[int, ...]]
    constraints: tuple[Expression, ...]  # over tune values; all must hold
    options: dict[Api, tuple[str, ...]]
    steps: tuple[Step | Repeat, ...]
    preconditions: tuple[Expression, ...] = ()  # the constraints that name dimensions or params

    @property
    def inputs(self) -> list[Buffer]:
        return [buffer for buffer in self.buffers.values() if buffer.is_input]

    @property
    def outputs(self) -> list[Buffer]:
        return [buffer for buffer in self.buffers.values() if buffer.is_output]

    @property
    def constants(self) -> list[Buffer]:
        return [buffer for buffer in self.buffers.values() if buffer.role == "constant"]

    @property
    def default_tune(self) -> dict[str, int]:
        return {name: choices[0] for name, choices in self.tune.items()}

    def steps_for(self, api: Api) -> list[Step | Repeat]:
        return [step for step in self.steps if step.api in (None, api)]

    def launches(self, api: Api) -> Iterator[Step]:
        """Every step for `api`, with those inside repeats."""
        for step in self.steps_for(api):
            yield from step.steps if isinstance(step, Repeat) else (step,)
