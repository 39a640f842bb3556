"""A copy of a board's root, or an SDK's: where its libraries and headers are."""

import os
from functools import cached_property
from pathlib import Path, PurePosixPath

from crosskern.board import Board
from crosskern.build import machines
from crosskern.elf import NotElf, read_elf_file, version_number
from crosskern.errors import BadInput
from crosskern.places import shown

_MOST_LINKS = 40
_MOST_TEXT_LINK_BYTES = 1024
_HINT = "set toolchain.sysroot to the folder that holds the board's usr/ and lib/"


class Sysroot:
    def __init__(self, root: Path, board: Board) -> None:
        self.root = root.resolve()
        self.board = board
        self.triplet = machines.triplet(board)

    def resolve(self, name: str | Path) -> Path | None:
        """The file that the board would open. Links stay inside, even those that became text."""
        pending = list(reversed(PurePosixPath("/", name).parts[1:]))
        found, links = self.root, 0
        while pending:
            if (part := pending.pop()) == "..":
                found = found if found == self.root else found.parent
            elif part == "/":
                found = self.root
            elif target := _link_target(found / part):
                if (links := links + 1) > _MOST_LINKS:
                    return None
                inside = PurePosixPath(target)
                if inside.is_relative_to(self.root):  # made on the workstation, and right there
                    inside = "/" / inside.relative_to(self.root)
                pending += reversed(inside.parts)
            else:
                found /= part
        return found if found.exists() else None

    def _folders(self, names: list[str]) -> list[str]:
        """Those that exist, by their real names below the root, each once."""
        real = (self.resolve(name) for name in names)
        inside = (path.relative_to(self.root) for path in real if path and path.is_dir())
        return list(dict.fromkeys(map(str, inside)))

    @cached_property
    def library_folders(self) -> list[str]:
        words = ["lib64", "lib"] if self.board.bits == 64 else ["lib32", "lib"]
        leaves = [f"lib/{self.triplet}", *words]
        tops = ["usr/local/", "usr/", "", "vendor/"]
        names = [top + leaf for leaf in leaves for top in tops]
        # Where Debian's cross packages, and a Jetson's driver, put theirs.
        names += [f"usr/{self.triplet}/lib", f"usr/lib/{self.triplet}/tegra"]
        return self._folders(names)

    @cached_property
    def include_folders(self) -> list[str]:
        multiarch = f"usr/include/{self.triplet}"
        return self._folders(["usr/local/include", multiarch, "usr/include", "include"])

    @cached_property
    def cxx_include_folders(self) -> list[str]:
        """The headers of its newest libstdc++, if it has any."""
        for top in self.include_folders:
            found = (path.parent.name for path in (self.root / top).glob("c++/*/iostream"))
            if version := max(filter(version_number, found), key=version_number, default=""):
                own = f"{top}/c++/{version}"
                configs = sorted((self.root / own).glob("*-linux-*/bits/c++config.h"))
                machine = [f"{own}/{path.parent.parent.name}" for path in configs]
                multiarch = f"{top}/{self.triplet}/c++/{version}"
                return self._folders([own, multiarch, *machine, f"{own}/backward"])
        return []

    def folder_of(self, name: str, folders: list[str]) -> str | None:
        return next((folder for folder in folders if self.resolve(f"{folder}/{name}")), None)

    def library(self, name: str) -> Path | None:
        folder = self.folder_of(name, self.library_folders)
        return None if folder is None else self.resolve(f"{folder}/{name}")

    def check(self) -> None:
        """Refuse a folder that is no sysroot, or is another machine's."""
        where = f"the sysroot {shown(self.root)}"
        if not self.root.is_dir():
            problem = "is not a folder" if self.root.exists() else "does not exist"
            raise BadInput(f"{where} {problem}", f"{_HINT}, or pull one with `invoke sysroot`")
        if not any(any((self.root / name).iterdir()) for name in self._content_folders()):
            problem = "has no libraries or headers" if any(self.root.iterdir()) else "is empty"
            below = [path.parent.parent for path in self.root.glob("*/usr/lib")]
            raise BadInput(
                f"{where} {problem}",
                f"set toolchain.sysroot to {shown(below[0])}" if below else _HINT,
            )
        own = self.library("libc.so.6") or self.library("libc.so")
        others = (*self.root.glob("lib/*/libc.so.6"), *self.root.glob("usr/lib/*/libc.so.6"))
        for libc in [own] if own else others[:1]:
            try:
                elf = read_elf_file(libc)
            except NotElf:
                continue  # a linker script
            if not machines.suits(elf, self.board):
                raise BadInput(
                    f"{where} is for {elf.description}, "
                    f"and {self.board.name} is {machines.description(self.board)}",
                    "set toolchain.sysroot to this board's, or correct the profile's [cpu]",
                )

    def _content_folders(self) -> list[str]:
        return [*self.library_folders, *self.include_folders]

    def lacks_for_linking(self) -> list[str]:
        """GCC and Clang take libc's headers and start files from a sysroot. Zig has its own."""
        wanted = {"stdio.h": self.include_folders, "crt1.o": self.library_folders}
        return [name for name, folders in wanted.items() if self.folder_of(name, folders) is None]


def _link_target(path: Path) -> str | None:
    """Unpacking on Windows leaves a small file that holds a link's target."""
    try:
        if path.is_symlink():
            return os.readlink(path)
        if ".so" not in path.name or not path.is_file():
            return None
        if path.stat().st_size > _MOST_TEXT_LINK_BYTES:
            return None
        words = path.read_text().split()
    except (OSError, UnicodeDecodeError):
        return None
    is_name = len(words) == 1 and ".so" in words[0] and words[0].isprintable()
    return words[0] if is_name and "(" not in words[0] else None
