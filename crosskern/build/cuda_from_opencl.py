"""Word-for-word edits that let cuda_prelude.cuh give scalar OpenCL C its own meaning in CUDA.

What the prelude would get wrong becomes an undefined name, so the compiler decides whether it is
reached: code under `#ifndef __CUDACC__` may use anything. No edit moves a line.
"""

import platform
import re
from collections.abc import Collection, Iterator

from msgspec import Struct

_TOKEN = re.compile(
    r"""(?P<line>^\#line\ (?P<number>\d+)(?:\ "(?P<file>(?:\\.|[^"\\\n])*)")?)
    |(?P<blank>//(?:\\\n|[^\n])*|/\*.*?(?:\*/|\Z)|\\\n)
    |"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|\w+|<<=?|>>=?|\#\#|\S|\n""",
    re.DOTALL | re.MULTILINE | re.VERBOSE,
)
_ATTRIBUTE = re.compile(r"__attribute__ \( \((?:[^()]|\([^()]*\))*\) \) ?")
_FUNCTION = re.compile(r"[\w *]+ (\w+) \(")
_NOT_HELPERS = frozenset(("kernel", "typedef"))
_SCALARS = "(?:u?(?:char|short|int|long)|float|double|half)"
_LANES = "(?:2|3|4|8|16)"
_VECTOR_ATTRIBUTES = ("ext_vector_type", "vector_size")
_REFUSED = [
    (re.compile(pattern), what, instead)
    for pattern, what, instead in [
        (f"{_SCALARS}{_LANES}", "the vector type", "use scalars"),
        (
            rf"(?:convert|as)_{_SCALARS}{_LANES}(?:_\w+)?|v(?:load|store){_LANES}",
            "the vector built-in",
            "use scalars",
        ),
        ("|".join(_VECTOR_ATTRIBUTES), "the vector attribute", "use scalars"),
        (r"half|v(?:load|store)a?_half\w*", "half precision in", "use float"),
        (
            r"image[123]d_\w*t|sampler_t|(?:read|write)_image(?:f|i|ui|h)"
            r"|get_image_(?:width|height|depth|dim|channel_\w+|array_size)",
            "the image built-in",
            "use a __global buffer",
        ),
        (
            r"async_work_group_\w*copy|wait_group_events|event_t",
            "the asynchronous copy",
            "copy in a loop, then call barrier()",
        ),
        (
            r"(?:work|sub)_group_(?:all|any|broadcast|(?:reduce|scan)_\w+)|sub_group_barrier"
            r"|get_(?:(?:max_)?sub_group_\w+|num_sub_groups)|atomic_(?:fetch_\w+|u?int|u?long)"
            r"|enqueue_kernel|(?:read|write)_pipe",
            "the OpenCL 2 built-in",
            "keep to OpenCL 1.2",
        ),
        ("get_work_dim", "the built-in", "pass it as an argument"),
    ]
]
_LOCAL_INSTEAD = "declare `__local float tile[SIZE];` in the kernel and index it there"
_CPP_WORDS = frozenset(
    "alignas alignof and and_eq bitand bitor catch class compl concept constexpr decltype delete "  # noqa: SIM905
    "explicit export friend mutable namespace new noexcept not not_eq nullptr operator or or_eq "
    "protected public requires template this throw try typeid typename using virtual xor "
    "xor_eq".split()
)
_EDITS = {
    **{word: f"{word}_" for word in _CPP_WORDS},
    **{word: f"__{word}" for word in ("kernel", "global", "local", "constant", "private")},
    **{shift: f"{shift} ck_masked {shift}" for shift in ("<<", ">>")},
    **{shift: f"{shift} ck_count() =" for shift in ("<<=", ">>=")},
}


class Refusal(Struct, frozen=True):
    what: str
    instead: str
    where: str
    marker: str  # the undefined name that stands in its place


class _Token(Struct, frozen=True):
    text: str
    start: int
    where: str
    directive: int  # which one it is part of; 0 in plain code


