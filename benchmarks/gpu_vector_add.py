"""The bandwidth of `vector_add` through libvector_add beside a device copy's, on an NVIDIA GPU."""

import cupy
import numpy as np

from benchmarks.gpu import timing
from benchmarks.gpu.library import Library
from benchmarks.gpu.opencl import download, nvidia_queue, upload


def main() -> None:
    queue = nvidia_queue()
    cuda, opencl = Library("vector_add"), Library("vector_add", queue)
    wait = cupy.cuda.runtime.deviceSynchronize
    rows = []
    for n in (10_000_003, 1 << 26, 200_000_001):
        a, b = np.random.default_rng(0).random((2, n), np.float32)
        copies = range(timing.set_count(a.nbytes))
        arrays = [[cupy.asarray(each) for each in (a, b, a)] for _ in copies]
        buffers = [[upload(queue, each) for each in (a, b, a)] for _ in copies]
        wait()
        contenders = {"CUDA": cuda.calls(arrays, n=n), "OpenCL": opencl.calls(buffers, n=n)}
        for calls in contenders.values():
            calls(0, 1)
        assert np.array_equal(arrays[0][2].get(), a + b)
        assert np.array_equal(download(queue, buffers[0][2], "f4"), a + b)
        contenders["CuPy"] = timing.from_python(lambda three: cupy.add(*three), arrays, wait)
        contenders["copy"] = timing.device_copy(arrays)
        rates = {
            name: a.nbytes * (2 if name == "copy" else 3) / taken
            for name, taken in timing.seconds_a_call(contenders).items()
        }
        rows.append(
            {"n": f"{n:,}"}
            | {name: f"{rate / 1e9:,.0f}" for name, rate in rates.items()}
            | {f"{api} / copy": f"{rates[api] / rates['copy']:.0%}" for api in ("CUDA", "OpenCL")}
        )
    print(f"{queue.device.name}, GB/s read and written\n")
    timing.print_table(rows)


if __name__ == "__main__":
    main()
