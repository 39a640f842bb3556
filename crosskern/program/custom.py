"""Custom programs: `host_src/NAME/` and its optional `program.toml`."""

from functools import cached_property
from pathlib import Path

from msgspec import Struct

from crosskern.board.profile import APIS, Api, Variable
from crosskern.config import Document
from crosskern.program.kinds import ProgramFolder

LANGUAGES = {".c": "c", ".cc": "c++", ".cpp": "c++", ".cxx": "c++", ".cu": "cuda"}


class Settings(Struct, frozen=True):
    description: str = ""
    api: Api | None = None
    cflags: tuple[str, ...] = ()
    ldflags: tuple[str, ...] = ()
    libraries: tuple[str, ...] = ()
    args: tuple[str, ...] = ()
    env: dict[Variable, str] = {}
    send: tuple[str, ...] = ()
    collect: tuple[str, ...] = ()


def language(source: Path) -> str | None:
    return LANGUAGES.get(Path(source.name.lower().removesuffix(".j2")).suffix)


class CustomProgram(ProgramFolder):
    @cached_property
    def settings(self) -> Settings:
        if not (path := self.file("program.toml")):
            return Settings()
        document = Document(path)
        return document.convert(document.table, Settings)

    @property
    def description(self) -> str:
        return self.settings.description

    @cached_property
    def sources(self) -> list[Path]:
        return sorted(path for path in self.folder.rglob("*") if language(path))

    @cached_property
    def apis(self) -> tuple[Api, ...]:
        """The APIs of the boards that can run it: all, if it uses none."""
        if self.settings.api:
            return (self.settings.api,)
        return ("cuda",) if any(language(path) == "cuda" for path in self.sources) else APIS
