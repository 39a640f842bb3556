"""One OpenCL device for pyopencl, the libraries and OpenCV alike."""

import os
from typing import Any

import numpy as np

from crosskern.places import cache_folder


def nvidia_queue() -> Any:
    """Many machines have NVIDIA's OpenCL driver and do not register it."""
    vendors = cache_folder("nvidia-vendors")
    (vendors / "nvidia.icd").write_text("libnvidia-opencl.so.1\n")
    os.environ["OCL_ICD_VENDORS"] = f"{vendors}/"
    return _queue("NVIDIA", "GPU")


def pocl_queue() -> Any:
    return _queue("Portable", "CPU")


def _queue(platform_name: str, kind: str) -> Any:
    import pyopencl

    os.environ["OPENCV_OPENCL_DEVICE"] = f"{platform_name}:{kind}:"
    platform = next(each for each in pyopencl.get_platforms() if platform_name in each.name)
    return pyopencl.CommandQueue(pyopencl.Context(platform.get_devices()[:1]))


def upload(queue: Any, array: np.ndarray) -> Any:
    import pyopencl

    buffer = pyopencl.Buffer(queue.context, pyopencl.mem_flags.READ_WRITE, array.nbytes)
    pyopencl.enqueue_copy(queue, buffer, array)
    return buffer


def download(queue: Any, buffer: Any, dtype: str) -> np.ndarray:
    import pyopencl

    array = np.empty(buffer.size, np.uint8)
    pyopencl.enqueue_copy(queue, array, buffer)
    return array.view(dtype)
