import numpy as np


def cases(rng):
    yield {"src": rng.random((512, 512), np.float32)}


def reference(src):
    padded = np.pad(src, ((0, 0), (1, 1)), mode="edge")
    return {"dst": padded[:, :-2] + src + padded[:, 2:]}
