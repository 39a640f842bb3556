"""Compare outputs with what was expected, a cache-sized piece at a time."""

from collections.abc import Iterator, Mapping

import numpy as np
from msgspec.structs import replace

from crosskern.data.arrays import Array, chunks, position
from crosskern.program.manifest import Buffer, Manifest, Tolerance
from crosskern.validate.patterns import Pattern
from crosskern.validate.tolerance import describe, distance, picked, steps_apart, wrong_offsets
from crosskern.validate.unordered import compare_unordered
from crosskern.validate.verdict import Mismatch, Sample, Verdict

PIECE = 1 << 15
SAMPLES = 5


def compare_outputs(
    manifest: Manifest, actual: Mapping[str, Array], expected: Mapping[str, Array]
) -> Verdict:
    mismatches: list[Mismatch | None] = []
    lists: dict[str, list[Buffer]] = {}
    not_numbers = 0
    for buffer in manifest.outputs:
        name, got, wanted = buffer.name, actual.get(buffer.name), expected[buffer.name]
        if got is None:
            mismatches.append(Mismatch(name, "the result has no such output"))
        elif misfit := _misfit(buffer, got, wanted):
            mismatches.append(misfit)
        elif buffer.unordered:
            # Lists with one counter are columns of the same records, and move together.
            lists.setdefault(buffer.length or name, []).append(buffer)
        elif len(got) != len(wanted):
            mismatches.append(_other_length(buffer, got, wanted))
        else:
            mismatch, count = _compare(name, got, wanted, buffer.tolerance)
            mismatches.append(mismatch)
            not_numbers += count
    mismatches += (compare_unordered(group, actual, expected) for group in lists.values())
    if found := tuple(filter(None, mismatches)):
        summary = "; ".join(f"{each.output}: {each.summary}" for each in found)
        return Verdict(False, summary, found, dict(expected))
    total = sum(actual[buffer.name].size for buffer in manifest.outputs)
    summary = f"{total:,} values match" if total != 1 else "1 value matches"
    if not_numbers:
        summary += f", {not_numbers:,} of them NaN or infinite on both sides"
    return Verdict(True, summary, (), dict(expected))


def compare(name: str, actual: Array, expected: Array, tolerance: Tolerance) -> Mismatch | None:
    """Two arrays of one shape."""
    return _compare(name, actual, expected, tolerance)[0]


def _misfit(buffer: Buffer, actual: Array, expected: Array) -> Mismatch | None:
    if actual.dtype != buffer.element.dtype:
        return Mismatch(buffer.name, f"the dtype is {actual.dtype}, not {buffer.element.name}")
    fixed = 1 if buffer.length else 0
    if actual.ndim != expected.ndim or actual.shape[fixed:] != expected.shape[fixed:]:
        shapes = f"{list(actual.shape)}, not {list(expected.shape)}"
        return Mismatch(buffer.name, f"the shape is {shapes}")
    return None


def _other_length(buffer: Buffer, actual: Array, expected: Array) -> Mismatch:
    shared = min(len(actual), len(expected))
    summary = f"has {len(actual):,} rows, and {len(expected):,} were expected"
    if start := compare(buffer.name, actual[:shared], expected[:shared], buffer.tolerance):
        return replace(start, summary=f"{summary}; in the first {shared:,}, {start.summary}")
    return Mismatch(buffer.name, summary, abs(actual.size - expected.size), expected.size)


def pieces(actual: Array, expected: Array) -> Iterator[tuple[int, Array, Array]]:
    flat = np.ascontiguousarray(actual).reshape(-1)
    for start, piece in chunks(expected, PIECE):
        yield start, flat[start : start + piece.size], piece


def _compare(
    name: str, actual: Array, expected: Array, tolerance: Tolerance
) -> tuple[Mismatch | None, int]:
    """Also counts the values that match by being NaN or infinite on both sides."""
    tally = _Tally(actual, expected, tolerance)
    not_numbers = 0
    with np.errstate(all="ignore"):
        for start, got, wanted in pieces(actual, expected):
            offsets, count = wrong_offsets(got, wanted, tolerance)
            not_numbers += count
            if offsets.size:
                tally.add(start + offsets, picked(got, offsets), picked(wanted, offsets))
        return tally.mismatch(name) if tally.pattern.count else None, not_numbers


class _Tally:
    """What is worth telling about the wrong values, gathered without keeping them."""

    def __init__(self, actual: Array, expected: Array, tolerance: Tolerance) -> None:
        self.actual, self.expected, self.tolerance = actual, expected, tolerance
        self.pattern = Pattern(actual, expected, tolerance)
        self.samples: list[Sample] = []
        self.largest_at: tuple[int, ...] = ()
        self.nans = self.infinities = 0

    def add(self, offsets: Array, got: Array, wanted: Array) -> None:
        shape = self.actual.shape
        for i in range(min(SAMPLES - len(self.samples), len(offsets))):
            self.samples.append(Sample(position(offsets[i], shape), str(wanted[i]), str(got[i])))
        gaps = distance(got, wanted)
        if not (finite := np.isfinite(gaps)).all():
            nans = int(np.count_nonzero(np.isnan(gaps)))
            self.nans += nans
            self.infinities += int(np.count_nonzero(~finite)) - nans
            gaps[~finite] = 0
        if gaps[worst := gaps.argmax()] > self.pattern.largest:
            self.pattern.largest = float(gaps[worst])
            self.largest_at = position(offsets[worst], shape)
        self.pattern.add(offsets, got, wanted)

    def mismatch(self, name: str) -> Mismatch:
        count, total, largest = self.pattern.count, self.actual.size, self.pattern.largest
        summary = f"{count:,} of {total:,} values differ"
        if at := self.largest_at:
            summary += f", by up to {_amount(largest)}"
            if self.tolerance.ulp:
                steps = steps_apart(self.actual[at].reshape(1), self.expected[at].reshape(1))
                summary += f" ({steps[0]:,.0f} ulp)"
            summary += f" at {list(at)}"
        if self.nans:
            summary += f"; {self.nans:,} NaN on one side only"
        if self.infinities:
            summary += f"; {self.infinities:,} with an unmatched infinity"
        box = self.pattern.box
        spans = ", ".join(f"{low}..{high}" if low < high else str(low) for low, high in box)
        details = (f"all within [{spans}] of {list(self.actual.shape)}",) * (count > 1)
        if self.tolerance != Tolerance():
            details += (f"tolerance: {describe(self.tolerance)}",)
        samples, hints = tuple(self.samples), tuple(self.pattern.hints())
        return Mismatch(name, summary, count, total, largest, box, samples, details, hints)


def _amount(gap: float) -> str:
    return f"{gap:,.0f}" if gap.is_integer() and gap < 1e15 else f"{gap:.7g}"
