"""Name the likely mistake from where the wrong values lie and what they are."""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from crosskern.data.arrays import Array
from crosskern.program.job import POISON
from crosskern.program.manifest import Tolerance
from crosskern.validate.tolerance import distance, wrong_values

BORDER = 8
PROBES = 4096
ROUNDING = {2: 1e-2, 4: 1e-4, 8: 1e-11}  # by a float's bytes: the most that long sums explain
HEADROOM = 4  # other data and other devices round differently


class Pattern:
    """Fed the wrong values in order, it keeps only which explanations still hold."""

    def __init__(self, actual: Array, expected: Array, tolerance: Tolerance) -> None:
        self.actual, self.expected, self.tolerance = actual, expected, tolerance
        self.count = self.poisoned = self.zeros = self.first = self.depth = 0
        self.largest = self.floor = 0.0
        self.box = tuple((size, -1) for size in actual.shape)
        self.is_integer = actual.dtype.kind != "f"
        self.wraps = [8, 16, 32] if self.is_integer else []
        self.all_low = True
        self.relative = math.inf if self.is_integer else 0.0

    def add(self, offsets: Array, got: Array, wanted: Array) -> None:
        if not self.count:
            self.first = int(offsets[0])
        self.count += len(offsets)
        self._locate(offsets)
        poison = int.from_bytes(bytes([POISON]) * got.itemsize)
        self.poisoned += int(np.count_nonzero(got.view(f"u{got.itemsize}") == poison))
        self.zeros += int(np.count_nonzero(got == 0))
        self.all_low = self.all_low and bool((got < wanted).all())
        self.wraps = [bits for bits in self.wraps if _wrapped(got, wanted, bits)]
        if self._may_be_rounding:
            sizes = np.abs(wanted, dtype="f8")
            # Huge values that only mark "none" must not make every other error look small.
            self.floor = max(self.floor, min(self._typical, 100 * float(sizes.max())))
            gaps = distance(got, wanted) / np.maximum(sizes, self.floor)
            self.relative = float(np.maximum(self.relative, gaps.max()))  # keeps a NaN

    @property
    def _may_be_rounding(self) -> bool:
        return self.relative <= ROUNDING.get(self.actual.itemsize, 0)

    @cached_property
    def _probes(self) -> Array:
        return np.random.default_rng(0).integers(0, self.actual.size, PROBES)

    @cached_property
    def _typical(self) -> float:
        """A sum that cancels is off by a share of its terms, not of itself."""
        sizes = np.abs(self.expected.flat[self._probes], dtype="f8")
        return float(np.sort(np.nan_to_num(sizes, posinf=0))[PROBES // 2])

    def _locate(self, offsets: Array) -> None:
        shape = self.actual.shape
        row = self.actual.size // shape[0]
        inner = self.box[1:]
        on_border = len(shape) > 1 and self.depth <= BORDER
        if on_border or inner != tuple((0, size - 1) for size in shape[1:]):
            axes = np.unravel_index(offsets, shape)
            inner = tuple(
                (min(low, int(axis.min())), max(high, int(axis.max())))
                for (low, high), axis in zip(inner, axes[1:], strict=True)
            )
            rows, columns = (np.minimum(axes[i] + 1, shape[i] - axes[i]) for i in (0, 1))
            self.depth = max(self.depth, int(np.minimum(rows, columns).max()))
        self.box = ((self.first // row, int(offsets[-1]) // row), *inner)

    def hints(self) -> Iterator[str]:
        # Of random bytes one in 256 is the poison, so a few prove nothing.
        unwritten = self.poisoned > (self.count // 2 if self.actual.itemsize < 4 else 0)
        if unwritten:
            yield (
                f"{self.poisoned:,} values were never written: they still hold the poison, "
                f"bytes of 0x{POISON:X}, that filled uninitialised memory"
            )
        if self.wraps and not unwritten:
            yield (
                f"each wrong value is the expected one wrapped at {self.wraps[0]} bits: "
                "a counter or sum overflows, so use a wider type or saturate"
            )
        elif self._may_be_rounding:
            yield self._wider_tolerance()
        elif rearranged := self._rearranged():
            yield rearranged
        elif place := self._place(unwritten or self.zeros == self.count):
            yield place
        elif not unwritten and (size := self._size()):
            yield size

    def _wider_tolerance(self) -> str:
        given = self.tolerance
        steps = min(max(given.ulp, 1) * float(np.finfo(self.actual.dtype).eps), 0.1)
        share = HEADROOM * max(self.relative, steps)
        keys = {"rtol": max(share, given.rtol), "atol": max(share * self.floor, given.atol)}
        written = ", ".join(f"{key} = {_rounded_up(value)}" for key, value in keys.items() if value)
        return (
            "the differences are as small as rounding, as when a sum is taken in another order: "
            f"if that is all, give the output {{ type = ..., {written} }}"
        )

    def _rearranged(self) -> str:
        actual, expected = self.actual, self.expected
        if self.count < max(4, actual.size // 8):
            return ""
        views = {"the values are in reverse order along the first axis": expected[::-1]}
        if actual.ndim > 1:
            views["the result is transposed: rows and columns are swapped"] = expected.swapaxes(
                0, 1
            )
            views["the result is mirrored left to right"] = expected[:, ::-1]
        if actual.ndim == 3:
            views["the channels are in reverse order, as in BGR for RGB"] = expected[..., ::-1]
        probes = self._probes
        got = actual.flat[probes]
        if wrong_values(got, expected.flat[probes], self.tolerance).any():
            for hint, view in views.items():
                if not wrong_values(got, view.flat[probes], self.tolerance).any():
                    return hint
        return ""

    def _place(self, blank: bool) -> str:
        shape, size = self.actual.shape, self.actual.size
        tail = size - self.first
        if blank and self.count >= max(2, 0.9 * size):
            return "the output looks unwritten: check the order of 'args', and the kernel's bounds"
        rounds_down = "does 'global' cover them, or does a division round down?"
        if blank and self.first and self.count >= max(2, 0.9 * tail):
            return f"the last {tail:,} values look unwritten: {rounds_down}"
        if len(shape) < 2 or min(shape[:2]) < 4:
            return ""
        (top, bottom), (left, right) = self.box[:2]
        if left > shape[1] // 2 and right == shape[1] - 1 and bottom - top >= shape[0] // 2:
            return f"only the last {shape[1] - left} columns are wrong: {rounds_down}"
        if self.depth <= min(BORDER, min(shape[:2]) // 8) and self.count >= min(shape[:2]) // 2:
            return (
                f"only the border is wrong, {self.depth} deep: "
                "the kernel and the reference treat edges differently"
            )
        return ""

    def _size(self) -> str:
        if self.is_integer and self.largest == 1 and self.count > 2:
            return "no value is off by more than 1: the two sides may round differently"
        if self.is_integer and self.actual.itemsize > 2 and self.all_low and self.count > 1:
            return "every wrong value is too low: if they are counts, are updates lost in a race?"
        return ""


def _rounded_up(value: float) -> str:
    power = math.floor(math.log10(value))
    digit = math.ceil(round(10 ** (math.log10(value) - power), 9))
    return f"{digit}e{power}" if digit < 10 else f"1e{power + 1}"


def _wrapped(got: Array, wanted: Array, bits: int) -> bool:
    kinds = (f"u{bits // 8}", f"i{bits // 8}")
    return any((got == wanted.astype(kind)).all() for kind in kinds)
