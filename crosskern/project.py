"""A project: its boards and programs over the bundled ones, and what it remembers."""

import re
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

import msgspec

from crosskern.board import Board
from crosskern.board.loading import load_board
from crosskern.errors import BadInput, suggest
from crosskern.places import BUNDLED, shown, write_if_changed
from crosskern.program.custom import CustomProgram
from crosskern.program.kinds import KernelProgram

Program = KernelProgram | CustomProgram

FOLDERS = ("boards", "kernels", "host_src", "templates")
NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.+-]{0,62}\Z")
# Folders of host_src/ that hold crosskern's own C, not programs.
_NOT_PROGRAMS = ("runtime", "tools", "include", "common")


class Memory(msgspec.Struct):
    """The last single board, and the last address of each. Losing it loses nothing else."""

    board: str = ""
    addresses: dict[str, str] = {}


class Project:
    def __init__(self, root: Path) -> None:
        self.root = root.resolve()

    @classmethod
    def around(cls, folder: Path) -> "Project":
        """The project that `folder` is or lies in; otherwise a new one there."""
        inner: tuple[str, ...] = FOLDERS
        for candidate in (folder, *folder.parents):
            marks = ("tasks.py", *(name for name in inner if name in FOLDERS))
            if any((candidate / mark).exists() for mark in marks):
                return cls(candidate)
            inner = (candidate.name,)
        return cls(folder)

    def folders(self, kind: str) -> list[Path]:
        """The project's own folder of one of FOLDERS, then the bundled one."""
        both = dict.fromkeys((self.root / kind, (BUNDLED / kind).resolve()))
        return [folder for folder in both if folder.is_dir()]

    def build_folder(self, board: Board) -> Path:
        return self.root / "build" / board.name

    @property
    def private_folder(self) -> Path:
        """For what belongs to this copy of the project; version control ignores it."""
        write_if_changed(self.root / ".crosskern" / ".gitignore", "*\n")
        return self.root / ".crosskern"

    @cached_property
    def board_files(self) -> dict[str, Path]:
        """By lower-case name."""
        return {
            path.stem.lower(): path
            for folder in reversed(self.folders("boards"))
            for path in sorted(folder.iterdir())
            if path.suffix.lower() == ".toml" and not path.name.startswith(".")
        }

    def forget(self) -> None:
        """Look for profiles again."""
        vars(self).pop("board_files", None)

    def board(self, name: str) -> Board:
        path = self._board_file(name)
        _check_name(path.stem, path)
        return load_board(path, self.root, self._board_file)

    def board_names(self, wanted: str) -> list[str]:
        """The profiles that a name, a comma list or a glob stands for."""
        paths: list[Path] = []
        for part in filter(None, map(str.strip, wanted.split(","))):
            if not is_pattern(part):
                paths.append(self._board_file(part))
            elif names := [n for n in sorted(self.board_files) if fnmatchcase(n, part.lower())]:
                paths += (self.board_files[name] for name in names)
            else:
                raise BadInput(f"no board matches '{part}'", suggest(part, self.board_files))
        if not paths:
            raise BadInput(f"'{wanted}' names no board", suggest(wanted, self.board_files))
        return [path.stem for path in dict.fromkeys(paths)]

    def _board_file(self, name: str, asking: Path | None = None) -> Path:
        key = name.strip().lower().removesuffix(".toml")
        path = self.board_files.get(key)
        if path is None:
            raise BadInput(f"there is no board '{name}'", suggest(name, self.board_files))
        # A project's rk3288.toml may extend the bundled rk3288 that it replaces.
        bundled = (BUNDLED / "boards").resolve() / f"{key}.toml"
        return bundled if path == asking and bundled.is_file() else path

    def programs(self) -> dict[str, Program]:
        """All programs by lower-case name, freshly read."""
        found: dict[str, Program] = {}
        for kind, make in (("kernels", KernelProgram), ("host_src", CustomProgram)):
            for parent in self.folders(kind):
                bundled = parent.parent != self.root
                for folder in filter(_holds_program, sorted(parent.iterdir())):
                    earlier = found.get(folder.name.lower())
                    if earlier and not earlier.bundled and not bundled:
                        both = f"{shown(earlier.folder)} and {shown(folder)}"
                        raise BadInput(f"two programs have one name: {both}", "rename one")
                    if not earlier or (earlier.bundled and not bundled):
                        found[folder.name.lower()] = make(folder, bundled=bundled)
        return dict(sorted(found.items()))

    def program(self, name: str) -> Program:
        programs = self.programs()
        key = Path(name.strip()).name.lower()  # a completed path, kernels/blur/, names it too
        if key not in programs:
            raise BadInput(f"there is no program '{name}'", suggest(name, programs))
        return checked(programs[key])

    def memory(self) -> Memory:
        try:
            stored = (self.root / ".crosskern" / "memory.json").read_bytes()
            return msgspec.json.decode(stored, type=Memory)
        except (OSError, msgspec.DecodeError):
            return Memory()

    def remember(self, memory: Memory) -> None:
        write_if_changed(self.private_folder / "memory.json", msgspec.json.encode(memory))


def is_pattern(boards: str) -> bool:
    return any(sign in boards for sign in ",*?[")


def checked(program: Program) -> Program:
    _check_name(program.name, program.folder)
    return program


def _check_name(name: str, path: Path) -> None:
    if not NAME.match(name):
        raise BadInput(
            f"'{name}' cannot be a name",
            "rename it with letters, digits, _ and -",
            where=shown(path),
        )


def _holds_program(folder: Path) -> bool:
    if not folder.is_dir() or folder.name.startswith((".", "_")):
        return False
    if folder.parent.name == "host_src":
        custom = CustomProgram(folder)
        return folder.name not in _NOT_PROGRAMS and bool(
            custom.file("program.toml") or custom.sources
        )
    return any(map(KernelProgram(folder).file, ("program.toml", "kernel.cl", "kernel.cu")))
