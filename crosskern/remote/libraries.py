"""Find the libraries that must travel with a binary that was built elsewhere."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from msgspec import Struct

from crosskern.board import Api
from crosskern.elf import Elf, NotElf, read_elf_file

# These only work with the board's own loader or kernel driver.
_LIBC = re.compile(
    r"(ld|ld64|ld-.*|libc\.musl-.*|lib(c|m|mvec|dl|pthread|rt|util|resolv|nsl|anl|thread_db)"
    r"|lib(BrokenLocale|nss_.*))(-2\.[0-9]+)?\.so(\.[0-9.]+)?"
)
_DRIVER = re.compile(
    r"lib(OpenCL|[mM]ali([-_A-Z].*)?|GLES.*|EGL.*|GL|GLX.*|GLdispatch|OpenGL|gbm|vulkan.*|pocl.*"
    r"|cuda|nvcuvid|nvidia-.*|nvrm.*|nvos)\.so(\.[0-9.]+)?"
)
_SYSTEM_FOLDERS = ("/lib", "/lib64", "/usr/lib", "/usr/lib64")


class Root(Protocol):
    """A sysroot."""

    root: Path

    def library(self, name: str) -> Path | None: ...


class Library(Struct, frozen=True):
    """A `system` library is the sysroot's or the compiler's, and so may be on the board already."""

    path: Path
    system: bool
    elf: Elf


class Closure(Struct, frozen=True):
    elf: Elf
    libraries: dict[str, Library]  # by the name that is asked for

    @property
    def system_names(self) -> list[str]:
        return [name for name, each in self.libraries.items() if each.system and "/" not in name]

    def to_ship(self, on_board: Sequence[str]) -> dict[str, Library]:
        """What only the board's own libraries need is the board's affair."""
        shipped: dict[str, Library] = {}
        pending = list(self.elf.needed)
        for name in pending:
            if name in self.libraries and name not in shipped and name not in on_board:
                shipped[name] = self.libraries[name]
                pending += shipped[name].elf.needed
        return shipped

    @property
    def api(self) -> Api | None:
        private = (each.elf for each in self.libraries.values())
        needed = " ".join(name for elf in (self.elf, *private) for name in elf.needed)
        if re.search(r"libOpenCL\.|lib[mM]ali", needed):
            return "opencl"
        return "cuda" if re.search(r"libcuda(rt)?\.", needed) else None


def belongs_to_board(name: str) -> bool:
    leaf = os.path.basename(name)
    return bool(_LIBC.fullmatch(leaf) or _DRIVER.fullmatch(leaf))


def find_libraries(binary: Path, sysroot: Root | None, compiler: Sequence[Path]) -> Closure:
    """Breadth first, as the loader goes. `compiler` has the folders of its runtime libraries."""
    binary = binary.resolve()
    main = read_elf_file(binary)
    systems = [*compiler, *([sysroot.root] if sysroot else []), *map(Path, _SYSTEM_FOLDERS)]
    found: dict[str, Library] = {}
    pending: list[tuple[Path, Elf, list[Path]]] = [(binary, main, [])]
    for path, elf, inherited in pending:
        folders = [*_run_path(elf, path.parent), path.parent, *inherited]
        if path is binary:
            folders += [path.parent / "lib", path.parent.parent / "lib"]
        for name in elf.needed:
            if name in found or belongs_to_board(name):
                continue
            for candidate in _candidates(name, folders, sysroot, compiler):
                if library := _usable(candidate, main):
                    system = any(candidate.resolve().is_relative_to(top) for top in systems)
                    found[name] = Library(candidate, system, library)
                    pending.append((candidate, library, folders))
                    break
    return Closure(main, found)


def _run_path(elf: Elf, origin: Path) -> list[Path]:
    written = (elf.runpath or elf.rpath or "").split(":")
    return [Path(re.sub(r"\$ORIGIN|\$\{ORIGIN\}", lambda _: str(origin), w)) for w in written if w]


def _candidates(
    name: str, folders: Sequence[Path], sysroot: Root | None, compiler: Sequence[Path]
) -> Iterator[Path]:
    yield from (folder / name for folder in folders)
    if "/" in name:  # Linked by its path, for want of a soname.
        yield from (folder / os.path.basename(name) for folder in folders)
    if sysroot:
        yield from (sysroot.root / folder.relative_to(folder.anchor) / name for folder in folders)
        if path := sysroot.library(name):
            yield path
    yield from (folder / name for folder in compiler)


def _usable(path: Path, main: Elf) -> Elf | None:
    if path.is_file() and not belongs_to_board(path.resolve().name):
        with suppress(NotElf):
            elf = read_elf_file(path)
            same = (elf.machine, elf.bits) == (main.machine, main.bits)
            if same and not belongs_to_board(elf.soname or ""):
                return elf
    return None
