import random

import pytest

from crosskern.errors import BadInput
from crosskern.program.expression import evaluate, parse, show

FUNCTIONS = {"min": min, "max": max, "ceil_div": lambda a, b: (a + b - (1 if b > 0 else -1)) // b}


def random_text(rng, depth):
    if depth == 0:
        return rng.choice(["n", "width", str(rng.randint(0, 40)), "-3"])
    left, right = (random_text(rng, rng.randrange(depth)) for _ in range(2))
    op = rng.choice(["+", "-", "*", "//", "%", *FUNCTIONS])
    if op in FUNCTIONS:
        return f"{op}({left}, {right})"
    return rng.choice(["{} {} {}", "({} {} {})"]).format(left, op, right)


def test_random_expressions_agree_with_python_and_survive_printing():
    rng = random.Random(1)
    for _ in range(1500):
        text = random_text(rng, 4)
        values = {"n": rng.randint(-50, 50), "width": rng.randint(1, 99)}
        parsed = parse(text)
        assert parse(show(parsed)) == parsed
        try:
            expected = eval(text, FUNCTIONS | values)
        except ZeroDivisionError:
            with pytest.raises(BadInput, match="divides by zero"):
                evaluate(parsed, values)
        else:
            assert evaluate(parsed, values) == expected, text


def test_random_text_is_parsed_or_refused():
    rng = random.Random(2)
    refused = 0
    for _ in range(3000):
        try:
            parse("".join(rng.choices("n1()+-*/%, .[]'\\\0#=<é", k=rng.randint(0, 9))))
        except BadInput:
            refused += 1
    assert 2000 < refused < 3000


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("n / 4", "ceil_div"),
        ("n ** 2", "cannot stand"),
        ("1.5", "cannot stand"),
        ("__import__('os').system('true')", "cannot stand"),
        ("cieldiv(n, 4)", "did you mean 'ceil_div'"),
        ("n # + 1", "cannot read"),
        ("n +" * 500 + "1", "limit"),
        ("(" * 199 + "n", "cannot read"),
    ],
)
def test_refusals_name_the_cause(text, cause):
    with pytest.raises(BadInput, match=cause):
        parse(text)


def test_overflow_is_an_error():
    with pytest.raises(BadInput, match="overflows"):
        evaluate(parse("n * n * n"), {"n": 2**31 - 1})
