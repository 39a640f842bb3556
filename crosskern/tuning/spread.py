"""Times that vary, and whether one is surely longer than another."""

import statistics
from collections.abc import Sequence
from typing import Self

from msgspec import Struct


class Spread(Struct, frozen=True):
    """Seconds. Half of the samples lie between `low` and `high`."""

    median: float
    low: float
    high: float
    least: float
    most: float
    samples: int

    @classmethod
    def of(cls, times: Sequence[float]) -> Self:
        twice = [*times, *times] if len(times) == 1 else times
        low, median, high = statistics.quantiles(twice, method="inclusive")
        return cls(median, low, high, min(times), max(times), len(times))

    def exceeds(self, other: "Spread", share: float, seconds: float = 0) -> bool:
        """By more than that share and that time, with no overlap of the middle halves."""
        margin = max(other.median * share, seconds)
        return self.median > other.median + margin and self.low > other.high


def duration(seconds: float) -> str:
    for unit, size in (("s", 1), ("ms", 1e-3)):
        if seconds >= size * 0.9995:
            return f"{seconds / size:.{2 if seconds < 100 * size else 0}f} {unit}"
    return f"{seconds * 1e6:.1f} us"
