"""The launcher's backend for OpenCL."""

import os
import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import pyopencl

from crosskern.data.arrays import Array
from crosskern.errors import BuildFailed, ProgramFailed
from crosskern.program.manifest import Buffer, Step
from crosskern.validate.launcher import Kernels, LocalBytes, OverLimit, Sizes

cl: Any = pyopencl  # its annotations differ from release to release

_ORDERS = {(): "R", (2,): "RG", (4,): "RGBA"}
_PLAIN = {"u": "UNSIGNED_INT", "i": "SIGNED_INT"}
_NORMALIZED = {"u": "UNORM_INT", "i": "SNORM_INT"}


class PyOpenCl:
    def __init__(self, kernels: Kernels) -> None:
        warnings.simplefilter("ignore")
        os.environ["PYOPENCL_NO_CACHE"] = "1"
        self.device = _choose_device(kernels.manifest.requires)
        self.name = f"pyopencl on {self.device.name.strip()}"
        self.is_cpu = bool(self.device.type & cl.device_type.CPU)
        self.compute_units = self.device.max_compute_units
        self.context = cl.Context([self.device])
        self.queue = cl.CommandQueue(self.context)
        self.program = self._build(kernels.text, kernels.options)
        if kernels.under_checker:
            text = Path(__file__).with_name("address.cl").read_text()
            self._address = cl.Kernel(self._build(text, ()), "address")
        self._whose_limits = kernels.board if kernels.under_checker else self.device.name.strip()
        self._kernels: dict[str, Any] = {}

    def _build(self, text: str, options: Sequence[str]) -> Any:
        # pyopencl's own Program adds include paths and hides the log in a longer message.
        program = cl._cl._Program(self.context, text)
        try:
            program.build(" ".join(options).encode())
        except cl.Error as error:
            log = program.get_build_info(self.device, cl.program_build_info.LOG)
            found = re.search(r"(?m)^(?:error: )?(.+?:\d+):\d+:(?: error:)? (?!warn|note)(.*)", log)
            raise BuildFailed(
                "the kernels do not compile" + (f": {found[2]}" if found else ""),
                where=found[1] if found else "",
                detail=log[:8000] or str(error),
            ) from None
        return program

    def allocate(self, buffer: Buffer, shape: Sizes) -> Any:
        flags, element = cl.mem_flags.READ_WRITE, buffer.element
        if not buffer.image:
            return cl.Buffer(self.context, flags, max(1, prod(shape) * element.size))
        if element.is_float:
            channel = "FLOAT" if element.size == 4 else "HALF_FLOAT"
        else:
            family = _NORMALIZED if buffer.image == "normalized" else _PLAIN
            channel = family[element.name[0]] + element.name[1:]
        order = getattr(cl.channel_order, _ORDERS[shape[2:]])
        layout = cl.ImageFormat(order, getattr(cl.channel_type, channel))
        return cl.Image(self.context, flags, layout, shape=(shape[1], shape[0]))

    def address(self, memory: Any) -> int:
        found, answer = np.zeros(1, "u8"), cl.Buffer(self.context, cl.mem_flags.READ_WRITE, 8)
        self._address.set_arg(0, memory)
        self._address.set_arg(1, answer)
        cl.enqueue_nd_range_kernel(self.queue, self._address, (1,), (1,))
        self.read(answer, found)
        return int(found[0])

    def write(self, memory: Any, array: Array) -> None:
        cl.enqueue_copy(self.queue, memory, array, **_region(memory))

    def read(self, memory: Any, array: Array) -> None:
        cl.enqueue_copy(self.queue, array, memory, **_region(memory))

    def required_group(self, step: Step) -> Sizes:
        required = self._ask(self._kernel(step.kernel), "COMPILE_WORK_GROUP_SIZE")
        return tuple(required[: len(step.global_size)]) if any(required) else ()

    def launch(self, step: Step, args: Sequence[Any], size: Sizes, group: Sizes) -> None:
        kernel = self._kernel(step.kernel)
        for index, arg in enumerate(args):
            kernel.set_arg(index, cl.LocalMemory(arg or 1) if isinstance(arg, LocalBytes) else arg)
        used, has = self._ask(kernel, "LOCAL_MEM_SIZE"), self.device.local_mem_size
        if used > has:
            raise OverLimit(
                f"kernel '{step.kernel}' uses {used:,} bytes of local memory, "
                f"and {self._whose_limits} has {has:,}",
                "use smaller __local arrays or work-groups",
                where=step.where,
            )
        fits = step.local_size or prod(group) <= self._ask(kernel, "WORK_GROUP_SIZE")
        cl.enqueue_nd_range_kernel(self.queue, kernel, size, group if fits else None)
        self.queue.finish()

    def _kernel(self, name: str) -> Any:
        if name not in self._kernels:
            self._kernels[name] = cl.Kernel(self.program, name)
        return self._kernels[name]

    def _ask(self, kernel: Any, what: str) -> Any:
        return kernel.get_work_group_info(getattr(cl.kernel_work_group_info, what), self.device)


def _region(memory: Any) -> dict[str, Sizes]:
    return {"origin": (0, 0), "region": memory.shape} if isinstance(memory, cl.Image) else {}


def _choose_device(requires: Sequence[str]) -> Any:
    devices = []
    with suppress(cl.Error):
        for platform in cl.get_platforms():
            with suppress(cl.Error):
                devices += platform.get_devices()
    if not devices:
        raise ProgramFailed(
            "this workstation has no OpenCL device", "sudo apt install pocl-opencl-icd gives it one"
        )
    able = [each for each in devices if set(requires) <= set(each.extensions.split())]
    if not able:
        lacking = sorted(set(requires) - set(devices[0].extensions.split()))
        raise ProgramFailed(f"{devices[0].name.strip()} lacks {', '.join(lacking)}")
    return max(able, key=lambda device: not device.type & cl.device_type.CPU)
