import numpy as np


def cases(rng):
    for n in (1000, 1, 7, 100_003):
        yield {"a": rng.standard_normal(n, np.float32), "b": rng.standard_normal(n, np.float32)}


def reference(a, b):
    return {"c": a + b}
