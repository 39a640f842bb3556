"""Images to equalize, and the OpenCL contenders, which are the same on a GPU and on PoCL."""

from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np
from skimage.data import camera

from benchmarks.gpu.library import Calls, Library
from benchmarks.gpu.opencl import download, upload
from benchmarks.gpu.timing import from_python, set_count


def images(width: int, height: int) -> Iterator[tuple[str, np.ndarray]]:
    rng = np.random.default_rng(0)
    noise = np.frombuffer(rng.bytes(width * height), np.uint8).reshape(height, width)
    yield "photograph", cv2.resize(camera(), (width, height), interpolation=cv2.INTER_CUBIC)
    yield "noise", noise
    yield "narrow", noise // 32 + 100
    yield "constant", np.full_like(noise, 77)


def ours_through_opencl(
    library: Library, queue: Any, image: np.ndarray, right: np.ndarray
) -> Calls:
    sets = [(upload(queue, image), upload(queue, ~right)) for _ in range(set_count(image.size))]
    calls = library.calls(sets, height=image.shape[0], width=image.shape[1], plain_cdf=0)
    calls(0, len(sets))
    assert np.array_equal(download(queue, sets[-1][1], "u1"), right.ravel())
    return calls


def opencv_through_opencl(queue: Any, image: np.ndarray) -> Calls:
    assert cv2.ocl.useOpenCL()
    assert cv2.ocl.Device.getDefault().name() == queue.device.name
    sets = [(cv2.UMat(image), cv2.UMat(image)) for _ in range(set_count(image.size))]
    calls = from_python(lambda pair: cv2.equalizeHist(*pair), sets, cv2.ocl.finish)
    calls(0, len(sets))
    return calls
