"""Find the libraries that a custom program names, and those of them that must travel with it."""

import io
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from crosskern.board import Board
from crosskern.build import machines
from crosskern.build.sysroots import Sysroot
from crosskern.build.toolchain import Toolchain
from crosskern.elf import Elf, NotElf, read_elf, read_elf_file
from crosskern.elf.attributes import float_abis
from crosskern.errors import BadInput, BuildFailed
from crosskern.places import shown

# GPU drivers are linked through a stub and never deployed; the CUDA runtime is linked in whole.
_PROVIDED = re.compile(r"(OpenCL|MaliOpenCL|mali(-.*)?|GLES_mali|cuda|cudart(_static)?)\Z", re.I)
_OF_THE_COMPILER = re.compile(r"(c|m|dl|rt|pthread|util|resolv|gcc_s|stdc\+\+|c\+\+|atomic)\Z")
_USES_LIBSTDCXX = re.compile(rb"_ZN?K?St7__cxx11|_ZNK?Ss|_ZSt\d+__throw_|_ZNSt8ios_base4Init")
_PATH_OPTIONS = ("-I", "-L", "-isystem", "-iquote", "-include")


class Library(Struct, frozen=True):
    path: Path
    soname: str | None  # the name that it is loaded by; none for a static one
    private: bool  # not the board's own
    uses_libstdcxx: bool
    needed: tuple[str, ...] = ()


class Finder:
    """Searches the program's own folders and then the board's, and notes where it looked."""

    def __init__(self, board: Board, toolchain: Toolchain, folders: Sequence[Path]) -> None:
        self.board = board
        self.private_folders = list(folders)
        self.board_folders = [*toolchain.library_folders]
        self.board_roots = [*self.board_folders, *filter(None, [toolchain.overlay])]
        self.looked_at: list[Path] = []
        self._files = Sysroot(Path("/"), board)

    def find(self, name: str) -> Library | None:
        """By the name that follows -l. None leaves it to the linker."""
        if _OF_THE_COMPILER.match(name):
            return None
        names = [name[1:]] if name.startswith(":") else [f"lib{name}.so", f"lib{name}.a"]
        folders = [*self.private_folders, *self.board_folders]
        places = [folder / each for folder in folders for each in names]
        # A vendor's libfoo.so.2 often comes without its libfoo.so.
        self.looked_at += self.private_folders
        places += (
            p for folder in self.private_folders for p in sorted(folder.glob(f"{names[0]}.*"))
        )
        return self._first(places)

    def at(self, path: Path) -> Library:
        self.private_folders.append(path.parent)
        if library := self._first([path]):
            return library
        raise BadInput(f"there is no library {shown(path)}", "correct its path in program.toml")

    def to_deploy(self, libraries: Iterable[Library]) -> dict[str, Library]:
        """Private shared libraries by the name that the loader asks for, with their own needs."""
        found: dict[str, Library] = {}
        pending = [(library.soname, library) for library in libraries]
        while pending:
            name, library = pending.pop()
            if not (name and library.private) or name in found:
                continue
            found[name] = library
            for needed in library.needed:
                if not is_provided(needed) and not _OF_THE_COMPILER.match(short_name(needed)):
                    need = self._first([folder / needed for folder in self.private_folders])
                    pending += [(needed, need)] if need else []
        return found

    def _first(self, places: Sequence[Path]) -> Library | None:
        unusable: list[BuildFailed] = []
        for place in places:
            self.looked_at.append(place)
            if (path := self._files.resolve(place)) and path.is_file():
                self.looked_at.append(path)
                try:
                    return self._read(path, place)
                except BuildFailed as error:
                    unusable.append(error)
        if unusable:
            raise unusable[0]
        return None

    def _read(self, path: Path, place: Path) -> Library:
        private = not any(map(place.is_relative_to, self.board_roots))
        with path.open("rb") as file:
            start = file.read(8)
        if start == b"!<arch>\n":
            content = path.read_bytes()
            if (first := content.find(b"\x7fELF")) > 0:
                self._check(read_elf(io.BytesIO(content[first:]), shown(path)), path, content)
            return Library(path, None, private, bool(_USES_LIBSTDCXX.search(content)))
        try:
            elf = read_elf_file(path)
        except NotElf as error:
            if re.search(rb"\b(GROUP|INPUT)\s*\(", path.read_bytes()[:4096]):
                return Library(path, None, private, uses_libstdcxx=False)
            hint = "unpack it again on Linux: Windows turns links into text or empty files"
            raise BuildFailed(error.message, hint) from None
        self._check(elf, path, path.read_bytes() if elf.kind == "object" else b"")
        soname = (elf.soname or path.name) if elf.kind == "library" else None
        if soname and "/" in soname:
            raise BuildFailed(
                f"{shown(path)} calls itself by a path, {soname}",
                f"mend it with: patchelf --set-soname {path.name} {shlex.quote(shown(path))}",
            )
        return Library(path, soname, private, "libstdc++.so.6" in elf.needed, elf.needed)

    def _check(self, elf: Elf, path: Path, objects: bytes) -> None:
        # Zig's and Clang's linker lets a soft-float object in, and its floats are then garbage.
        if elf.machine == "arm" and (other := float_abis(objects) - {self.board.cpu.float_abi}):
            elf = replace(elf, float_abi=other.pop())
        if not machines.suits(elf, self.board):
            raise BuildFailed(
                f"{shown(path)} is for {elf.description}, "
                f"and {self.board.name} is {machines.description(self.board)}",
                f"put its build for {machines.triplet(self.board)} in the program's "
                f"lib/{self.board.arch}/ folder",
            )


