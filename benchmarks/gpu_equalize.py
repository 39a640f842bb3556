"""`equalize` through libequalize beside CUB, OpenCV, CuPy and torchvision, on an NVIDIA GPU."""

from collections.abc import Iterator
from ctypes import c_void_p
from typing import Any

import cupy
import cv2
import numpy as np
import torch
from torchvision.transforms.v2.functional import equalize

from benchmarks.gpu import timing
from benchmarks.gpu.equalizing import images, opencv_through_opencl, ours_through_opencl
from benchmarks.gpu.library import Calls, Library, compiled, from_c
from benchmarks.gpu.opencl import nvidia_queue

SIZES = ((1920, 1080), (1921, 1081), (3840, 2160), (16384, 16384))
PEERS = ("CUB", "OpenCV", "CuPy", "torchvision")

wait = cupy.cuda.runtime.deviceSynchronize


def with_cub(sets: list[Any], space: Any) -> Calls:
    peer = compiled("equalize_cub.cu", "nvcc", "-O3", "-arch=native", "-Xcompiler=-fPIC")
    shape = np.array(sets[0][0].shape, np.int32)
    enqueue = from_c(peer.cub_equalize, c_void_p(space.data.ptr), shape, sets)

    def calls(first: int, count: int) -> None:
        assert enqueue(first, count) == 0
        wait()

    return calls


def with_cupy(pair: Any) -> None:
    src, dst = pair
    cdf = cupy.cumsum(cupy.bincount(src.ravel(), minlength=256))
    cupy.take((cdf * 255 // src.size).astype(np.uint8), src, out=dst)


def rows(queue: Any) -> Iterator[dict[str, str]]:
    cuda, opencl = Library("equalize"), Library("equalize", queue)
    space = cupy.empty(16 << 20, np.uint8)
    for width, height in SIZES:
        for kind, image in images(width, height):
            right = cv2.equalizeHist(image)
            src = cupy.asarray(image)
            sets = [(src.copy(), src.copy()) for _ in range(timing.set_count(image.size))]
            tensors = [torch.from_dlpack(each)[None] for each, _ in sets]
            contenders = {
                "CUDA": cuda.calls(sets, height=height, width=width, plain_cdf=0),
                "OpenCL": ours_through_opencl(opencl, queue, image, right),
                "CUB": with_cub(sets, space),
                "OpenCV": opencv_through_opencl(queue, image),
                "CuPy": timing.from_python(with_cupy, sets, wait),
                "torchvision": timing.from_python(equalize, tensors, wait),
                "copy": timing.device_copy(sets),
            }
            for name in ("CUDA", "CUB"):
                sets[-1][1][...] = cupy.asarray(~right)
                wait()
                contenders[name](0, len(sets))
                assert np.array_equal(sets[-1][1].get(), right), name
            seconds = timing.seconds_a_call(contenders)
            best = min(seconds[peer] for peer in PEERS)
            yield (
                {"size": f"{width}x{height}", "image": kind}
                | {name: f"{taken * 1e6:,.1f}" for name, taken in seconds.items()}
                | {
                    "best peer / CUDA": f"{best / seconds['CUDA']:.2f}",
                    "OpenCV / OpenCL": f"{seconds['OpenCV'] / seconds['OpenCL']:.2f}",
                    "CUDA / 1.5 copies": f"{seconds['CUDA'] / seconds['copy'] / 1.5:.2f}",
                }
            )


def main() -> None:
    queue = nvidia_queue()
    print(f"{queue.device.name}, microseconds a call\n")
    timing.print_table(rows(queue))


if __name__ == "__main__":
    main()
