"""Douglas-Peucker has more than one right answer in float32, so `check` looks for a proof: a tree
of splits that gives exactly the kept frames, in which every decision is right or a near tie."""

import numpy as np

PIECE = 1 << 15  # values at a time
MOST_RETRIES = 20_000  # of other near ties; a wrong result could otherwise take cubic time


def cases(rng):
    def case(frames, error=0.05):
        return {"frames": np.asarray(frames, np.float32), "error": error}

    yield case(motion(rng, 300, 6))
    yield case([[1, 2, 3]])
    yield case([[1, 2, 3], [4, 5, 6]])
    yield case(np.outer(np.arange(200), [1, -2, 3, 5, 7]), 1e-4)  # a straight line
    yield case(loop(101))
    yield case(np.full((40, 2), 7))  # standing still
    yield case(np.repeat(motion(rng, 50, 3), 3, axis=0))  # pauses: the first of equals is kept
    yield case(motion(rng, 200, 60) + 1e4)  # far from the origin
    yield case(loop(60) * 1e-30)  # the squares are too small for a float32
    yield case(loop(60) * 1e30)
    yield case(zigzag(80))
    yield {"frames": lambda: zigzag(3000), "error": 0.05, "large": True}
    yield {"frames": lambda: motion(rng, 1_000_000, 60), "error": 0.05, "large": True}


def motion(rng, n, dims):
    """Smooth, like joint angles: random poses some 100 frames apart, eased into one another."""
    poses = rng.standard_normal((n // 100 + 2, dims), np.float32).cumsum(axis=0)
    ease = np.sin(np.linspace(0, np.pi / 2, 100, endpoint=False, dtype=np.float32)) ** 2
    lag = rng.uniform(0.6, 1.6, dims).astype(np.float32)
    frames = np.diff(poses, axis=0)[:, None] * ease[:, None] ** lag
    frames += poses[:-1, None]
    return frames.reshape(-1, dims)[:n]


def loop(n):
    angles = 2 * np.pi * (np.arange(n) % (n - 1)) / (n - 1)
    return np.stack([3 * np.cos(angles), np.sin(angles), np.sin(2 * angles)], axis=1)


def zigzag(n):
    """Every split takes one frame off the front, so there are as many levels as frames."""
    i = np.arange(n)
    return np.stack([i, (-1) ** i * (n - 1 - i) / 2], axis=1).astype(np.float32)


def check(result, frames, error):
    keep = np.asarray(result["keep"])
    if keep.max() > 1:
        raise AssertionError(f"keep[{keep.argmax()}] is {keep.max()}, which is neither 0 nor 1")
    if not (keep[0] and keep[-1]):
        raise AssertionError("the first and the last frame must be kept")

    # Splits nest as deep as there are frames, so the recursion runs on a stack of generators.
    faults = {}
    whole = (0, len(frames) - 1)
    stack, answer = [(whole, prove(frames, keep, error, *whole))], None
    while stack:
        segment, proof = stack[-1]
        try:
            part = proof.send(answer)
        except StopIteration as finished:
            stack.pop()
            if answer := finished.value:
                faults[segment] = answer
                if not stack or len(faults) > MOST_RETRIES:
                    raise AssertionError(answer) from None
        else:
            if not (answer := faults.get(part)):
                stack.append((part, prove(frames, keep, error, *part)))


def prove(frames, keep, error, start, end):
    """Yield the parts to prove and be sent their faults. Return this segment's fault, if any."""
    if end - start < 2:
        return None
    distance, doubt, chord = distances(frames, start, end)
    limit = error * chord if chord else 0.0
    kept = np.flatnonzero(keep[start + 1 : end])
    farthest = distance.argmax()
    what = f"between frames {start} and {end}, frame {start + 1 + farthest} is the farthest"
    what += f", at {distance[farthest]:.7g} with a limit of {limit:.7g}"
    surely = (distance - doubt).max()
    if not kept.size:
        return f"{what}, but it is not kept" if surely > limit else None
    if not (distance + doubt).max() > limit:
        return f"{what}, so frame {start + 1 + kept[0]} should not be kept"

    first_fault = None
    perhaps = distance[kept] + doubt[kept]
    tied = kept[(perhaps >= surely) & (perhaps > limit)]
    for index in tied[np.argsort(-distance[tied], kind="stable")]:
        split = start + 1 + int(index)
        earlier = start + 1 + np.flatnonzero(distance[:index] >= distance[index] - doubt[index])
        if (frames[earlier] == frames[split]).all(axis=1).any():
            continue  # no rounding can tell it from an equal frame before it
        fault = (yield start, split) or (yield split, end)
        if not fault:
            return None
        first_fault = first_fault or fault
    return first_fault or f"{what}, but it is not kept"


def distances(frames, start, end):
    """Each inner frame's distance from the line, float32's doubt about it, and the chord."""
    dims = frames.shape[1]
    origin = frames[start].astype(np.float64)
    with np.errstate(invalid="ignore"):
        d = frames[end] - origin
        chord = np.sqrt(d @ d)
        direction = d / chord if chord else d
        reach2, along = np.empty((2, end - start - 1))
        rows = max(1, PIECE // dims)
        for at in range(0, len(along), rows):
            p = frames[start + 1 : end][at : at + rows].astype(np.float64)
            p -= origin
            along[at : at + rows] = np.einsum("ij,j->i", p, direction)
            reach2[at : at + rows] = np.einsum("ij,ij->i", p, p)
        distance = np.sqrt(np.maximum(reach2 - along**2, 0))  # float64 loses less than the doubt
    doubt = 2.0**-24 * (12 + dims / 2) * np.sqrt(reach2)
    unusable = ~np.isfinite(distance)  # NaN or infinite values never make a keyframe
    distance[unusable], doubt[unusable] = -np.inf, 0
    return distance, doubt, chord
