"""Compare lists whose rows may come in any order."""

from collections import deque
from collections.abc import Mapping
from math import prod

import numpy as np

from crosskern.data.arrays import CHUNK, Array
from crosskern.program.manifest import Buffer, Tolerance
from crosskern.validate.tolerance import wrong_values
from crosskern.validate.verdict import Mismatch

SHOWN = 3
PATIENCE = 5000  # rows to go on searching partners for, once the verdict is certain


def compare_unordered(
    buffers: list[Buffer], actual: Mapping[str, Array], expected: Mapping[str, Array]
) -> Mismatch | None:
    """Row i of all `buffers` is one record. Each must pair with an expected record of its own."""
    name = " and ".join(buffer.name for buffer in buffers)
    for side in (actual, expected):
        if len({len(side[buffer.name]) for buffer in buffers}) > 1:
            return Mismatch(name, "share one length, and have different numbers of rows")
    got, wanted = (_columns(buffers, side) for side in (actual, expected))
    tolerances = [b.tolerance for b in buffers for _ in range(prod(actual[b.name].shape[1:]))]
    pairing = _Pairing(got, wanted, tolerances)
    extra, missing, complete = pairing.unmatched()
    rows, expected_rows = len(got[0]), len(wanted[0])
    if complete and not len(extra) and not len(missing):
        return None
    summary = f"in any order, {len(missing):,} of {expected_rows:,} expected rows are missing"
    summary += f" and {len(extra):,} of {rows:,} are unexpected"
    if not complete:
        summary = f"has {rows:,} rows, and {expected_rows:,} were expected"
        summary += f"; in any order, at least {len(extra):,} are unexpected" * bool(len(extra))
    details = tuple(
        f"{label} row {row}: [{', '.join(str(column[row]) for column in columns)}]"
        for label, found, columns in (("missing", missing, wanted), ("unexpected", extra, got))
        for row in sorted(found)[:SHOWN]
    )
    count = max(len(extra), len(missing), abs(rows - expected_rows))
    return Mismatch(name, summary, count, expected_rows, details=details)


def _columns(buffers: list[Buffer], side: Mapping[str, Array]) -> list[Array]:
    arrays = (side[buffer.name] for buffer in buffers)
    return [column for a in arrays for column in a.reshape(len(a), prod(a.shape[1:])).T]


class _Pairing:
    def __init__(self, got: list[Array], wanted: list[Array], tolerances: list[Tolerance]) -> None:
        self.got, self.wanted, self.tolerances = got, wanted, tolerances
        self.partner = np.full(len(wanted[0]), -1)  # for each expected row

    def unmatched(self) -> tuple[Array, Array, bool]:
        """The unexpected rows, the missing rows, and whether those are all."""
        self._pair_in_order()
        if len(self._free()) or (self.partner < 0).any():
            self._pair_equal()
        exact = all(t == Tolerance() for t in self.tolerances)
        if not exact and len(self._free()) and len(self.partner):
            self._index()
            extra: list[int] = []
            self.searched, certain = 0, len(self.got[0]) != len(self.partner)
            for row in self._free().tolist():
                if not self._augment(row, certain):
                    if self.searched > PATIENCE and certain:
                        return np.array(extra, int), np.array([], int), False
                    self.searched *= certain
                    extra.append(row)
                    certain = True
        return self._free(), np.flatnonzero(self.partner < 0), True

    def _free(self) -> Array:
        free = np.ones(len(self.got[0]), bool)
        free[self.partner[self.partner >= 0]] = False
        return np.flatnonzero(free)

    def _agree(self, rows: Array, expected_rows: Array) -> Array:
        agree = np.ones(len(rows), bool)
        for got, wanted, tolerance in zip(self.got, self.wanted, self.tolerances, strict=True):
            for start in range(0, len(rows), CHUNK):
                part = slice(start, start + CHUNK)
                agree[part] &= ~wrong_values(
                    got[rows[part]], wanted[expected_rows[part]], tolerance
                )
        return agree

    def _pair_in_order(self) -> None:
        """Sorting settles most right results. Exact columns lead: noise cannot move them."""
        keys = sorted(range(len(self.got)), key=lambda i: self.tolerances[i] == Tolerance())
        shared = min(len(self.got[0]), len(self.wanted[0]))
        rows, expected_rows = (
            np.lexsort([side[i] for i in keys])[:shared] for side in (self.got, self.wanted)
        )
        agree = self._agree(rows, expected_rows)
        self.partner[expected_rows[agree]] = rows[agree]

    def _pair_equal(self) -> None:
        """One row too few shifts all that follow: merge what is left, and pair equal neighbours."""
        rows, expected_rows = self._free(), np.flatnonzero(self.partner < 0)
        with np.errstate(all="ignore"):
            merged = [
                np.concatenate([got[rows], wanted[expected_rows].astype(got.dtype)])
                for got, wanted in zip(self.got, self.wanted, strict=True)
            ]
        order = np.lexsort(merged)  # stable: among equals, actual rows come first
        starts = np.arange(len(order)) == 0
        for column in merged:
            starts[1:] |= column[order[1:]] != column[order[:-1]]
        group = np.cumsum(starts) - 1
        is_actual = order < len(rows)
        lead = np.bincount(group[is_actual], minlength=len(order))[group]
        places = np.flatnonzero(~is_actual)
        places = places[places - lead[places] < (np.flatnonzero(starts)[group] + lead)[places]]
        rows, expected_rows = (
            rows[order[places - lead[places]]],
            expected_rows[order[places] - len(rows)],
        )
        agree = self._agree(rows, expected_rows)
        self.partner[expected_rows[agree]] = rows[agree]

    def _index(self) -> None:
        """For each row, the run of expected rows that lie near it in the most varied column."""
        key = max(range(len(self.got)), key=lambda i: len(np.unique(self.wanted[i])))
        self.order = np.argsort(self.wanted[key])
        values, tolerance = self.got[key].astype("f8"), self.tolerances[key]
        with np.errstate(all="ignore"):
            reach = (tolerance.atol + tolerance.rtol * np.abs(values)) / max(1 - tolerance.rtol, 0)
            if self.got[key].dtype.kind == "f":
                reach += 2.0 * (tolerance.ulp + 1) * np.spacing(np.abs(self.got[key])).astype("f8")
            reach = np.where(np.isfinite(values), np.nan_to_num(reach, nan=np.inf) * 1.001, 0)
        ranked = self.wanted[key][self.order].astype("f8")
        self.low = np.searchsorted(ranked, values - reach, "left")
        self.high = np.searchsorted(ranked, values + reach, "right")

    def _augment(self, start: int, may_give_up: bool) -> bool:
        """Find `start` a partner, moving other rows on to theirs if need be."""
        came_from: dict[int, tuple[int, int]] = {}  # expected row: (row, the one it gives up)
        queue = deque([(start, -1)])
        while queue and not (may_give_up and self.searched > PATIENCE):
            row, held = queue.popleft()
            near = self.order[self.low[row] : self.high[row]]
            self.searched += 1 + len(near) // 500
            for candidate in near[self._agree(np.full(len(near), row), near)].tolist():
                if candidate in came_from:
                    continue
                came_from[candidate] = (row, held)
                if self.partner[candidate] < 0:
                    while candidate >= 0:
                        self.partner[candidate], candidate = came_from[candidate]
                    return True
                queue.append((int(self.partner[candidate]), candidate))
        return False
