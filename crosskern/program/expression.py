"""Integer expressions in manifests: parsed, never executed."""

import ast
import operator
from collections.abc import Callable, Mapping

from msgspec import Struct

from crosskern.errors import BadInput, suggest

MOST_CHARACTERS = 400
MOST_TERMS = 200
INT64_MAX = (1 << 63) - 1


class Call(Struct, frozen=True):
    """`op` is a key of OPERATIONS. Division and remainder round as in Python."""

    op: str
    left: "Expression"
    right: "Expression"


Expression = int | str | Call

OPERATIONS: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": operator.floordiv,
    "%": operator.mod,
    "min": min,
    "max": max,
    "ceil_div": lambda a, b: -(-a // b),
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "and": lambda a, b: bool(a and b),
    "or": lambda a, b: bool(a or b),
}
FUNCTIONS = ("min", "max", "ceil_div")
_SYMBOLS: dict[type[ast.AST], str] = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.FloorDiv: "//", ast.Mod: "%",
    ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!=",
    ast.And: "and", ast.Or: "or",
}  # fmt: skip
_GRAMMAR = "use whole numbers, names, + - * // %, comparisons, min, max and ceil_div"


def parse_list(text: str) -> tuple[Expression, ...]:
    """Comma-separated expressions, as in a shape."""
    if len(text) > MOST_CHARACTERS:
        raise BadInput(f"an expression is longer than the limit of {MOST_CHARACTERS} characters")
    try:
        tree = ast.parse(" ".join(text.split()).replace("#", "?"), mode="eval").body
    except (SyntaxError, ValueError, MemoryError, RecursionError):
        foreign = next((sign for sign in text if not sign.isascii()), "")
        hint = f"'{foreign}' is not an ASCII sign: type it again" if foreign else _GRAMMAR
        raise BadInput(f"cannot read the expression '{text}'", hint) from None
    return tuple(map(_convert, tree.elts if isinstance(tree, ast.Tuple) else [tree]))


def parse(text: str | int) -> Expression:
    expressions = parse_list(str(text))
    if len(expressions) != 1:
        raise BadInput(f"'{text}' is not one expression", "give each its own quotes")
    return expressions[0]


def _convert(node: ast.AST) -> Expression:
    match node:
        case ast.Constant(value=int(value)) if type(value) is int and value <= INT64_MAX:
            return value
        case ast.Name(id=name):
            return name
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            inner = _convert(operand)
            return -inner if isinstance(inner, int) else Call("-", 0, inner)
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            return Call("==", _convert(operand), 0)
        case ast.BinOp(op=ast.Div()):
            raise BadInput(
                f"'{ast.unparse(node)}' is not whole", "divide with // or ceil_div(a, b)"
            )
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if type(op) in _SYMBOLS:
            return _fold(_SYMBOLS[type(op)], [left, right])
        case ast.BoolOp(logic, values):
            return _fold(_SYMBOLS[type(logic)], values)
        case ast.Call(func=ast.Name(id=name), args=args, keywords=[]):
            if name not in FUNCTIONS:
                raise BadInput(f"unknown function '{name}'", suggest(name, FUNCTIONS))
            if len(args) < 2 or (name == "ceil_div" and len(args) > 2):
                raise BadInput(f"{name} takes two arguments, not {len(args)}")
            return _fold(name, args)
    raise BadInput(f"'{ast.unparse(node)}' cannot stand in an expression", _GRAMMAR)


def _fold(op: str, nodes: list[ast.expr]) -> Expression:
    result = _convert(nodes[0])
    for node in nodes[1:]:
        result = Call(op, result, _convert(node))
    return result


def terms(expression: Expression) -> list[int | str]:
    if isinstance(expression, Call):
        return terms(expression.left) + terms(expression.right)
    return [expression]


def names(*expressions: Expression) -> list[str]:
    """The names that these use, in order of first use."""
    found = (term for each in expressions for term in terms(each) if isinstance(term, str))
    return list(dict.fromkeys(found))


def substitute(expression: Expression, meanings: Mapping[str, Expression]) -> Expression:
    if isinstance(expression, Call):
        left, right = (substitute(side, meanings) for side in (expression.left, expression.right))
        return Call(expression.op, left, right)
    return meanings.get(expression, expression) if isinstance(expression, str) else expression


def evaluate(expression: Expression, values: Mapping[str, int | float]) -> int:
    """Both sides of every operation are evaluated, as they are in the rendered C."""
    if isinstance(expression, int):
        return expression
    if isinstance(expression, str):
        return int(values[expression])
    left, right = evaluate(expression.left, values), evaluate(expression.right, values)
    try:
        result = int(OPERATIONS[expression.op](left, right))
    except ZeroDivisionError:
        raise BadInput(f"'{show(expression)}' divides by zero") from None
    if abs(result) > INT64_MAX:
        raise BadInput(f"'{show(expression)}' overflows 64 bits")
    return result


def show(expression: Expression, nested: bool = False) -> str:
    if not isinstance(expression, Call):
        return str(expression)
    if expression.op in FUNCTIONS:
        return f"{expression.op}({show(expression.left)}, {show(expression.right)})"
    text = f"{show(expression.left, True)} {expression.op} {show(expression.right, True)}"
    return f"({text})" if nested else text