def adapt_opencl(text: str, kernels: Collection[str]) -> tuple[str, tuple[Refusal, ...]]:
    tokens = list(_tokens(text))
    on_device = set(_file_scope_definitions(tokens, kernels))
    stars = _pointer_macros(tokens)
    refusals: list[Refusal] = []
    pieces: list[str] = []
    done = 0
    for index, token in enumerate(tokens):
        edited = _EDITS.get(token.text, token.text)
        if problem := _problem(tokens, index, stars):
            edited = f"ck_refused_{len(refusals)}_"
            refusals.append(Refusal(*problem, token.where, edited))
            if token.text in _VECTOR_ATTRIBUTES:
                edited += " @"  # an unknown attribute alone would be ignored
        elif token.text == "char" and _lacks_sign(tokens[max(index - 2, 0) : index + 2]):
            edited = "signed char"
        pieces += text[done : token.start], "CK_DEVICE " * (token.start in on_device), edited
        done = token.start + len(token.text)
    return "".join(pieces) + text[done:], tuple(refusals)


def _tokens(text: str) -> Iterator[_Token]:
    file, line, directive, at_line_start = "kernel.cl", 1, 0, True
    for found in _TOKEN.finditer(text):
        if found["line"]:
            file, line = re.sub(r"\\(.)", r"\1", found["file"] or file), int(found["number"]) - 1
        elif found[0] == "\n":
            directive, at_line_start = 0, True
        elif not found["blank"]:
            if found[0] == "#" and at_line_start:
                directive = found.end()
            at_line_start = False
            yield _Token(found[0], found.start(), f"{file}:{line}", directive)
        line += found[0].count("\n")


def _lacks_sign(around_char: list[_Token]) -> bool:
    """CUDA's plain char follows the workstation's, which is unsigned on ARM."""
    words = {token.text for token in around_char}
    return platform.machine() != "x86_64" and not words & {"signed", "unsigned"}


def _problem(tokens: list[_Token], index: int, stars: Collection[str]) -> tuple[str, str] | None:
    word = tokens[index].text
    if word in ("local", "__local"):
        what = _local_problem(tokens, index, stars)
        return (what, _LOCAL_INSTEAD) if what else None
    return next(
        (
            (f"{what} '{word}'", instead)
            for known, what, instead in _REFUSED
            if known.fullmatch(word)
        ),
        None,
    )


def _local_problem(tokens: list[_Token], index: int, stars: Collection[str]) -> str:
    """CUDA's __shared__ would make one pointer for the whole group, not one to shared memory."""
    if any(before.text == "typedef" for before in tokens[max(index - 3, 0) : index]):
        return "a typedef with __local"
    depth, is_array = 0, False
    for token in tokens[index + 1 : index + 200]:
        if token.directive != tokens[index].directive:
            break
        depth += (token.text in ("(", "[", "{")) - (token.text in (")", "]", "}"))
        is_array |= token.text == "["
        if depth < 0 or (depth == 0 and token.text in stars):
            return "a __local pointer"
        if depth == 1 and token.text == "*" and not is_array:  # float (*rows)[16]
            return "a __local pointer"
        if depth == 0 and token.text == ";":
            return ""
    return "" if is_array else "__local hidden in a macro"


def _pointer_macros(tokens: list[_Token]) -> set[str]:
    """The star, and the macros that end in one."""
    directives: dict[int, list[str]] = {}
    for token in tokens:
        directives.setdefault(token.directive, []).append(token.text)
    stars = {"*"}
    for words in directives.values():
        if words[:2] == ["#", "define"] and len(words) > 3 and words[-1] in stars:
            stars.add(words[2])
    return stars


def _file_scope_definitions(tokens: list[_Token], kernels: Collection[str]) -> Iterator[int]:
    """Where helper functions and constants start: nvcc takes them for host code unless marked."""
    depth = 0
    head: list[_Token] = []
    for token in tokens:
        if token.directive:
            continue
        if depth == 0 and token.text not in ("{", ";", "="):
            head.append(token)
        elif depth == 0:
            declaration = _ATTRIBUTE.sub("", " ".join(each.text for each in head))
            words = {word.strip("_") for word in declaration.split()}
            function = _FUNCTION.match(declaration)
            is_helper = function and function[1] not in kernels and not words & _NOT_HELPERS
            if is_helper or (token.text == "=" and "constant" in words):
                yield head[0].start
            head = []
        depth += (token.text == "{") - (token.text == "}")
