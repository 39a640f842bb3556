import sys
from types import SimpleNamespace

import numpy as np
import pytest

from crosskern.data.jobs import make_job
from crosskern.errors import BadInput
from crosskern.validate.reference import Reference
from crosskern.validate.script import Script

SCALE = """
[inputs]
src = "i32[n]"
[outputs]
dst = "i32[n]"
[params]
gain = { type = "i32", default = 2 }
"""
CASES = 'def cases(rng):\n    yield {"src": [1, 2, 3]}\n'
RIGHT = {"dst": np.array([2, 4, 6], "i4")}


def judge(program, outputs=RIGHT):
    reference = Reference(program)
    (case,) = reference.cases(0)
    return reference.checker().check(case.frames[0], outputs)


def test_a_reference_gets_copies_of_what_it_names(program_of):
    text = "def reference(n, src, gain):\n    src *= gain\n    return {'dst': src[:n]}\n"
    program = program_of(SCALE, text)
    job, checker = make_job(program.manifest, {"src": [1, 2, 3]}), Reference(program).checker()
    assert checker.check(job, RIGHT).ok
    assert job.arrays["src"].tolist() == [1, 2, 3]
    assert "by up to 1 at [0]" in checker.check(job, {"dst": RIGHT["dst"] + 1}).summary


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("def reference(src):\n    return 1 // 0\n", "reference.py:4: reference.. raised ZeroDiv"),
        ("def reference(src):\n    raise SystemExit(0)\n", "reference.py:4: .*SystemExit"),
        ("def reference(src):\n    assert False\n", "reference.py:4: .*AssertionError"),
        ("def reference(src:\n", "reference.py:3: .*SyntaxError"),
        ("import no_such_module\n", "reference.py:3: .*no_such_module"),
        ("def reference(scr): pass\n", "(?s)reference.py:3: .*did you mean 'src'"),
        ("def refrence(src): pass\n", "(?s)no function reference.*'refrence'"),
        ("def reference(src): return src\n", "not a dict"),
        ("def reference(src): return {'dest': src}\n", "(?s)reference.py:3: .*did you mean 'dst'"),
        ("def reference(src): return {}\n", "does not return the output 'dst'"),
        ("def reference(src): return {'dst': src[None] * 2}\n", r"shape \[1, 3\]"),
        ("def reference(src): return {'dst': 2}\n", r"shape \[\]"),
        ("def reference(src): return {'dst': src * 2.0}\n", "dtype float64"),
        ("def reference(src): return {'dst': None}\n", "not real numbers"),
        ("def check(result): return result['dst'] > 0\n", "returns a ndarray"),
        ("def check(result):\n    yield\n", "returns a generator"),
        ("def check(result):\n    result['x']\n", "reference.py:4: check.. raised KeyError"),
    ],
)
def test_a_faulty_reference_is_the_users_error_with_its_line(program_of, text, message):
    with pytest.raises(BadInput, match=message):
        judge(program_of(SCALE, CASES + text))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("yield from ()", "reference.py:1: cases.. yields no cases"),
        ("pass", "yields no cases"),
        ("return {'src': [1]}", "must yield"),
        ("yield 3", "reference.py:2: case 1 is not a dict"),
        ("yield []", "case 1 is not a dict"),
        ("yield {'src': [1]}\n    yield {'src': [0.5]}", "reference.py:3: case 2: .*whole"),
        ("yield {'src': [1], 'gian': 1}", "did you mean 'gain'"),
        ("yield {'src': lambda: rng.nothing()}", "reference.py:2: .*AttributeError"),
        ("while True: yield {'src': [1]}", "limit of 20 cases"),
    ],
)
def test_faulty_cases(program_of, monkeypatch, body, message):
    monkeypatch.setattr("crosskern.validate.reference.MOST_CASES", 20)
    reference = Reference(program_of(SCALE, f"def cases(rng):\n    {body}\n"))
    with pytest.raises(BadInput, match=message):
        [case.frames for case in reference.cases(0)]


def test_check_decides_and_shows_the_failing_line(program_of):
    text = "def check(result, **given):\n    assert result['dst'][0] == given['gain']\n"
    assert judge(program_of(SCALE, CASES + text)).ok
    verdict = judge(program_of(SCALE, CASES + text), {"dst": np.zeros(3, "i4")})
    assert not verdict.ok and "reference.py:4: check() failed: assert result" in verdict.summary
    assert not judge(program_of(SCALE, CASES + "def check(result): return False\n")).ok


def test_a_custom_programs_check(program_of):
    reference = Reference(program_of(SCALE, "def check(r):\n    assert r.stdout == '4', 'no 4'\n"))
    assert reference.check_custom(SimpleNamespace(stdout="4")).ok
    assert "no 4" in str(reference.check_custom(SimpleNamespace(stdout="5")))