def short_name(name: str) -> str:
    """ "z" for any of z, -lz, libz.so and libz.so.1."""
    found = re.fullmatch(r"lib(.+?)\.(?:a|so(?:\.[0-9.]+)?)", name)
    return found[1] if found else name.removeprefix("-l")


def is_provided(name: str) -> bool:
    return bool(_PROVIDED.match(short_name(Path(name).name)))


def link_flags(library: Library) -> tuple[str, ...]:
    """Named by its path, a library without a SONAME would be looked for there on the board."""
    if library.soname:
        return (f"-L{library.path.parent}", f"-l:{library.path.name}")
    return (str(library.path),)


def anchored(flags: Sequence[str], folder: Path) -> list[str]:
    """Flags whose paths start at `folder`, each -I, -L and -l joined to its value."""
    result: list[str] = []
    words = iter(flags)
    for flag in words:
        option = next((each for each in (*_PATH_OPTIONS, "-l") if flag.startswith(each)), None)
        if option is None:
            result.append(flag)
            continue
        value = flag.removeprefix(option) or next(words, "")
        if option != "-l" and (option != "-include" or (folder / value).exists()):
            value = os.path.join(folder, os.path.expanduser(value))
        result += [option + value] if len(option) == 2 else [option, value]
    return result


def package_folders(toolchain: Toolchain) -> list[Path]:
    """Where the board's .pc files are."""
    share = (toolchain.overlay or Path("/")) / "usr" / "share"
    tops = [*toolchain.library_folders, *([share] if toolchain.library_folders else [])]
    return [top / "pkgconfig" for top in tops]


def package_flags(
    packages: Sequence[str], toolchain: Toolchain, what: str, where: str
) -> list[str]:
    """`what` is --cflags or --libs."""
    if not packages:
        return []
    if not (program := shutil.which("pkg-config")):
        install = machines.install_command("pkg-config")
        raise BadInput("pkg-config is not installed", f"install it with: {install}")
    search = {"PKG_CONFIG_LIBDIR": ":".join(map(str, package_folders(toolchain)))}
    done = subprocess.run([program, what, "--", *packages], env=search, capture_output=True)
    if done.returncode:
        raise BuildFailed(
            f"the board's libraries lack one of the packages {', '.join(packages)}",
            "add its development files to the sysroot, or name its files in `libraries`",
            where=where,
            detail=done.stderr.decode(errors="replace"),
        )
    root = toolchain.overlay or ""
    return [
        f"{flag[:2]}{root}{flag[2:]}" if flag.startswith(("-I/", "-L/")) else flag
        for flag in shlex.split(os.fsdecode(done.stdout))
    ]
