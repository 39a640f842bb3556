def cases(rng):
    yield {"src": rng.integers(1, 1000, 128, dtype="i4")}


def reference(src):
    return {"dst": src.reshape(-1, 64)[:, ::-1].ravel()}
