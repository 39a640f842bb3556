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
        rough: Array = np.abs(actual.astype("f8") - expected)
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
        limit = tolerance.atol + tolerance.rtol * np.abs(expected.astype("f8"))
        close = distance(actual, expected) <= limit
        if actual.dtype.kind == "f":
            in_range = np.isfinite(expected.astype(actual.dtype))
            close |= (steps_apart(actual, expected) <= tolerance.ulp) & in_range
            close &= np.isfinite(actual) & np.isfinite(expected)
            close |= np.isnan(actual) & np.isnan(expected)
    wrong &= ~close
    return wrong


def surely_right(actual: Array, expected: Array, tolerance: Tolerance) -> bool:
    """A few passes in the values' own width. False only means that `wrong_values` must look."""
    if actual.dtype.kind != "f":
        if (actual == expected).all():
            return True
        if actual.dtype != expected.dtype or actual.dtype.kind != "u":
            return False
        return (
            int((np.maximum(actual, expected) - np.minimum(actual, expected)).max())
            <= tolerance.atol
        )
    if not (tolerance.atol or tolerance.rtol):
        rounded = expected.astype(actual.dtype, copy=False)
        steps = actual.view(f"i{actual.itemsize}") - rounded.view(f"i{actual.itemsize}")
        # Finite values of unlike sign have bit patterns over 1000 apart, even as halves.
        near = max(-int(steps.min()), int(steps.max())) <= min(tolerance.ulp, 1000)
        return bool(near and np.isfinite(actual).all() and np.isfinite(rounded).all())
    kind = np.result_type(actual, expected, "f4")
    margin = 1 - 1e-6  # for the rounding of these very sums
    gap = np.subtract(actual, expected, dtype=kind)
    np.abs(gap, out=gap)
    if tolerance.atol and float(gap.max()) < tolerance.atol * margin:
        return True
    limit = np.abs(expected, dtype=kind)
    limit *= tolerance.rtol * margin
    gap -= limit  # NaN where either is infinite
    return float(gap.max()) <= tolerance.atol * margin and bool(np.isfinite(limit.max()))
