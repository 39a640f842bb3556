"""A kernel as one text: the board's compiler cannot see the project's headers."""

import os
import re
from pathlib import Path

from msgspec import Struct

from crosskern.board import Api
from crosskern.build.render_text import string
from crosskern.errors import BadInput
from crosskern.places import shown
from crosskern.program.kinds import KernelProgram
from crosskern.program.signature import code_only
from crosskern.text import read_text

MOST_BYTES = 4 << 20
MOST_DEPTH = 64
MOST_INCLUDES = 10_000

_INCLUDE = re.compile(r'\s*#\s*include\s*(?:"([^"\0]+)"|<([^>\0]+)>)(.*)')
_ONCE = re.compile(r"\s*#\s*pragma\s+once\b(.*)")
_BRANCH = re.compile(r"\s*#\s*(?:else|elif\w*|endif)\b")


class KernelSource(Struct, frozen=True):
    """`#line` directives in `text` name files from the folder that holds `kernels/`."""

    text: str
    files: tuple[Path, ...]


def kernel_source(program: KernelProgram, api: Api) -> KernelSource:
    path = program.kernel_file(api)
    if path is None:
        raise BadInput(f"{shown(program.folder)} has no kernel for {api}", "add a kernel.cl")
    inliner = _Inliner(program)
    inliner.add(path, ())
    return KernelSource("".join(inliner.lines), tuple(inliner.files))


class _Inliner:
    def __init__(self, program: KernelProgram) -> None:
        self.folders = program.include_folders
        self.root = program.folder.parent.parent
        self.files: dict[Path, list[tuple[str, bool]]] = {}
        self.lines: list[str] = []
        self.size = self.added = 0

    def add(self, path: Path, including: tuple[Path, ...]) -> None:
        if len(including) > MOST_DEPTH:
            raise BadInput(f"headers are nested more than {MOST_DEPTH} deep", where=shown(path))
        self.added += 1
        if self.added > MOST_INCLUDES:
            raise BadInput(
                f"headers are included more than {MOST_INCLUDES:,} times", where=shown(path)
            )
        lines = self._read(path)
        name = string(os.path.relpath(path, self.root))
        once = any(is_directive and _ONCE.match(line) for line, is_directive in lines)
        if once:  # the pragma means nothing once all is one file
            guard = f"CROSSKERN_ONCE_{list(self.files).index(path)}"
            self._emit(path, f"#ifndef {guard}", f"#define {guard}")
        self._emit(path, f"#line 1 {name}")
        shifted = False
        for number, (line, is_directive) in enumerate(lines, 1):
            include = _INCLUDE.match(line) if is_directive else None
            header = include and self._find(include[1] or include[2], path)
            if include and header:
                if header != path and header not in including:
                    self.add(header, (*including, path))
                self._emit(path, f"#line {number} {name}", include[3])
                shifted = True
            elif is_directive and (pragma := _ONCE.match(line)):
                self._emit(path, pragma[1])
            else:
                self._emit(path, line)
                # A header in a branch that is not taken adds its lines, and its #line is skipped.
                if shifted and is_directive and _BRANCH.match(line) and _ends_here(line):
                    self._emit(path, f"#line {number + 1} {name}")
        if once:
            self._emit(path, "#endif")

    def _read(self, path: Path) -> list[tuple[str, bool]]:
        """Each line, and whether it is a directive and not a comment's text."""
        if path not in self.files:
            text = read_text(path, MOST_BYTES).removesuffix("\n")
            pairs = zip(text.split("\n"), code_only(text).split("\n"), strict=True)
            self.files[path] = [(line, code.lstrip().startswith("#")) for line, code in pairs]
        return self.files[path]

    def _find(self, name: str, asking: Path) -> Path | None:
        """A header that is not the project's is left for the compiler to find or to miss."""
        places = (folder / name.replace("\\", "/") for folder in (asking.parent, *self.folders))
        return next((Path(os.path.normpath(p)) for p in places if os.path.isfile(p)), None)

    def _emit(self, path: Path, *lines: str) -> None:
        self.lines += (line + "\n" for line in lines)
        self.size += sum(map(len, lines)) + len(lines)
        if self.size > MOST_BYTES:
            raise BadInput(
                f"with its headers the kernel is larger than the limit of {MOST_BYTES:,} bytes",
                where=shown(path),
            )


def _ends_here(directive: str) -> bool:
    return not directive.endswith("\\") and directive.rfind("/*") <= directive.rfind("*/")
