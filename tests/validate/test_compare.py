import itertools
import math
import re
import tracemalloc
from fractions import Fraction

import numpy as np
import pytest

from crosskern.program.job import POISON
from crosskern.program.manifest import Tolerance
from crosskern.validate.compare import compare, compare_outputs

EXACT = Tolerance()
rng = np.random.default_rng(0)
PICTURE = rng.integers(1, 200, (64, 96), dtype="u1")


def by_the_book(actual, expected, tolerance):
    """The documented rule, in exact arithmetic, for one pair of numpy scalars."""
    a, e = actual.item(), expected.item()
    if not (math.isfinite(a) and math.isfinite(e)):
        return a == e or (a != a and e != e)
    limit = Fraction(tolerance.atol) + Fraction(tolerance.rtol) * abs(Fraction(e))
    if abs(Fraction(a) - Fraction(e)) <= limit:
        return True
    if actual.dtype.kind != "f" or not np.isfinite(near := expected.astype(actual.dtype)):
        return False
    for _ in range(tolerance.ulp):
        near = np.nextafter(near, actual)
    return near == actual


@pytest.mark.parametrize(
    "tolerance",
    [EXACT, Tolerance(ulp=2), Tolerance(atol=0.01), Tolerance(rtol=1e-3), Tolerance(1.5, 1e-5, 1)],
)
@pytest.mark.parametrize("types", ["f2 f8", "f4 f4", "f4 f8", "f8 f8", "u1 u1", "u1 i8", "u8 i8"])
def test_edge_values_are_judged_as_in_exact_arithmetic(types, tolerance):
    def edges(dtype):
        if dtype[0] != "f":
            info = np.iinfo(dtype)
            near = [info.min, -1, 0, 1, 2, 255, 256, 2**63 - 2, 2**63 - 1, info.max - 1, info.max]
            return [np.dtype(dtype).type(v) for v in near if info.min <= v <= info.max]
        info = np.finfo(dtype)
        steps = [1, 1 + info.eps, 1 + 3 * info.eps, 1.005, info.smallest_subnormal, info.max]
        return np.array([0, -0.0, -steps[4], -info.max, np.inf, -np.inf, np.nan, *steps], dtype)

    with np.errstate(all="ignore"):
        for a, e in itertools.product(*map(edges, types.split())):
            same = compare("x", np.array([a]), np.array([e]), tolerance) is None
            assert same == by_the_book(a, e, tolerance), (a, e)


def test_a_mismatch_says_how_many_by_how_much_and_where():
    expected = np.asfortranarray(rng.random((300, 400)))
    actual = expected.astype("f4", order="C")
    actual[[7, 120, 299], [9, 390, 30]] += [0.25, 2, np.nan]
    mismatch = compare("dst", actual, expected, Tolerance(atol=1e-3))
    assert (mismatch.count, mismatch.box) == (3, ((7, 299), (9, 390)))
    assert [sample.index for sample in mismatch.samples] == [(7, 9), (120, 390), (299, 30)]
    assert "3 of 120,000 values differ, by up to 2 at [120, 390]; 1 NaN" in str(mismatch)
    assert "atol 0.001" in str(mismatch)


def spoilt(where, value):
    actual = PICTURE.copy()
    actual[where] = value
    return actual


