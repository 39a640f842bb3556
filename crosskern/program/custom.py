"""Custom programs: `host_src/NAME/` and its optional `program.toml`."""

import os
import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from crosskern.board.profile import APIS, Api, Variable
from crosskern.config import Document, Key
from crosskern.errors import BadInput, suggest
from crosskern.program.kinds import ProgramFolder

LANGUAGES = {".c": "c", ".cc": "c++", ".cpp": "c++", ".cxx": "c++", ".cu": "cuda"}

LibraryName = Annotated[str, Meta(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_+-]*\Z")]

_HEADERS = (".h", ".hh", ".hpp", ".cuh")
_API_HEADER = re.compile(rb'#[ \t]*include[ \t]*[<"](?:(CL/)|cuda(?:_runtime(?:_api)?)?\.h)')
_SEARCHED_BYTES = 64 << 10


class Settings(Struct, frozen=True):
    description: str = ""
    api: Api | None = None
    sources: tuple[str, ...] | None = None  # globs; without it, all in the folder
    shared: dict[LibraryName, tuple[str, ...]] = {}  # globs of the sources of each lib/libNAME.so
    cflags: tuple[str, ...] = ()
    cuda_flags: tuple[str, ...] = ()
    ldflags: tuple[str, ...] = ()
    libraries: tuple[str, ...] = ()
    packages: tuple[str, ...] = ()  # for pkg-config
    args: tuple[str, ...] = ()
    env: dict[Variable, str] = {}
    send: tuple[str, ...] = ()
    collect: tuple[str, ...] = ()

    @property
    def for_building(self) -> "Settings":
        return replace(self, description="", args=(), env={}, send=(), collect=())


def language(source: Path) -> str | None:
    return LANGUAGES.get(_suffix(source))


def is_template(path: Path) -> bool:
    return path.name.lower().endswith(".j2")


def _suffix(path: Path) -> str:
    _, dot, suffix = path.name.lower().removesuffix(".j2").rpartition(".")
    return dot + suffix


class CustomProgram(ProgramFolder):
    @cached_property
    def _document(self) -> Document | None:
        path = self.file("program.toml")
        return Document(path) if path else None

    @cached_property
    def settings(self) -> Settings:
        document = self._document
        return document.convert(document.table, Settings) if document else Settings()

    def where(self, *key: str) -> str:
        return self._document.where(*key) if self._document else ""

    @property
    def description(self) -> str:
        return self.settings.description

    @cached_property
    def files(self) -> list[Path]:
        """Without hidden ones, such as editors' locks, and without other tools' build folders."""
        files: list[Path] = []
        for folder, folders, names in os.walk(self.folder):
            folders[:] = sorted(n for n in folders if n[0] != "." and n != "CMakeFiles")
            parent = Path(folder)
            files += (parent / name for name in sorted(names) if name[0] != ".")
        return files

    @cached_property
    def shared_sources(self) -> dict[str, list[Path]]:
        shared = self.settings.shared
        return {name: self._matching(shared[name], ("shared", name)) for name in shared}

    @cached_property
    def sources(self) -> list[Path]:
        """Those of the executable and of its shared libraries."""
        if self.settings.sources is None:
            own = list(filter(language, self.files))
        else:
            own = self._matching(self.settings.sources, ("sources",))
        shared = (path for paths in self.shared_sources.values() for path in paths)
        return list(dict.fromkeys((*own, *shared)))

    @cached_property
    def templates(self) -> list[Path]:
        """Sources and headers that are rendered first."""
        headers = (path for path in self.files if not language(path))
        return list(filter(is_template, (*self.sources, *headers)))

    def _matching(self, patterns: Sequence[str], key: Key) -> list[Path]:
        from glob import glob

        assert self._document
        found: list[Path] = []
        for pattern in patterns:
            names = sorted(glob(pattern.replace("\\", "/"), root_dir=self.folder, recursive=True))
            paths = [Path(os.path.normpath(self.folder / name)) for name in names]
            if not any(map(language, paths)):
                known = (
                    str(path.relative_to(self.folder)) for path in filter(language, self.files)
                )
                problem = f"no C, C++ or CUDA source matches '{pattern}'"
                raise self._document.error(key, problem, suggest(pattern, known))
            found += filter(language, paths)
        if not found:
            raise self._document.error(key, f"'{key[-1]}' lists no source")
        return list(dict.fromkeys(found))

    @cached_property
    def apis(self) -> tuple[Api, ...]:
        """The APIs of the boards that can run it: all, if it names the headers of none or both."""
        if self.settings.api:
            return (self.settings.api,)
        if any(language(path) == "cuda" for path in self.sources):
            return ("cuda",)
        named: set[Api] = set()
        for path in (*self.sources, *(path for path in self.files if _suffix(path) in _HEADERS)):
            try:
                with path.open("rb") as file:
                    included = _API_HEADER.findall(file.read(_SEARCHED_BYTES))
            except OSError as error:
                raise BadInput(f"cannot read {path}: {error.strerror}") from None
            named.update("opencl" if is_opencl else "cuda" for is_opencl in included)
        return tuple(named) if len(named) == 1 else APIS
