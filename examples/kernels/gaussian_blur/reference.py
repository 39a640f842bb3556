import cv2


def cases(rng):
    yield {"src": rng.integers(0, 256, (61, 83), dtype="u1")}
    yield {"src": rng.integers(0, 256, (4, 4), dtype="u1")}
    wide = cv2.getGaussianKernel(21, 4, cv2.CV_32F).ravel()
    yield {"src": rng.integers(0, 256, (30, 70), dtype="u1"), "weights": wide}
    yield {"src": rng.integers(0, 256, (1080, 1920), dtype="u1"), "large": True}


def reference(src, weights):
    return {"dst": cv2.sepFilter2D(src.astype("f4"), -1, weights, weights).round().astype("u1")}
