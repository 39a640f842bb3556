import cv2
import numpy as np


def blobs(rng, height, width):
    coarse = rng.integers(0, 256, (height // 6 + 1, width // 6 + 1), dtype="u1")
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)


def cases(rng):
    yield {"src": blobs(rng, 60, 85)}
    yield {"src": np.full((20, 20), 9, "u1")}  # no corners: an empty list
    yield {"src": rng.integers(0, 256, (5, 3), dtype="u1")}
    yield {"src": rng.integers(0, 256, (40, 41), dtype="u1"), "threshold": 60}
    yield {"src": blobs(rng, 1080, 1920), "large": True}


def reference(src, threshold):
    found = cv2.FastFeatureDetector_create(int(threshold)).detect(src)
    return {"xy": np.array([corner.pt for corner in found], "i4").reshape(-1, 2)}
