"""A bundled program's libNAME.so, built as a user builds it and called on device buffers."""

import ctypes
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from ctypes import byref, c_char_p, c_int, c_void_p
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from crosskern.pipeline.building import build
from crosskern.pipeline.workspace import Workspace
from crosskern.program.kinds import KernelProgram
from crosskern.project import Project

Calls = Callable[[int, int], None]  # makes calls number FIRST to FIRST + COUNT, and waits for them


class _Options(ctypes.Structure):
    _fields_ = (
        ("device", c_char_p),
        ("allow_cpu", c_int),
        ("cache_folder", c_char_p),
        ("context", c_void_p),
        ("queue", c_void_p),
        ("timing", c_int),
    )


class Library:
    """It runs on a pyopencl queue if given one, and otherwise in CuPy's CUDA context."""

    def __init__(
        self, name: str, queue: Any = None, board: str = "x86-nvidia", project: Path | None = None
    ) -> None:
        with tempfile.TemporaryDirectory() as folder:
            workspace = Workspace(Project(project or Path(folder)))
            target = workspace.target(board, api="opencl" if queue else "cuda")
            program = target.program(name)
            shared = next(path for path in build(target, program).libraries if path.suffix == ".so")
            self._library = ctypes.CDLL(str(shared))
            workspace.close()
        assert isinstance(program, KernelProgram)
        self._name, self._manifest = name, program.manifest
        if queue:
            options = _Options(allow_cpu=1, context=queue.context.int_ptr, queue=queue.int_ptr)
        else:
            import cupy

            cupy.zeros(1)  # makes its context current
            options = _Options(context=cupy.cuda.driver.ctxGetCurrent())
        self._handle = c_void_p()
        self._require(self._function("open")(byref(self._handle), byref(options)))

    def calls(self, sets: Sequence[Sequence[Any]], **values: float) -> Calls:
        """Each set has the inputs, then the outputs. `values` has every dimension and param."""
        types = dict.fromkeys(self._manifest.dimensions, "i4")
        types |= {name: param.element.dtype for name, param in self._manifest.params.items()}
        params = np.array(
            tuple(values[name] for name in types), np.dtype(list(types.items()), align=True)
        )
        built_in = [None] * len(self._manifest.constants)
        sets = [[*one, *built_in] for one in sets]
        enqueue = from_c(self._function("enqueue"), self._handle, params, sets)

        def call(first: int, count: int) -> None:
            self._require(enqueue(first, count) or self._function("wait")(self._handle))

        return call

    def close(self) -> None:
        self._function("close")(self._handle)

    def _function(self, name: str) -> Any:
        return self._library[f"{self._name}_{name}"]

    def _require(self, status: int) -> None:
        if status:
            error = self._function("error")
            error.restype = c_char_p
            raise RuntimeError(error(self._handle).decode())


def from_c(
    enqueue: Any, handle: c_void_p, params: np.ndarray, sets: Sequence[Sequence[Any]]
) -> Callable[[int, int], int]:
    """Call a function of NAME_enqueue's form on CuPy arrays or pyopencl buffers, set after set."""
    addresses = [_address(each) for one in sets for each in one]
    table = (c_void_p * len(addresses))(*addresses)
    repeat = compiled("repeat.c", "cc", "-O2", "-fPIC").repeat
    return lambda first, count: repeat(
        enqueue, handle, c_void_p(params.ctypes.data), table, len(sets[0]), len(sets), first, count
    )


def _address(buffer: Any) -> int:
    return 0 if buffer is None else getattr(buffer, "int_ptr", 0) or buffer.data.ptr


@cache
def compiled(name: str, *compiler: str) -> ctypes.CDLL:
    """A source file of this folder as a loaded library."""
    with tempfile.TemporaryDirectory() as folder:
        shared = Path(folder, "peer.so")
        source = Path(__file__).with_name(name)
        subprocess.run([*compiler, "-shared", source, "-o", shared], check=True)
        return ctypes.CDLL(str(shared))
