"""Users' names and text, made safe to stand in C."""

import re
from collections.abc import Iterable

_ESCAPES = {code: f"\\{code:03o}" for code in range(256) if not 32 <= code < 127}
_ESCAPES |= {ord("\n"): "\\n", ord("\t"): "\\t", ord('"'): '\\"', ord("\\"): "\\\\"}
_BYTES_A_LINE = 64

# A library's symbols are PREFIX_open and the like, which must not stand in for the C library's.
_TAKEN_PREFIX = re.compile(
    r"\d|(ck|crosskern|program)(_|$)"
    r"|(shm|sem|mq|iconv|fts|fts64|pidfd|td_ta|posix_typed_mem|pthread|__\w+)$"
)
# What <stdint.h>, <stddef.h>, the usual headers before ours, or C++, give a meaning to.
_TAKEN_FIELD = re.compile(
    r"\w+_t|(U?INT|SIZE|PTRDIFF|SIG_ATOMIC|WCHAR|WINT|CK|CROSSKERN)\w*_\w+|I|EOF|NAN|INFINITY"
    r"|std(in|out|err)|asm|typeof\w*|align(as|of)|bit(and|or)|compl|complex|concept|i386|nullptr"
    r"|const(eval|expr|init)|co_(await|return|yield)|decltype|noexcept|noreturn|requires|typeid"
    r"|(and|or|xor|not)_eq|(const|dynamic|reinterpret|static)_cast|static_assert|thread_local"
)


def string(text: str | bytes) -> str:
    """A string literal."""
    data = text.encode(errors="surrogateescape") if isinstance(text, str) else text
    escaped = data.decode("latin-1").translate(_ESCAPES)
    return '"' + re.sub(r"(?<=\?)\?", r"\\?", escaped) + '"'  # or ??/ would be a trigraph


def strings(texts: Iterable[str]) -> str:
    return "{" + ", ".join(map(string, texts)) + "}"


def literal(data: bytes, *, by_line: bool = False) -> str:
    """One long string literal, over many lines."""
    starts = range(0, len(data), _BYTES_A_LINE)
    pieces = data.splitlines(True) if by_line else [data[at : at + _BYTES_A_LINE] for at in starts]
    return "\n".join(f"    {string(piece)}" for piece in pieces or [b""])


def comment(text: str) -> str:
    """One line that cannot end the comment that it stands in."""
    line = " ".join(re.sub(r"[^ -~]", " ", text).split())
    return re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", " ", line).rstrip("\\")


def symbol_prefix(name: str) -> str:
    """What a program's library calls begin with: `edge-2d` gives `edge_2d_open`."""
    prefix = re.sub(r"\W", "_", name, flags=re.ASCII)
    return f"program_{prefix}" if _TAKEN_PREFIX.match(prefix) else prefix


def field_names(names: Iterable[str]) -> dict[str, str]:
    """A struct member for each name: the name itself, unless C has a use for it."""
    fields = {name: name for name in names}
    for name in filter(_TAKEN_FIELD.fullmatch, fields):
        field = name + "_"
        while field in fields.values():
            field += "_"
        fields[name] = field
    return fields
