import numpy as np

PIECE = 1 << 16  # numpy widens indices to 8 bytes, so a large image goes piece by piece


def cases(rng):
    def noise(shape, low=0, high=256):
        return rng.integers(low, high, shape, dtype=np.uint8)

    yield {"src": noise((120, 160), 90, 150)}
    yield {"src": noise((1, 1))}
    yield {"src": noise((1, 15))}
    yield {"src": noise((37, 53))}
    yield {"src": np.full((33, 65), 77, np.uint8)}
    yield {"src": np.repeat(noise((40, 3), 253), 41, axis=1)}
    yield {"src": noise((61, 47), 10, 40), "plain_cdf": 1}
    yield {"src": lambda: noise((1080, 1920), 30, 200), "large": True}
    yield {"src": lambda: noise((4099, 4201)), "plain_cdf": 1, "large": True}  # cdf * 255 > 2**32


def reference(src, plain_cdf):
    pieces = np.array_split(src.ravel(), -(-src.size // PIECE))
    counts = sum(np.bincount(piece, minlength=256) for piece in pieces)
    return {"dst": table(counts, plain_cdf)[src]}


def table(counts, plain_cdf):
    cdf = np.cumsum(counts, dtype=np.int64)
    pixels, darkest = cdf[-1], counts[counts > 0][0]
    if plain_cdf:
        return (cdf * 255 // pixels).astype(np.uint8)
    if darkest == pixels:
        return np.arange(256, dtype=np.uint8)
    # OpenCV works in float32, and exact arithmetic would round some levels the other way.
    scale = np.float32(255) / np.float32(pixels - darkest)
    return np.rint((cdf - darkest).astype(np.float32) * scale).clip(0, 255).astype(np.uint8)
