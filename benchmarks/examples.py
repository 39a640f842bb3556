"""Each example beside OpenCV's OpenCL version on the same device, at 1080p.

`python -m benchmarks.examples` uses PoCL; with the word `nvidia`, NVIDIA's OpenCL.
"""

import sys
from pathlib import Path

import cv2
import numpy as np
from skimage.data import camera

from benchmarks.gpu import timing
from benchmarks.gpu.library import Library
from benchmarks.gpu.opencl import nvidia_queue, pocl_queue, upload

EXAMPLES = Path(__file__).parents[1] / "examples"
HEIGHT, WIDTH, MOST = 1080, 1920, 65536
SETS = 24


def nv12_to_rgb(image):
    frame = np.vstack([image, image[::2]])
    full, small = cv2.UMat(HEIGHT, WIDTH, cv2.CV_8UC3), cv2.UMat(360, 640, cv2.CV_8UC3)

    def peer(src):
        cv2.resize(cv2.cvtColor(src, cv2.COLOR_YUV2RGB_NV12, full), (640, 360), small)

    values = {"pitch": WIDTH, "out_width": 640, "out_height": 360}
    return frame, [np.empty((360, 640, 3), "u1")], values, peer


def gaussian_blur(image):
    dst = cv2.UMat(image)
    return image, [image], {"taps": 7}, lambda src: cv2.GaussianBlur(src, (7, 7), 1.5, dst)


def background(image):
    model, usual, moving = cv2.UMat(image.astype("f4")), cv2.UMat(image), cv2.UMat(image)

    def peer(src):
        cv2.absdiff(src, cv2.convertScaleAbs(model, usual), moving)
        cv2.threshold(moving, 25, 255, cv2.THRESH_BINARY, moving)
        cv2.accumulateWeighted(src, model, 13 / 256)

    return image, [image], {"rate": 13, "threshold": 25}, peer


def corners(image):
    outputs = [np.zeros(1, "u4"), np.empty((MOST, 2), "i4")]
    detector = cv2.FastFeatureDetector_create(20)
    return image, outputs, {"threshold": 20, "most": MOST}, detector.detect


def rows(queue, board):
    image = cv2.resize(camera(), (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC)
    for example in (nv12_to_rgb, gaussian_blur, background, corners):
        src, outputs, values, peer = example(image)
        library = Library(example.__name__, queue, board, EXAMPLES)
        shared = [upload(queue, output) for output in outputs]
        sets = [(upload(queue, src), *shared) for _ in range(SETS)]
        ours = library.calls(sets, height=HEIGHT, width=WIDTH, **values)
        if example is corners:  # OpenCV waits for each list and fetches it, so we do too
            ours = timing.from_python(
                fetching(ours, queue, shared, outputs), range(SETS), queue.finish
            )
        theirs = timing.from_python(peer, [cv2.UMat(src) for _ in range(SETS)], cv2.ocl.finish)
        seconds = timing.seconds_a_call({"crosskern": ours, "OpenCV": theirs})
        yield (
            {"example": example.__name__}
            | {f"{name}, us": f"{taken * 1e6:,.1f}" for name, taken in seconds.items()}
            | {"ratio": f"{seconds['OpenCV'] / seconds['crosskern']:.2f}x"}
        )


def main() -> None:
    on_gpu = "nvidia" in sys.argv
    queue = nvidia_queue() if on_gpu else pocl_queue()
    assert cv2.ocl.Device.getDefault().name() == queue.device.name
    print(f"{queue.device.name}\n")
    timing.print_table(rows(queue, "x86-nvidia" if on_gpu else "local"))


def fetching(calls, queue, buffers, arrays):
    from pyopencl import enqueue_copy

    def call(number):
        calls(number, 1)
        count, xy = arrays
        enqueue_copy(queue, count, buffers[0])
        enqueue_copy(queue, xy[: count[0]], buffers[1])

    return call


if __name__ == "__main__":
    main()
