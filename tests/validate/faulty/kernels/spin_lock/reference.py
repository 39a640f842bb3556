import numpy as np


def cases(rng):
    yield {"src": rng.integers(0, 16, 64, dtype="u1")}


def reference(src):
    return {"counts": np.bincount(src, minlength=16)}