@pytest.mark.parametrize(
    ("actual", "expected", "hint"),
    [
        (spoilt(np.s_[60:], 0), PICTURE, "the last 384 values look unwritten"),
        (spoilt(np.s_[10:20], POISON), PICTURE, "960 values were never written"),
        (spoilt(np.s_[:], 0), PICTURE, "the output looks unwritten"),
        (spoilt(np.s_[:, 90:], 0), PICTURE, "only the last 6 columns"),
        (spoilt(np.s_[:, [0, -1]], 255), PICTURE, "only the border"),
        (PICTURE * np.uint8(3), PICTURE.astype(int) * 3, "wrapped at 8 bits"),
        (PICTURE.T.reshape(64, 96), PICTURE, "transposed"),
        (PICTURE.reshape(64, 32, 3)[..., ::-1], PICTURE.reshape(64, 32, 3), "BGR"),
        (PICTURE | 1, PICTURE, "round differently"),
        (PICTURE.astype("u4") * 7 // 8, PICTURE, "race"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_pattern_names_the_likely_mistake(actual, expected, hint):
    (given,) = compare("dst", actual, expected, EXACT).hints
    assert hint in given


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_rounding_earns_a_tolerance_that_passes_it_and_no_real_mistake(scale):
    terms = (np.random.default_rng(1).standard_normal((300, 2000)) * scale).astype("f4")
    actual, expected = terms.cumsum(1)[:, -1].copy(), terms.sum(1, dtype="f8")
    (hint,) = compare("sums", actual, expected, Tolerance(ulp=4)).hints
    offered = Tolerance(**{key: float(n) for key, n in re.findall(r"(.tol) = ([-e\d]+)", hint)})
    assert compare("sums", actual, expected, offered) is None
    for wrong in (actual[7] - terms[7, 0], np.nan, np.inf):
        actual[7] = wrong
        assert compare("sums", actual, expected, offered).count == 1
        assert not compare("sums", actual, expected, Tolerance(ulp=4)).hints


def test_a_huge_marker_makes_no_mistake_look_like_rounding():
    actual, expected = (np.array([1e30] * 9 + [last], "f4") for last in (3, 4))
    assert not compare("distance", actual, expected, Tolerance(ulp=4)).hints


def test_noise_earns_no_hint():
    assert not compare("dst", rng.integers(0, 256, PICTURE.shape, "u1"), PICTURE, EXACT).hints


def test_memory_does_not_grow_with_the_arrays():
    expected = np.ones((3000, 2000)).T
    actual = np.zeros(expected.shape, "f4")
    tracemalloc.start()
    assert compare("x", actual, expected, Tolerance(ulp=4)).count == actual.size
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5 << 20


def test_shape_dtype_and_nan_are_not_glossed_over(program_of):
    manifest = program_of('[outputs]\nout = "f32[2]"\n').manifest
    right = np.array([1, np.nan], "f4")
    for actual, cause in (
        (right.astype("f8"), "dtype"),
        (right[None], "shape"),
        (right[:1], "shape"),
    ):
        verdict = compare_outputs(manifest, {"out": actual}, {"out": right})
        assert not verdict.ok and cause in verdict.summary
    assert not compare_outputs(manifest, {}, {"out": right}).ok
    verdict = compare_outputs(manifest, {"out": right}, {"out": right})
    assert verdict.ok and "1 of them NaN" in verdict.summary


@pytest.fixture
def lists(program_of):
    def judge(unordered="true", atol=0):
        manifest = program_of(f"""
            [outputs]
            count = "u32[1]"
            xy = {{ type = "u16[99, 2]", length = "count", unordered = {unordered} }}
            score = {{ type = "f32[99]", length = "count", unordered = {unordered}, atol = {atol} }}
        """).manifest

        def named(rows):
            table = np.array(rows, "f4").reshape(-1, 3)
            xy, count = table[:, :2].astype("u2"), np.array([len(table)], "u4")
            return {"count": count, "xy": xy, "score": table[:, 2].copy()}

        return lambda actual, expected: compare_outputs(manifest, named(actual), named(expected))

    return judge


def test_lists_of_other_lengths_and_empty_lists(lists):
    rows = [[1, 2, 0.5], [3, 4, 0.25], [5, 6, 1]]
    for judge in (lists("false"), lists("true")):
        assert judge([], []).ok and judge(rows, rows).ok
        assert not judge([], rows).ok and not judge(rows, []).ok
    assert "has 2 rows, and 3 were expected" in str(lists("false")(rows[:2], rows))
    assert not lists("false")(rows[::-1], rows).ok


def test_unordered_rows_stay_whole_records(lists):
    rows, judge = [[1, 2, 0.5], [3, 4, 0.25], [5, 6, 1]], lists()
    assert judge(rows[::-1], rows).ok
    assert not judge([[1, 2, 0.25], [3, 4, 0.5], rows[2]], rows).ok
    story = str(judge([rows[2], rows[2], rows[1]], rows))
    assert "missing row 0: [1, 2, 0.5]" in story and "1 of 3 are unexpected" in story


@pytest.mark.parametrize("atol", [0, 1.5])
def test_unordered_lists_pass_exactly_when_some_order_would(lists, atol):
    judge, outcomes = lists(atol=atol), set()
    for _ in range(250):
        expected = rng.integers(0, (2, 1, 5), (rng.integers(1, 6), 3))
        actual = rng.permutation(expected)
        actual[:, 2] += rng.choice([0, 0, 0, 0, 1, -1, 2], len(actual))
        some_order = any(
            (np.abs(np.array(order) - expected) <= (0, 0, atol)).all()
            for order in itertools.permutations(actual)
        )
        assert judge(actual, expected).ok == some_order
        outcomes.add(some_order)
    assert outcomes == {True, False}


def test_near_ties_that_sort_differently_still_pair(program_of):
    tables = '[outputs]\nxy = { type = "f32[500, 2]", unordered = true, atol = 0.01 }\n'
    manifest = program_of(tables).manifest
    expected = rng.random((500, 2)) * 0.3
    actual = rng.permutation(expected + rng.uniform(-0.009, 0.009, (500, 2))).astype("f4")
    assert compare_outputs(manifest, {"xy": actual}, {"xy": expected}).ok
    actual[3] = 0.5
    assert compare_outputs(manifest, {"xy": actual}, {"xy": expected}).mismatches[0].count == 1


def test_a_long_list_that_is_surely_wrong_is_not_searched_to_its_end(program_of, monkeypatch):
    monkeypatch.setattr("crosskern.validate.unordered.PATIENCE", 50)
    manifest = program_of("""
        [outputs]
        n = "u32[1]"
        x = { type = "f32[9999]", length = "n", unordered = true, atol = 1e-7 }
    """).manifest
    wanted, count = rng.random(9999), {"n": np.array([1], "u4")}
    for got, words in ((wanted[1:] + 3e-8, "9,998 rows, and 9,999"), (wanted + 2, "at least")):
        verdict = compare_outputs(manifest, {"x": got.astype("f4")} | count, {"x": wanted} | count)
        assert not verdict.ok and words in verdict.summary
