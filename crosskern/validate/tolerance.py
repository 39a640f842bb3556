"""When two values count as the same."""

import numpy as np

from crosskern.data.arrays import Array
from crosskern.program.manifest import Tolerance


def describe(tolerance: Tolerance) -> str:
    parts = [
        f"{key} {value:g}" for key in ("atol", "rtol", "ulp") if (value := getattr(tolerance, key))
    ]
    return ", ".join(parts) or "exact"


def distance(actual: Array, expected: Array) -> Array:
    """|actual - expected| as doubles. Integers are subtracted exactly, whatever their types."""
    with np.errstate(all="ignore"):
        rough: Array = np.subtract(actual, expected, dtype="f8")
    np.abs(rough, out=rough)
    if (
        "f" in (actual.dtype.kind, expected.dtype.kind)
        or max(actual.itemsize, expected.itemsize) < 8
    ):
        return rough
    modular = (actual.astype("u8") - expected.astype("u8")).view("i8")
    return np.where(rough < 2.0**62, np.abs(modular), rough)


def steps_apart(actual: Array, expected: Array) -> Array:
    """How many representable values of `actual`'s type lie between finite floats."""

    def ordered(values: Array) -> Array:
        bits = values.view(f"i{values.itemsize}").astype("i8")
        return np.where(bits < 0, np.iinfo(f"i{values.itemsize}").min - bits, bits)

    with np.errstate(all="ignore"):
        return distance(ordered(actual), ordered(expected.astype(actual.dtype)))


def wrong_values(actual: Array, expected: Array, tolerance: Tolerance) -> Array:
    """A mask. NaN matches only NaN, and an infinity only itself, under any tolerance."""
    wrong: Array = actual != expected
    if actual.dtype.kind != "f" and not (tolerance.atol or tolerance.rtol):
        return wrong
    with np.errstate(all="ignore"):
        gap = distance(actual, expected)
        limit = np.abs(expected, dtype="f8") * tolerance.rtol if tolerance.rtol else 0
        close = gap <= limit + tolerance.atol
        if actual.dtype.kind == "f":
            rounded = expected.astype(actual.dtype, copy=False)
            close |= actual == rounded
            if tolerance.ulp:
                # Counting steps is slow, and only needed where there may be so few.
                info = np.finfo(actual.dtype)
                size = np.maximum(np.abs(actual), np.abs(rounded), dtype="f8")
                step = size * float(info.eps) + float(info.smallest_subnormal)
                near = (gap <= step * (tolerance.ulp + 1)) & np.isfinite(rounded)
                close[near] |= steps_apart(actual[near], rounded[near]) <= tolerance.ulp
            if not (finite := np.isfinite(actual) & np.isfinite(expected)).all():
                close = close & finite | np.isnan(actual) & np.isnan(expected)
    wrong &= ~close
    return wrong


def wrong_offsets(actual: Array, expected: Array, tolerance: Tolerance) -> tuple[Array, int]:
    """For flat arrays: where they differ, and how many values match as NaN or infinity."""
    with np.errstate(all="ignore"):
        right = _surely_right(actual, expected, tolerance)
    if right.all():
        return np.empty(0, int), 0
    suspects = np.flatnonzero(~right)
    got, wanted = picked(actual, suspects), picked(expected, suspects)
    wrong = wrong_values(got, wanted, tolerance)
    return suspects if wrong.all() else suspects[wrong], int(
        np.count_nonzero(~(wrong | np.isfinite(got)))
    )


def picked(values: Array, offsets: Array) -> Array:
    return values if len(offsets) == len(values) else values.take(offsets)


def _surely_right(actual: Array, expected: Array, tolerance: Tolerance) -> Array:
    """A few passes in the values' own width. What they leave in doubt goes to `wrong_values`."""
    right: Array
    if actual.dtype.kind != "f":
        if tolerance.atol >= 1 and actual.dtype == expected.dtype and actual.dtype.kind == "u":
            gap = np.maximum(actual, expected) - np.minimum(actual, expected)
            right = gap <= int(min(tolerance.atol, 2.0**64))
        else:
            right = actual == expected
    elif tolerance.atol or tolerance.rtol:
        kind = np.result_type(actual, expected, "f4")
        margin = 1 - 1e-6  # for the rounding of these very sums
        gap = np.subtract(actual, expected, dtype=kind)
        np.abs(gap, out=gap)
        limit: Array | float = tolerance.atol * margin
        if tolerance.rtol:
            limit = np.abs(expected, dtype=kind)
            limit *= tolerance.rtol * margin
            limit += tolerance.atol * margin
        right = gap < limit  # never for an infinity or a NaN
    else:
        rounded, bits = expected.astype(actual.dtype, copy=False), f"u{actual.itemsize}"
        # Finite values of unlike sign have bit patterns over 1000 apart, even as halves.
        most = min(tolerance.ulp, 1000)
        steps = actual.view(bits) - rounded.view(bits)
        steps += most
        right = steps <= 2 * most
        right &= np.isfinite(actual)
        right &= np.isfinite(rounded)
    return right
