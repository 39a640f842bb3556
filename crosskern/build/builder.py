"""Builds programs for one board. When nothing changed, it only compares stamps."""

import os
import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from msgspec.structs import replace

from crosskern.artifact import Artifact
from crosskern.board import Api, Board
from crosskern.build import engine, stamp
from crosskern.build.choice import Choice, choose, zig_program
from crosskern.errors import BadInput, CrosskernError
from crosskern.places import BUNDLED
from crosskern.program.kinds import KernelProgram
from crosskern.project import Program, Project

if TYPE_CHECKING:
    from crosskern.build.remaking import Plan
    from crosskern.build.toolchain import Toolchain

T = TypeVar("T")

# A manifest's file:line texts, which are spelt from the current folder and shape no output.
_PLACE = re.compile(r"where='[^']*'")


class Order(NamedTuple):
    program: Program
    api: Api
    tune: Mapping[str, int]


class Builder:
    """It looks at the toolchain and the templates once: make a new one to see a change."""

    def __init__(self, project: Project, board: Board) -> None:
        self.project = project
        self.choice = choose(project, board)
        self.board = self.choice.board
        self.folder = project.build_folder(board)
        self._once: dict[Hashable, Any] = {}

    def once(self, key: Hashable, make: Callable[[], T]) -> T:
        """A failure is kept too, or each of a hundred programs would wait for it again."""
        if key not in self._once:
            try:
                self._once[key] = make()
            except CrosskernError as error:
                self._once[key] = error
        kept: T = self._once[key]
        if isinstance(kept, CrosskernError):
            raise kept
        return kept

    def toolchain(self, *, gcc: bool = False) -> "Toolchain":
        from crosskern.build.compilers import find_toolchain

        return self.once(
            ("toolchain", gcc), lambda: find_toolchain(self.choice, self.overlay, gcc=gcc)
        )

    @property
    def overlay(self) -> Path:
        return self.folder / ".overlay"

    @property
    def cuda_include_folders(self) -> tuple[Path, ...]:
        """Empty where no toolkit suits the board."""
        from crosskern.build.cuda_toolkit import find_toolkit

        try:
            return find_toolkit(self.board).include_folders
        except CrosskernError:
            return ()

    def folder_for(self, program: Program, api: Api) -> Path:
        first = next(each for each in self.board.apis if each in program.apis)
        return self.folder / (program.name if api == first else f"{program.name}.{api}")

    def build(self, orders: Sequence[Order]) -> list[Artifact | CrosskernError]:
        """One program's failure does not stop the others."""
        units: list[engine.Unit[Artifact] | CrosskernError] = []
        for order in orders:
            try:
                units.append(self._unit(order))
            except CrosskernError as error:
                units.append(error)
            except UnicodeEncodeError as error:
                units.append(BadInput(f"a file's name is not UTF-8: {error.object!a}", "rename it"))
        made = iter(engine.make(self.folder, [u for u in units if isinstance(u, engine.Unit)]))
        if not (self.folder / "compile_commands.json").exists() and self.folder.is_dir():
            from crosskern.build.remaking import write_indexes

            write_indexes(self.folder)
        outcomes = (next(made) if isinstance(unit, engine.Unit) else unit for unit in units)
        return [
            each if isinstance(each, CrosskernError) else replace(each.result, rebuilt=each.fresh)
            for each in outcomes
        ]

    def render(self, order: Order) -> list[Path]:
        from crosskern.build.remaking import locked

        program, api, tune = order
        with locked(self.folder):
            if isinstance(program, KernelProgram):
                from crosskern.build.kernel_program import write_sources

                rendered, _ = write_sources(self, program, api, tune)
                return [rendered.header, *rendered.library, *rendered.main]
            from crosskern.build.custom_program import render_templates

            return list(render_templates(self, program, api).values())

    def tool(self, name: str) -> Path:
        """By zig where it can be: a tool must start even if the profile's toolchain is wrong."""
        from crosskern.board.profile import Toolchain as Settings
        from crosskern.build import shared_parts
        from crosskern.build.compilers import find_toolchain

        if zig_program():
            toolchain = find_toolchain(
                Choice(replace(self.board, toolchain=Settings())), self.overlay
            )
        else:
            toolchain = self.toolchain()
        return shared_parts.tool(toolchain, self.board, name)

    def _unit(self, order: Order) -> engine.Unit[Artifact]:
        program, api, tune = order
        folder = self.folder_for(program, api)
        described: tuple[object, ...]
        if isinstance(program, KernelProgram):
            sources = [path for path in (program.kernel_file(api),) if path]
            described = (_PLACE.sub("", repr(program.manifest)), dict(tune))
        else:
            sources = [*program.sources, *program.templates]
            described = (program.settings.for_building, program.shared_sources)
        if isinstance(program, KernelProgram) or program.templates:
            described += (self.board, self._templates)
        toolkit = self._cuda_toolkits if api == "cuda" else ""
        key = stamp.digest(self._common, folder, api, sources, described, toolkit)
        return engine.Unit(program.name, folder, key, Artifact, lambda: self._plan(order), sources)

    def _plan(self, order: Order) -> "Plan[Artifact]":
        program, api, tune = order
        if isinstance(program, KernelProgram):
            from crosskern.build import kernel_program

            return kernel_program.plan(self, program, api, tune)
        from crosskern.build import custom_program

        return custom_program.plan(self, program, api)

    @cached_property
    def _common(self) -> str:
        """The target, and crosskern itself: an upgrade or an edit changes its files."""
        package = Path(__file__).parent.parent
        folders = (package / "build", package / "program", BUNDLED / "host_src" / "runtime")
        files = sorted(entry.path for f in folders for entry in os.scandir(f) if entry.is_file())
        headers = os.environ.get("CROSSKERN_OPENCL_HEADERS")
        return stamp.digest(self.choice.key, list(map(stamp.status, files)), headers)

    @cached_property
    def _templates(self) -> str:
        files = [
            path for top in self.project.folders("templates") for path in sorted(top.rglob("*"))
        ]
        return stamp.digest(files, stamp.digest_of_files(files))

    @cached_property
    def _cuda_toolkits(self) -> list[object]:
        from crosskern.build.cuda_toolkit import find_toolkit

        found: list[object] = []
        for need_nvcc in (False, True):
            try:
                toolkit = find_toolkit(self.board, need_nvcc)
            except CrosskernError:
                continue
            programs = (toolkit.nvcc, toolkit.nvrtc and toolkit.nvrtc.compiler)
            found.append((toolkit, [stamp.status(path) for path in programs if path]))
        return found
