"""Find the missing `extern "C"` behind an undefined symbol."""

import re
from collections.abc import Sequence
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection

from crosskern.build.ninja import Step
from crosskern.errors import BuildFailed
from crosskern.places import shown
from crosskern.program.signature import code_only


def linkage_mismatch(undefined: Sequence[str], steps: Sequence[Step]) -> BuildFailed | None:
    for symbol in undefined[:20]:
        name, is_cxx, _ = symbol.partition("(")
        if not name.isidentifier():
            continue
        twin = re.escape(name) if is_cxx else rf"_Z{len(name)}{name}\w+"
        for step in steps:
            if step.compiles and (found := _defined(step.output, twin)):
                return _error(name, found, step.inputs[0], called_from_cxx=bool(is_cxx))
    return None


def _error(name: str, twin: str, source: Path, *, called_from_cxx: bool) -> BuildFailed:
    line, signature = _definition(source, name)
    where = f"{shown(source)}:{line}"
    if called_from_cxx:
        return BuildFailed(
            f"C++ code calls '{name}' by a C++ name, and {source.name} defines it as plain C",
            f'where C++ sees it, declare it as: extern "C" {signature};',
            where=where,
        )
    return BuildFailed(
        f"C code calls '{name}', and {source.name} defines it under the C++ name {twin}",
        f'write its first line, and any declaration that it sees, as: extern "C" {signature}',
        where=where,
    )


def _defined(object_file: Path, pattern: str) -> str | None:
    try:
        with object_file.open("rb") as file:
            if not re.search(pattern.encode(), file.read()):
                return None
            table = ELFFile(file).get_section_by_name(".symtab")
            symbols = table.iter_symbols() if isinstance(table, SymbolTableSection) else ()
            for symbol in symbols:
                is_here = symbol["st_shndx"] != "SHN_UNDEF"
                is_global = symbol["st_info"]["bind"] != "STB_LOCAL"
                if is_here and is_global and re.fullmatch(pattern, symbol.name):
                    return str(symbol.name)
    except (OSError, ELFError):  # it did not compile, or holds LTO bitcode
        pass
    return None


def _definition(source: Path, name: str) -> tuple[int, str]:
    text = code_only(source.read_text(encoding="utf-8-sig", errors="replace"))
    head = r"(?:^|(?<=[;}]))[ \t]*(\w[\w \t:<>*&]{0,200}?[\s*&]+"
    found = re.search(rf"{head}{name}\s*\([^;{{}}]{{0,2000}}\))\s*\{{", text, re.MULTILINE)
    if not found:
        return 1, f"... {name}(...)"
    return text.count("\n", 0, found.start(1)) + 1, " ".join(found[1].split())
