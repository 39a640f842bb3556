"""`equalize` through libequalize beside OpenCV's OpenCL equalizeHist, both on PoCL."""

import cv2

from benchmarks.gpu import timing
from benchmarks.gpu.equalizing import images, opencv_through_opencl, ours_through_opencl
from benchmarks.gpu.library import Library
from benchmarks.gpu.opencl import pocl_queue


def main() -> None:
    queue = pocl_queue()
    library = Library("equalize", queue, board="local")
    rows = []
    for width, height in ((1920, 1080), (1921, 1081), (3840, 2160)):
        for kind, image in images(width, height):
            right = cv2.equalizeHist(image)
            seconds = timing.seconds_a_call(
                {
                    "crosskern": ours_through_opencl(library, queue, image, right),
                    "OpenCV": opencv_through_opencl(queue, image),
                }
            )
            rows.append(
                {"size": f"{width}x{height}", "image": kind}
                | {f"{name}, ms": f"{taken * 1e3:.2f}" for name, taken in seconds.items()}
                | {"ratio": f"{seconds['OpenCV'] / seconds['crosskern']:.1f}x"}
            )
    print(f"{queue.device.name}, {queue.device.max_compute_units} cores\n")
    timing.print_table(rows)


if __name__ == "__main__":
    main()
