"""The two kinds of program, as folders in a project."""

from functools import cached_property
from pathlib import Path

from crosskern.board import APIS, Api
from crosskern.errors import BadInput
from crosskern.places import shown
from crosskern.program.manifest import Manifest
from crosskern.program.reading import read_manifest

KERNEL_FILES: dict[Api, str] = {"opencl": "kernel.cl", "cuda": "kernel.cu"}


class ProgramFolder:
    def __init__(self, folder: Path, *, bundled: bool = False) -> None:
        self.name = folder.name
        self.folder = folder
        self.bundled = bundled

    def file(self, name: str) -> Path | None:
        """The file of that name in any letter case."""
        if (self.folder / name).is_file():
            return self.folder / name
        return next((path for path in self.folder.iterdir() if path.name.lower() == name), None)

    @property
    def reference(self) -> Path | None:
        return self.file("reference.py")

    @property
    def include_folders(self) -> tuple[Path, ...]:
        """Where `#include "..."` looks: the program, its siblings' folder, then the project."""
        root = self.folder.parent.parent
        return (self.folder, self.folder.parent, root / "include", root)


class KernelProgram(ProgramFolder):
    """`kernels/NAME/`. The manifest is read once: make a new object to see an edit."""

    @cached_property
    def manifest(self) -> Manifest:
        if not (path := self.file("program.toml")):
            raise BadInput(f"{shown(self.folder)} has no program.toml")
        return read_manifest(path)

    @property
    def description(self) -> str:
        return self.manifest.description

    def kernel_file(self, api: Api) -> Path | None:
        """For CUDA this is kernel.cl when there is no kernel.cu."""
        return self.file(KERNEL_FILES[api]) or self.file(KERNEL_FILES["opencl"])

    @cached_property
    def apis(self) -> tuple[Api, ...]:
        if not self.kernel_file("cuda"):
            raise BadInput(f"{shown(self.folder)} has neither kernel.cl nor kernel.cu")
        return tuple(api for api in APIS if self.kernel_file(api) and self.manifest.steps_for(api))
