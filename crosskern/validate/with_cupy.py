"""The launcher's backend for CUDA."""

from collections.abc import Sequence
from math import prod
from typing import Any

from crosskern.data.arrays import Array
from crosskern.errors import BuildFailed, ProgramFailed
from crosskern.program.manifest import Buffer, Step
from crosskern.program.signature import kernel_signatures
from crosskern.validate.launcher import Kernels, LocalBytes, Sizes


class Cupy:
    is_cpu = False

    def __init__(self, kernels: Kernels) -> None:
        try:
            import cupy
        except ImportError:
            raise ProgramFailed(
                "cupy is not installed", "pip install 'crosskern[cuda12]' or 'crosskern[cuda13]'"
            ) from None
        self.cupy = cupy
        try:
            properties = cupy.cuda.runtime.getDeviceProperties(0)
        except cupy.cuda.runtime.CUDARuntimeError as error:
            raise ProgramFailed(f"this workstation has no usable NVIDIA GPU ({error})") from None
        self.name = f"cupy on {properties['name'].decode()}"
        self.compute_units: int = properties["multiProcessorCount"]
        cupy.cuda.set_allocator(None)  # a pool would hide overruns from compute-sanitizer
        self._source = kernels
        self._signatures = kernel_signatures(kernels.text)
        self._images: dict[int, tuple[Buffer, Sizes]] = {}
        self._modules: dict[bool, Any] = {}
        self._module(cooperative=False)

    def _module(self, cooperative: bool) -> Any:
        """cupy decides for a whole module whether its launches are cooperative."""
        if cooperative not in self._modules:
            module = self.cupy.RawModule(
                code=self._source.text,
                options=self._source.options,
                enable_cooperative_groups=cooperative,
            )
            try:
                module.compile()
            except self.cupy.cuda.compiler.CompileException as error:
                log = error.get_message()
                raise BuildFailed("the kernels do not compile", detail=log) from None
            self._modules[cooperative] = module
        return self._modules[cooperative]

    def allocate(self, buffer: Buffer, shape: Sizes) -> Any:
        memory = self.cupy.empty(max(1, prod(shape) * buffer.element.size), "u1")
        if buffer.image:
            self._images[memory.data.ptr] = buffer, shape
        return memory

    def address(self, memory: Any) -> int:
        return int(memory.data.ptr)

    def write(self, memory: Any, array: Array) -> None:
        memory.set(array.reshape(-1).view("u1"))

    def read(self, memory: Any, array: Array) -> None:
        memory.get(out=array.reshape(-1).view("u1"))

    def required_group(self, step: Step) -> Sizes:
        return ()

    def launch(self, step: Step, args: Sequence[Any], size: Sizes, group: Sizes) -> None:
        kernel = self._module(step.cooperative).get_function(step.kernel)
        shared = sum(arg for arg in args if isinstance(arg, LocalBytes))
        if shared > kernel.max_dynamic_shared_size_bytes:
            kernel.max_dynamic_shared_size_bytes = shared
        grid = tuple(whole // part for whole, part in zip(size, group, strict=True))
        passed = [arg for arg in args if not isinstance(arg, LocalBytes)]
        signature = self._signatures.get(step.kernel)
        for index, parameter in enumerate(signature.parameters or () if signature else ()):
            if parameter.space == "image":
                passed[index] = self._texture(passed[index])
        kernel(grid, group, tuple(passed), shared_mem=shared)
        self.cupy.cuda.runtime.deviceSynchronize()

    def _texture(self, memory: Any) -> Any:
        """Clamped and addressed in pixels; a normalized image is also filtered."""
        runtime, texture = self.cupy.cuda.runtime, self.cupy.cuda.texture
        buffer, (height, width, *depth) = self._images[memory.data.ptr]
        bits = ([8 * buffer.element.size] * prod(depth) + [0, 0, 0])[:4]
        kind = {"u": "Unsigned", "i": "Signed", "f": "Float"}[buffer.element.name[0]]
        layout = texture.ChannelFormatDescriptor(
            *bits, getattr(runtime, f"cudaChannelFormatKind{kind}")
        )
        pixels = texture.CUDAarray(layout, width, height)
        pixels.copy_from(memory.view(buffer.element.dtype).reshape(height, -1))
        normalized = buffer.image == "normalized"
        return texture.TextureObject(
            texture.ResourceDescriptor(runtime.cudaResourceTypeArray, cuArr=pixels),
            texture.TextureDescriptor(
                (runtime.cudaAddressModeClamp,) * 2,
                runtime.cudaFilterModeLinear if normalized else runtime.cudaFilterModePoint,
                runtime.cudaReadModeNormalizedFloat
                if normalized
                else runtime.cudaReadModeElementType,
            ),
        )
