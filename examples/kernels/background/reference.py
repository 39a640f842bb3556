import numpy as np


def passing_square(rng, height, width, count):
    scene = rng.integers(0, 200, (height, width))
    for step in range(count):
        frame = scene + rng.integers(0, 10, scene.shape)
        frame[height // 4 : height // 2, step * 5 : step * 5 + width // 4] = 255
        yield {"frame": frame}


def cases(rng):
    yield list(passing_square(rng, 45, 67, 6))
    yield [{"frame": [[value]], "rate": 128, "threshold": 60} for value in (255, 0, 0, 0)]
    yield [{**frame, "large": True} for frame in passing_square(rng, 1080, 1920, 3)]


def reference(frame, model, rate, threshold):
    """`model` is the state, carried from each frame to the next."""
    seen = frame.astype(int) * 256
    usual = np.where(model == 65535, seen, model)
    model[...] = (usual * (256 - int(rate)) + seen * int(rate) + 128) // 256
    return {"moving": np.where(abs(seen - usual) > int(threshold) * 256, 255, 0)}
