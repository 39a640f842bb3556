"""`keyframes` through libkeyframes on an NVIDIA GPU, beside C on one core of its machine."""

import runpy
from collections.abc import Iterator
from ctypes import c_float

import cupy
import numpy as np

from benchmarks.gpu import timing
from benchmarks.gpu.library import Calls, Library, compiled
from benchmarks.gpu.opencl import download, nvidia_queue, upload
from crosskern.places import BUNDLED

REFERENCE = runpy.run_path(str(BUNDLED / "kernels/keyframes/reference.py"))
DIMS = 60
CHECKED_UP_TO = 10_000  # frames; `invoke test` checks a million


def recordings() -> Iterator[tuple[str, np.ndarray, float]]:
    rng = np.random.default_rng(0)
    for n in (10_000, 100_000, 1_000_000):
        yield "smooth motion", REFERENCE["motion"](rng, n, DIMS), 0.05
        yield "random walk", rng.standard_normal((n, DIMS), np.float32).cumsum(axis=0), 0.3
    yield "zigzag", REFERENCE["zigzag"](10_000), 0.05


def on_one_core(frames: np.ndarray, keep: np.ndarray, error: float) -> Calls:
    peer = compiled("keyframes.c", "cc", "-O3", "-march=native", "-ffast-math", "-fPIC")
    arguments = (frames.ctypes, keep.ctypes, *frames.shape, c_float(error))
    return timing.from_python(lambda each: peer.keyframes(*each), [arguments], lambda: None)


def main() -> None:
    queue = nvidia_queue()
    cuda, opencl = Library("keyframes"), Library("keyframes", queue)
    rows = []
    for kind, frames, error in recordings():
        n, dims = frames.shape
        keep = np.zeros(n, np.uint8)
        copies = range(min(64, timing.set_count(frames.nbytes)))
        arrays = [(cupy.asarray(frames), cupy.asarray(keep)) for _ in copies]
        buffers = [(upload(queue, frames), upload(queue, keep)) for _ in copies]
        cupy.cuda.runtime.deviceSynchronize()
        seconds = timing.seconds_a_call(
            {
                "CUDA": cuda.calls(arrays, n=n, dims=dims, error=error),
                "OpenCL": opencl.calls(buffers, n=n, dims=dims, error=error),
                "C": on_one_core(frames, keep, error),
            },
            rounds=3,
        )
        for ours in (arrays[0][1].get(), download(queue, buffers[0][1], "u1")):
            assert abs(int(ours.sum()) - int(keep.sum())) <= keep.sum() / 100
            if n <= CHECKED_UP_TO and not np.array_equal(ours, keep):
                REFERENCE["check"]({"keep": ours}, frames, error)
        rows.append(
            {"frames": f"{n:,} x {dims}", "data": kind, "kept": f"{int(arrays[0][1].sum()):,}"}
            | {name: f"{taken * 1e3:,.2f}" for name, taken in seconds.items()}
            | {f"C / {api}": f"{seconds['C'] / seconds[api]:.1f}" for api in ("CUDA", "OpenCL")}
        )
    print(f"{queue.device.name}, milliseconds a call\n")
    timing.print_table(rows)


if __name__ == "__main__":
    main()
