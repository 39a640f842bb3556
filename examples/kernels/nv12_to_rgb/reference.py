import cv2
import numpy as np


def cases(rng):
    for width, height, pitch, out_width, out_height in (
        (96, 64, 128, 50, 31),
        (2, 2, 2, 5, 3),
        (30, 20, 31, 77, 41),
        (1920, 1080, 2048, 640, 360),
    ):
        yield {
            "frame": rng.integers(0, 256, (height * 3 // 2, pitch), dtype="u1"),
            "width": width,
            "height": height,
            "out_width": out_width,
            "out_height": out_height,
            "large": width > 1000,
        }


def reference(frame, width, out_width, out_height):
    full = cv2.cvtColor(np.ascontiguousarray(frame[:, :width]), cv2.COLOR_YUV2RGB_NV12)
    return {"rgb": cv2.resize(full, (out_width, out_height), interpolation=cv2.INTER_LINEAR)}