def test_a_case_depends_on_its_seed_and_not_on_the_cases_that_were_skipped(program_of):
    text = """
        def cases(rng):
            yield {"src": lambda: rng.integers(0, 99, 9), "large": True}
            yield {"src": rng.integers(0, 99, 9)}
            yield [{"src": lambda: rng.integers(0, 99, 9)}, {"src": [1], "large": False}]
            yield {"src": lambda: 1 // 0, "large": True}
    """
    reference = Reference(program_of(SCALE, text))

    def draw(seed, *wanted):
        cases = reference.cases(seed)
        return [case.frames[0].arrays["src"].tolist() for case in cases if case.index in wanted]

    assert [case.large for case in reference.cases(0)] == [True, False, False, True]
    assert draw(5, 0, 1, 2)[1:] == draw(5, 1, 2) != draw(6, 1, 2)
    assert draw(5, 1, 2)[1:] == draw(5, 2) != draw(5, 1)


@pytest.mark.parametrize(
    "text",
    [
        "def reference(src, total):\n    total += src\n    return {'dst': total}\n",
        "def reference(src, total):\n    return {'dst': total + src, 'total': total + src}\n",
        "def reference(src, state):\n    state['t'] = state.get('t', 0) + src\n"
        "    return {'dst': state['t']}\n",
    ],
)
def test_state_lasts_until_a_new_shape_or_a_new_checker(program_of, text):
    program = program_of(SCALE + '[state]\ntotal = "i32[n]"\n', text)
    reference = Reference(program)

    def totals(*frames):
        checker = reference.checker()
        jobs = (make_job(program.manifest, {"src": frame}) for frame in frames)
        return [checker.expected(job)["dst"].tolist() for job in jobs]

    assert totals([1], [2], [5, 5], [1, 2]) == [[1], [3], [5, 5], [6, 7]]
    assert totals([1, 1]) == [[1, 1]]


def test_neighbours_are_fresh_and_each_programs_own(program_of):
    text = (
        CASES + "def reference(src):\n    from helper import GAIN\n    return {'dst': src * GAIN}\n"
    )
    first, second = program_of(SCALE, text, "first"), program_of(SCALE, text, "second")
    path = list(sys.path)
    (first.folder / "helper.py").write_text("GAIN = 2\n")
    (second.folder / "helper.py").write_text("GAIN = 3\n")
    assert judge(first).ok and not judge(second).ok
    (second.folder / "helper.py").write_text("GAIN = 2\n")
    assert judge(second).ok
    (second.folder / "helper.py").write_text("\nGAIN = gain\n")
    with pytest.raises(BadInput, match=r"helper\.py:2: .*NameError"):
        judge(second)
    assert sys.path == path and "helper" not in sys.modules
    assert not list(first.folder.glob("__pycache__"))


def test_printing_stays_off_standard_output(program_of, capfd):
    text = """
import os
print("loading")
def reference(src):
    os.system("echo child")
    return {"dst": src * 2}
"""
    program = program_of(SCALE)
    (program.folder / "Reference.PY").write_text("\ufeff" + CASES + text, newline="\r\n")
    assert judge(program).ok
    print("ours")
    assert tuple(capfd.readouterr()) == ("ours\n", "loading\nchild\n")


@pytest.mark.gpu
def test_a_reference_may_return_cupy_arrays(program_of):
    text = "import cupy\ndef reference(src): return {'dst': cupy.asarray(src) * 2}\n"
    assert judge(program_of(SCALE, CASES + text)).ok


def test_going_without_a_reference_function_must_be_said(program_of):
    assert not Reference(program_of(SCALE)).can_judge
    assert not Reference(program_of(SCALE, CASES + "reference = None\n")).can_judge
    forgotten = program_of(SCALE, CASES)
    assert Reference(forgotten).can_judge
    with pytest.raises(BadInput, match="reference = None"):
        judge(forgotten)


def test_a_cases_file_lies_beside_it_or_in_the_project(program_of):
    text = "def cases(rng):\n    yield {'src': 'a.csv'}\n    yield {'src': 'b.csv'}\n"
    program = program_of(SCALE, text)
    root = program.folder.parent.parent
    for path, number in ((program.folder / "a.csv", 1), (root / "a.csv", 2), (root / "b.csv", 3)):
        path.write_text(f"{number}\n")
    assert [case.frames[0].arrays["src"][0] for case in Reference(program).cases()] == [1, 3]


def test_an_import_in_another_thread_keeps_its_place_in_the_path(tmp_path):
    (tmp_path / "reference.py").touch()
    with Script(tmp_path / "reference.py").running("it"):
        searched, remaining = list(sys.path), iter(sys.path)
        next(remaining)
    assert list(remaining) == searched[1:]
