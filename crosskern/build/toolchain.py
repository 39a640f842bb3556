"""A board's compilers, with the flags that make them build for it, and the steps that use them."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal

from msgspec import Struct

from crosskern.board import Board
from crosskern.build.ninja import Step, installed_program
from crosskern.build.stamp import digest
from crosskern.build.sysroots import Sysroot
from crosskern.errors import CrosskernError

RUN_PATH = "$ORIGIN/lib"
LIBCXX_REMEDY = 'set toolchain.kind = "gcc", with toolchain.sysroot if the board\'s system is older'
Language = Literal["c", "c++"]

_RUN_PATH_FLAGS = (f"-Wl,-rpath,{RUN_PATH}", "-Wl,--disable-new-dtags")
_MOST_NAMED_INPUTS = 50


class Toolchain(Struct, frozen=True):
    kind: Literal["zig", "gcc", "clang"]
    cc: tuple[str, ...]  # each with the flags that choose the CPU, ABI and sysroot
    cxx: tuple[str, ...]
    ar: tuple[str, ...]
    identity: str  # differs between versions of a compiler
    files: tuple[Path, ...]  # a change to one of them is a change of toolchain
    floor: str | None  # the oldest glibc that programs must run on
    deciders: tuple[Path, ...] = ()  # a change to one of them may mean another toolchain
    cflags: tuple[str, ...] = ()
    ldflags: tuple[str, ...] = ()
    c_includes: tuple[str, ...] = ()
    cxx_includes: tuple[str, ...] = ()
    environment: tuple[str, ...] = ()  # an `env` command, for an SDK that needs its own PATH
    ccache: tuple[str, ...] = ()
    sysroot: Sysroot | None = None
    overlay: Path | None = None  # the mended sysroot, which the flags name
    library_folders: tuple[Path, ...] = ()  # of libraries that the board has too
    fixed_headers: tuple[str, ...] = ()

    @property
    def key(self) -> str:
        """Equal for toolchains that make the same objects."""
        return digest(self.identity, self.cc, self.compile_flags("c"), self.ldflags)

    def driver(self, language: Language) -> tuple[str, ...]:
        return self.cxx if language == "c++" else self.cc

    def compile_flags(self, language: Language) -> tuple[str, ...]:
        """They come after a program's own, so that its include folders are searched first."""
        includes = self.cxx_includes if language == "c++" else self.c_includes
        return (*includes, *for_language(self.cflags, language))

    def compile(
        self,
        source: Path,
        output: Path,
        flags: Sequence[str],
        language: Language = "c",
        *,
        cached: bool = True,
    ) -> Step:
        common = ("-O2", "-g", "-fPIC", "-D_FILE_OFFSET_BITS=64")
        files = ("-MD", "-MF", f"{output}.d", "-c", str(source), "-o", str(output))
        command = (*self.driver(language), *common, *flags, *self.compile_flags(language), *files)
        launcher = (*self.environment, *(self.ccache if cached else ()))
        return Step(output, command, (source,), compiles=True, launcher=launcher)

    def link(
        self,
        output: Path,
        inputs: Sequence[Path],
        flags: Sequence[str] = (),
        language: Language = "c",
        *,
        soname: str = "",
        libraries: Sequence[Path] = (),
    ) -> Step:
        """An executable, or with `soname` a shared library. `libraries` are named in `flags`."""
        kind = ("-shared", f"-Wl,-soname,{soname}") if soname else _RUN_PATH_FLAGS
        listed = tuple(inputs) if len(inputs) > _MOST_NAMED_INPUTS else ()
        objects = [f"@{output}.rsp"] if listed else map(str, inputs)
        # Zig picks its runtime by -O2, and without it first builds a sanitizer for 20 s.
        command = (*self.driver(language), "-O2", *kind, "-o", str(output), *objects)
        command += ("-Wl,--as-needed", *flags, *self.ldflags, "-pthread", "-ldl", "-lm", "-lrt")
        launcher = self.environment
        if self.kind == "zig" and not soname:
            script = str(Path(__file__).with_name("force_rpath.sh"))
            launcher += ("sh", script, installed_program("patchelf"), str(output))
        return Step(output, command, (*inputs, *libraries), launcher=launcher, listed=listed)

    def archive(self, output: Path, objects: Sequence[Path]) -> Step:
        command = (*self.ar, "rcsD", str(output), *map(str, objects))
        return Step(output, command, tuple(objects), launcher=self.environment)

    def explain(
        self, board: Board, name: str, output: str, steps: Sequence[Step] = ()
    ) -> CrosskernError:
        from crosskern.build.diagnosis import explain

        return explain(board, self, name, output, steps)


def for_language(flags: Iterable[str], language: Language) -> list[str]:
    """One list of flags serves C and C++: each takes only its own -std."""
    return [
        flag
        for flag in flags
        if not re.match(r"--?std=", flag) or ("++" in flag) == (language == "c++")
    ]


def each(option: str, folders: Iterable[str | Path]) -> tuple[str, ...]:
    """The option before every folder: joined if it has one letter, as tools expect."""
    if len(option) == 2:
        return tuple(f"{option}{folder}" for folder in folders)
    return tuple(word for folder in folders for word in (option, str(folder)))
