"""Compile a kernel program's CUDA kernels on the workstation."""

import hashlib
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from crosskern.board.profile import Board, Cuda
from crosskern.build.cuda_source import CudaSource, cuda_source
from crosskern.build.cuda_toolkit import Toolkit, find_toolkit
from crosskern.build.kernel_source import KernelSource
from crosskern.errors import BuildFailed
from crosskern.places import cache_folder, write_if_changed
from crosskern.program.kinds import KernelProgram
from crosskern.progress import working

__all__ = ["Toolkit", "compile_kernels", "cuda_source", "find_toolkit"]

CACHE_FORMAT = 1
CACHE_BYTES = 256 << 20

_ERROR = re.compile(r"^(.+?)(?:\((\d+)\)|:(\d+):\d+): (?:\w+ )?error[^:\n]*: (.*)", re.MULTILINE)
_TOOL_ERROR = re.compile(r"^.*?(?:error|fatal)\s*: (.*)", re.MULTILINE)
_READS_FILES = ("-I", "-include", "--include", "--pre-include")


def compile_kernels(
    program: KernelProgram, board: Board, source: KernelSource, tune: Mapping[str, int]
) -> bytes:
    """A fat binary for `cuModuleLoadData`, in which each kernel has its plain name."""
    toolkit = find_toolkit(board)
    gpu = board.gpu("cuda")
    assert isinstance(gpu, Cuda)
    cuda = cuda_source(program, source, tune)
    key = repr((CACHE_FORMAT, toolkit, gpu.sms, cuda.options, cuda.text))
    cached = cache_folder("cuda") / f"{hashlib.sha256(key.encode()).hexdigest()}.fatbin"
    if not any(option.startswith(_READS_FILES) for option in cuda.options):
        with suppress(FileNotFoundError):
            return cached.read_bytes()

    from crosskern.build.cuda_compilers import Rejected, make_fatbin

    try:
        with working(f"compiling {program.name}'s kernels with CUDA {toolkit.version}"):
            image = make_fatbin(toolkit, cuda.text, cuda.options, gpu.sms)
    except Rejected as rejection:
        raise _explain(program, cuda, str(rejection)) from None
    _require_plain_names(program, image)
    write_if_changed(cached, image)
    _trim(cached.parent)
    return image


def _explain(program: KernelProgram, cuda: CudaSource, log: str) -> BuildFailed:
    places = {f"{file}:{edg or gcc}" for file, edg, gcc, _ in _ERROR.findall(log)}
    # A refusal in a branch that the preprocessor drops causes no error. One in a macro does, but
    # on the line that uses it.
    if refusals := [r for r in cuda.refusals if r.where in places or r.marker in log]:
        listed = dict.fromkeys(f"{r.where}: {r.what}" for r in refusals[1:])
        return BuildFailed(
            f"{refusals[0].what} cannot be carried over from OpenCL to CUDA",
            f"{refusals[0].instead}, or give {program.name} a kernel.cu",
            where=refusals[0].where,
            detail="\n".join(list(listed)[:20]),
        )
    if found := _ERROR.search(log):
        where, what = f"{found[1]}:{found[2] or found[3]}", found[4]
    else:
        found = _TOOL_ERROR.search(log)
        where, what = cuda.file, found[1] if found else "the compiler gave no reason"
    hint = f"this is kernel.cl compiled as CUDA C++; if need be, give {program.name} a kernel.cu"
    return BuildFailed(
        f"the kernel does not compile: {what}",
        hint if cuda.from_opencl else "",
        where=where,
        detail=log[:8000],
    )


def _require_plain_names(program: KernelProgram, image: bytes) -> None:
    for step in program.manifest.launches("cuda"):
        name = step.kernel.encode()
        mangled = rb"\.text\._Z\w*?%d%s" % (len(name), name)
        if b".text.%s\0" % name not in image and re.search(mangled, image):
            raise BuildFailed(
                f"the kernel '{step.kernel}' has a C++ name, by which no driver finds it",
                'declare it extern "C"; a template needs an extern "C" kernel that calls it',
                where=step.where,
            )


def _trim(folder: Path) -> None:
    """Keep the newest images: a search of tune values makes many."""
    with suppress(FileNotFoundError):  # another process is trimming too
        images = [(path.stat(), path) for path in folder.glob("[0-9a-f]*.fatbin")]
        total = 0
        for status, path in sorted(images, key=lambda image: -image[0].st_mtime):
            total += status.st_size
            if total > CACHE_BYTES:
                path.unlink()
