def cases(rng):
    yield {"src": rng.integers(1, 1000, 100, dtype="i4")}


def reference(src):
    return {"dst": src * 2}
