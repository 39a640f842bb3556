"""What a comparison found."""

from typing import Literal

from msgspec import Struct

from crosskern.data.arrays import Array


class Sample(Struct, frozen=True):
    """One wrong value. The numbers are text, so that NaN and 64-bit integers survive JSON."""

    index: tuple[int, ...]
    expected: str
    actual: str

    def __str__(self) -> str:
        return f"{list(self.index)}: expected {self.expected}, got {self.actual}"


class Mismatch(Struct, frozen=True):
    output: str
    summary: str
    count: int = 0
    total: int = 0
    largest: float = 0  # among the finite differences
    box: tuple[tuple[int, int], ...] = ()  # per axis, the first and last index that is wrong
    samples: tuple[Sample, ...] = ()
    details: tuple[str, ...] = ()
    hints: tuple[str, ...] = ()

    def __str__(self) -> str:
        lines = (*map(str, self.samples), *self.details, *(f"hint: {hint}" for hint in self.hints))
        return "\n  ".join((f"{self.output}: {self.summary}", *lines))


class Opinion(Struct, frozen=True):
    """The same kernels, run on the workstation. It is `alone` where there is no reference."""

    agrees_with: Literal["board", "reference", "both", "neither", "alone", "not run"]
    by: str
    text: str


class Verdict(Struct, frozen=True):
    """`summary` is one line, and `str()` the whole story."""

    ok: bool
    summary: str
    mismatches: tuple[Mismatch, ...] = ()
    expected: dict[str, Array] = {}  # empty where a `check` function was the judge
    opinion: Opinion | None = None

    def __str__(self) -> str:
        story = "\n".join(map(str, self.mismatches)) or self.summary
        return f"{story}\n{self.opinion.text}" if self.opinion else story
