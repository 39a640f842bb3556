"""Compile a custom program's .cu files, and link the CUDA runtime in so the board needs none."""

from collections.abc import Sequence
from pathlib import Path

from crosskern.board import Board
from crosskern.board.profile import Cuda
from crosskern.build.cuda_toolkit import Toolkit
from crosskern.build.ninja import Step
from crosskern.errors import BuildFailed

_SHARED_WITH_C = ("-D", "-U", "-I", "-std=c++")


def compile_step(
    toolkit: Toolkit, board: Board, compiler: Path, source: Path, output: Path, flags: Sequence[str]
) -> Step:
    """`compiler` is the board's C++ compiler, which nvcc hands the host code to."""
    gpu = board.gpu("cuda")
    assert isinstance(gpu, Cuda) and toolkit.nvcc
    targets = [f"-gencode=arch=compute_{sm},code=sm_{sm}" for sm in gpu.sms]
    targets.append(f"-gencode=arch=compute_{max(gpu.sms)},code=compute_{max(gpu.sms)}")
    command = (
        *(str(toolkit.nvcc), "-ccbin", str(compiler), "-x", "cu", "-O2", "-g", "--threads", "0"),
        *("-lineinfo", "-Xcompiler=-fPIC", "-D_FILE_OFFSET_BITS=64", *targets, *flags),
        *(f"-I{folder}" for folder in toolkit.include_folders),
        *("-MD", "-MF", f"{output}.d", "-c", str(source), "-o", str(output)),
    )
    return Step(output, command, (source, compiler, toolkit.nvcc), compiles=True)


def shared_flags(cflags: Sequence[str]) -> list[str]:
    """Those of a program's C flags that nvcc reads alike."""
    return [flag for flag in cflags if flag.startswith(_SHARED_WITH_C)]


def runtime_library(toolkit: Toolkit, board: Board) -> Path:
    if not toolkit.library_folders:
        raise BuildFailed(
            f"CUDA {toolkit.version} in {toolkit.origin} has no runtime library for {board.arch}",
            f"install NVIDIA's cuda-cross-{board.arch} package beside it",
        )
    return toolkit.library_folders[0] / "libcudart_static.a"
