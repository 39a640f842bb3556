"""Refuse what a board cannot hold or launch, before anything is sent."""

from collections.abc import Mapping
from math import prod

from crosskern.board import Api, Board
from crosskern.errors import BadInput
from crosskern.places import shown
from crosskern.program.expression import Expression, evaluate, names, show
from crosskern.program.job import Device
from crosskern.program.manifest import Buffer, IntArgument, LocalArgument, Manifest, Step

INT_MAX = (1 << 31) - 1
ADDRESS_SPACE_32 = 2 << 30  # of the 3 GiB that a 32-bit process has, the driver needs some

Known = Mapping[str, int | float]


def check_limits(
    manifest: Manifest, board: Board, api: Api, values: Known, device: Device | None = None
) -> None:
    """Check all that `values` already decides: tune values alone, or those and a job's."""
    where = shown(manifest.path)
    for condition in manifest.preconditions:
        if _known((condition,), values, where) == [0]:
            given = ", ".join(f"{name} = {values[name]}" for name in names(condition))
            raise BadInput(f"{given}: the program needs {show(condition)}", where=where)
    for step in manifest.launches(api):
        if _known((step.when,), values, step.where) != [0]:
            _check_step(step, board, api, values)
    sizes = {buffer.name: _bytes(buffer, values) for buffer in manifest.buffers.values()}
    total = sum(sizes.values())
    need = f"the buffers need {total / 2**20:,.0f} MiB"
    if board.bits == 32 and total > ADDRESS_SPACE_32:
        raise BadInput(
            f"{need}, more than the address space of a 32-bit board", "work on smaller pieces"
        )
    if device is None:
        return
    if total > device.memory:
        has = f"{device.name} has {device.memory / 2**20:,.0f} MiB of memory"
        raise BadInput(f"{need}, and {has}", "work on smaller pieces")
    for name, size in sizes.items():
        if size > device.largest_buffer:
            raise BadInput(
                f"'{name}' needs {size / 2**20:,.0f} MiB, and {device.name} allows "
                f"{device.largest_buffer / 2**20:,.0f} MiB of memory in one buffer",
                "work on smaller pieces",
                where=manifest.buffers[name].where,
            )


def _known(expressions: tuple[Expression, ...], values: Known, where: str) -> list[int] | None:
    if any(name not in values for name in names(*expressions)):
        return None
    try:
        return [evaluate(expression, values) for expression in expressions]
    except BadInput as error:
        error.where = where
        raise


def _bytes(buffer: Buffer, values: Known) -> int:
    shape = _known(buffer.shape, values, buffer.where)
    if shape is None:
        return 0
    what = f"'{buffer.name}', {buffer.type}, would be {shape}"
    if min(shape) < 0:
        raise BadInput(f"{what}: a size is negative", where=buffer.where)
    if prod(shape) > INT_MAX:
        raise BadInput(
            f"{what}: more values than an int can index",
            f"a buffer holds at most {INT_MAX:,} values; work on smaller pieces",
            where=buffer.where,
        )
    return prod(shape) * buffer.element.size


def _check_step(step: Step, board: Board, api: Api, values: Known) -> None:
    gpu = board.gpu(api)

    def refuse(problem: str, hint: str = "") -> BadInput:
        return BadInput(f"step '{step.kernel}' {problem}", hint, where=step.where)

    if local := _known(step.local_size or (), values, step.where):
        asked = f"asks for a work-group of {'x'.join(map(str, local))}"
        if min(local) < 1:
            raise refuse(asked, "each size in 'local' is at least 1")
        if gpu.max_work_group and prod(local) > gpu.max_work_group:
            allows = f"{board.name} allows {gpu.max_work_group} work-items in one"
            raise refuse(f"{asked}, and {allows}", "lower 'local'")
        if gpu.max_work_items and any(map(int.__gt__, local, gpu.max_work_items)):
            allows = f"{board.name} allows at most {'x'.join(map(str, gpu.max_work_items))}"
            raise refuse(f"{asked}, and {allows}", "put the larger size first in 'local'")
    local_bytes = 0
    integers = list(step.global_size)
    for argument in step.args:
        if isinstance(argument, LocalArgument):
            (count,) = _known((argument.count,), values, step.where) or [0]
            local_bytes += count * argument.element.size
        elif isinstance(argument, IntArgument):
            integers.append(argument.value)
    if gpu.local_memory and local_bytes > gpu.local_memory:
        has = f"{board.name} has {gpu.local_memory:,}"
        raise refuse(f"asks for {local_bytes:,} bytes of local memory, and {has}", "ask for less")
    for integer in integers:
        (value,) = _known((integer,), values, step.where) or [0]
        if not -INT_MAX - 1 <= value <= INT_MAX:
            raise refuse(f"has {show(integer)} = {value:,}, which overflows an int")
