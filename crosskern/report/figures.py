"""Arrays as small pictures and plots, in which a single wrong value still shows."""

import base64
import io
from collections.abc import Callable, Iterator
from math import ceil, isqrt, prod

import numpy as np
from msgspec import Struct

from crosskern.data.arrays import Array
from crosskern.data.saving import display_range, finite_range, to_bytes, write_png
from crosskern.program.manifest import Tolerance
from crosskern.validate.compare import pieces
from crosskern.validate.tolerance import distance, wrong_offsets

PLOT_WIDTH, PLOT_HEIGHT = 800, 160
MOST_SIDE = 1280
MOST_POINTS = 2000
RIGHT, SLIGHT, WORST, NOT_FINITE = (24, 26, 32), (255, 214, 64), (255, 48, 48), (232, 64, 255)


class Picture(Struct, frozen=True):
    label: str
    uri: str
    note: str


class Line(Struct, frozen=True):
    label: str
    path: str


class Plot(Struct, frozen=True):
    lines: list[Line]
    top: str
    bottom: str
    left: str
    right: str


def is_flat_image(array: Array) -> bool:
    return array.ndim in (2, 3) and min(array.shape[:2]) > 4 and prod(array.shape[2:]) <= 4


def reduction(shape: tuple[int, ...], budget: int) -> int:
    """Every how-manieth pixel is drawn, for a picture of at most `budget` bytes."""
    channels = 3 if prod(shape[2:]) > 1 else 1
    by_size = isqrt((prod(shape[:2]) * channels - 1) // budget) + 1
    return max(by_size, ceil(max(shape[:2]) / MOST_SIDE))


def pictures(arrays: dict[str, Array], step: int) -> Iterator[Picture]:
    """All on one scale, which is the first's if it has one: poison would flatten the rest."""
    first = next(iter(arrays.values()))
    as_stored = any(array.dtype == "u1" for array in arrays.values())
    low, high = display_range(first)
    if as_stored and high > 1:
        low, high = 0, 255
    for label, array in arrays.items():
        pixels = np.atleast_3d(array[::step, ::step])
        pixels = pixels[..., : 3 if pixels.shape[2] > 2 else 1]
        note = f"black {low:.6g}, white {high:.6g}"
        yield Picture(label, _uri(to_bytes(pixels, low, high)), note)


def difference_map(actual: Array, expected: Array, tolerance: Tolerance, step: int) -> Picture:
    height, width = (ceil(size / step) for size in actual.shape[:2])

    def cell(offsets: Array) -> Array:
        rows, columns = np.divmod(offsets // prod(actual.shape[2:]), actual.shape[1])
        return np.asarray(rows // step * width + columns // step)

    worst = _worst(actual, expected, tolerance, cell, height * width).reshape(height, width)
    wrong = worst >= 0
    for axis in (0, 1) * (max(height, width) // 200):  # or lone dots vanish when it is scaled
        view = np.moveaxis(worst, axis, 0)
        view[1:] = np.maximum(view[1:], view[:-1])
        view[:-1] = np.maximum(view[:-1], view[1:])
    largest = max(finite_range(worst)[1], 0)
    share = np.clip(worst, 0, largest)[..., None] / (largest or 1)
    colours = (np.array(SLIGHT) + share * np.subtract(WORST, SLIGHT)).astype("u1")
    colours[worst < 0], colours[np.isinf(worst)] = RIGHT, NOT_FINITE
    note = f"yellow to red: off by up to {largest:.6g}" if wrong.any() else "all within tolerance"
    note += "; violet: NaN or infinity" if np.isinf(worst).any() else ""
    return Picture("difference", _uri(colours), note)


def plot(arrays: dict[str, Array]) -> Plot:
    """Each column spans the least and the greatest of the values that fall in it."""
    longest = max(array.size for array in arrays.values())
    step = ceil(longest / PLOT_WIDTH) or 1
    low, high = _span(list(arrays.values()))
    lines = []
    for label, array in arrays.items():
        flat, starts = array.reshape(-1), np.arange(0, array.size, step)
        ends = [edge.reduceat(flat, starts) for edge in (np.fmin, np.fmax)] if flat.size else []
        xs = _scaled(starts, 0, longest - 1, PLOT_WIDTH)
        ys = [PLOT_HEIGHT - _scaled(end, low, high, PLOT_HEIGHT) for end in ends]
        path, pen = [], "M"
        for x, *column in zip(xs, *ys, strict=True):
            if np.isfinite(column).all():
                path.append(f"{pen}{x:.1f} {column[0]:.1f}V{column[1]:.1f}")
            pen = "L" if np.isfinite(column).all() else "M"
        lines.append(Line(label, "".join(path)))
    return Plot(lines, f"{high:.6g}", f"{low:.6g}", "0", f"{max(longest - 1, 0):,}")


def difference_plot(actual: Array, expected: Array, tolerance: Tolerance) -> Plot:
    step = ceil(actual.size / PLOT_WIDTH)
    worst = _worst(actual, expected, tolerance, lambda at: at // step, ceil(actual.size / step))
    largest, columns = max(finite_range(worst)[1], 0), np.flatnonzero(worst >= 0)
    xs = _scaled(columns * step, 0, actual.size - 1, PLOT_WIDTH)
    heights = np.clip(worst[columns] / (largest or 1) * PLOT_HEIGHT, 6, PLOT_HEIGHT)
    path = "".join(f"M{x:.1f} {PLOT_HEIGHT}v-{h:.1f}" for x, h in zip(xs, heights, strict=True))
    return Plot([Line("difference", path)], f"{largest:.6g}", "0", "0", f"{actual.size - 1:,}")


def scatter(arrays: dict[str, Array]) -> Plot:
    """A list's first two columns as points, with y downward as in an image."""
    (left, right), (top, bottom) = (_span([a[:, i] for a in arrays.values()]) for i in (0, 1))
    lines = []
    for label, array in arrays.items():
        rows = array[:: ceil(len(array) / MOST_POINTS) or 1]
        xs = _scaled(rows[:, 0], left, right, PLOT_WIDTH)
        ys = _scaled(rows[:, 1], top, bottom, PLOT_HEIGHT)
        dots = (f"M{x:.1f} {y:.1f}h0" for x, y in zip(xs, ys, strict=True) if np.isfinite(x + y))
        lines.append(Line(f"{label} points", "".join(dots)))
    return Plot(lines, *(f"{edge:.6g}" for edge in (top, bottom, left, right)))


def _span(arrays: list[Array]) -> tuple[float, float]:
    """The first array's range, widened for the others by at most its own width on each side."""
    lows, highs = zip(*(finite_range(array) for array in arrays), strict=True)
    if not (room := highs[0] - lows[0]):
        return min(lows), max(highs)
    return max(min(lows), lows[0] - room), min(max(highs), highs[0] + room)


def _scaled(values: Array, low: float, high: float, size: int) -> Array:
    if high <= low:
        return np.full(len(values), size / 2)
    with np.errstate(all="ignore"):
        share = (values.astype("f8") / 2 - low / 2) / (high / 2 - low / 2)
    return np.asarray(np.clip(share, 0, 1) * size)


def _worst(
    actual: Array, expected: Array, tolerance: Tolerance, cell: Callable[[Array], Array], count: int
) -> Array:
    """For each cell the largest wrong difference: -1 if there is none, infinity for a NaN."""
    worst = np.full(count, -1.0)
    with np.errstate(all="ignore"):
        for start, got, wanted in pieces(actual, expected):
            if (at := wrong_offsets(got, wanted, tolerance)[0]).size:
                gaps = distance(got[at], wanted[at])
                np.maximum.at(worst, cell(start + at), np.where(np.isnan(gaps), np.inf, gaps))
    return worst


def _uri(pixels: Array) -> str:
    file = io.BytesIO()
    write_png(file, pixels, compress=True)
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()
