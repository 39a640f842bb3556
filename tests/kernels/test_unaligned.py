"""An application's own device pointers need not be multiples of 16."""

import cv2
import numpy as np
import pyopencl
import pytest

from benchmarks.gpu.library import Library

MARGIN, FILLER = 64, 0xAB


def run(library, arrays, offsets, **values):
    """Place each array that many bytes off alignment, run, and return the last one."""
    import cupy

    places = []
    for array, offset in zip(arrays, offsets, strict=True):
        room = cupy.full(array.nbytes + 2 * MARGIN, FILLER, np.uint8)
        places.append(room[MARGIN + offset :][: array.nbytes])
        places[-1].set(array.ravel().view(np.uint8))
    cupy.cuda.runtime.deviceSynchronize()
    library.calls([places], **values)(0, 2)
    assert (room[: MARGIN + offset] == FILLER).all()
    assert (room[MARGIN + offset + array.nbytes :] == FILLER).all()
    return places[-1].get().view(array.dtype).reshape(array.shape)


@pytest.mark.gpu
def test_equalize():
    library, rng = Library("equalize"), np.random.default_rng(0)
    for height, width in ((3, 5), (1080, 1920), (3001, 3001)):
        src = rng.integers(9, 200, (height, width), dtype=np.uint8)
        for offsets in ((0, 0), (1, 0), (0, 3), (8, 8)):
            dst = run(library, (src, src), offsets, height=height, width=width, plain_cdf=0)
            assert np.array_equal(dst, cv2.equalizeHist(src))


@pytest.mark.gpu
def test_vector_add():
    library = Library("vector_add")
    a, b = np.random.default_rng(0).random((2, 100_003), np.float32)
    for offsets in ((0, 0, 0), (4, 0, 0), (0, 8, 0), (0, 0, 12)):
        assert np.array_equal(run(library, (a, b, a), offsets, n=len(a)), a + b)


@pytest.mark.gpu
def test_keyframes(reference):
    library, keyframes = Library("keyframes"), reference("keyframes")
    frames = keyframes["motion"](np.random.default_rng(0), 5000, 60)
    for offsets in ((0, 1), (4, 0)):
        arrays = (frames, np.zeros(5000, np.uint8))
        keep = run(library, arrays, offsets, n=5000, dims=60, error=0.05)
        keyframes["check"]({"keep": keep}, frames, 0.05)


def test_equalize_on_an_opencl_buffer_over_the_applications_memory():
    platform = next(each for each in pyopencl.get_platforms() if "Portable" in each.name)
    queue = pyopencl.CommandQueue(pyopencl.Context(platform.get_devices()[:1]))
    library = Library("equalize", queue, board="x86-nvidia")  # for a GPU's steps
    image = np.random.default_rng(0).integers(9, 200, (67, 131), dtype=np.uint8)
    for offsets in ((1, 0), (0, 3)):
        src, dst = (np.zeros(image.size + 16, np.uint8)[at:][: image.size] for at in offsets)
        src[:] = image.ravel()
        flags = pyopencl.mem_flags.USE_HOST_PTR
        buffers = [pyopencl.Buffer(queue.context, flags, hostbuf=each) for each in (src, dst)]
        library.calls([buffers], height=67, width=131, plain_cdf=0)(0, 1)
        assert np.array_equal(dst, cv2.equalizeHist(image).ravel())
    library.close()
