"""The facts of one ELF file."""

import re
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from crosskern.errors import BadInput

FloatAbi = Literal["hard", "soft"]


class NotElf(BadInput):
    """The file is not ELF, or is cut short or damaged where the loader looks."""


class Symbol(Struct, frozen=True):
    name: str
    defined: bool
    weak: bool = False
    version: str = ""


class Elf(Struct, frozen=True):
    bits: int
    little_endian: bool
    machine: str  # arm, aarch64, x86_64, i386, riscv, ...
    kind: Literal["executable", "library", "object", "other"]
    float_abi: FloatAbi | None = None  # only 32-bit ARM has two
    interpreter: str | None = None
    soname: str | None = None
    needed: tuple[str, ...] = ()
    rpath: str | None = None  # as stored: folders joined by colons
    runpath: str | None = None
    bind_now: bool = False
    no_default_libraries: bool = False  # -z nodefaultlib
    loaded_size: int = 0  # a file shorter than this was cut off
    versions_needed: dict[str, tuple[str, ...]] = {}  # by library; weak needs are left out
    versions_defined: tuple[str, ...] = ()
    symbols: tuple[Symbol, ...] | None = None  # global dynamic symbols, when asked for

    @property
    def description(self) -> str:
        """As in "32-bit arm, hard-float"."""
        order = "" if self.little_endian else " big-endian"
        floats = f", {self.float_abi}-float" if self.float_abi else ""
        return f"{self.bits}-bit{order} {self.machine}{floats}"

    @property
    def imports(self) -> list[Symbol]:
        return [symbol for symbol in self.symbols or () if not symbol.defined]

    @property
    def exports(self) -> list[Symbol]:
        return [symbol for symbol in self.symbols or () if symbol.defined]


def version_number(version: str) -> tuple[int, ...]:
    """(2, 17) for "GLIBC_2.17" or "2.17"; () for a name such as GLIBC_PRIVATE."""
    found = re.search(r"(?:^|_)([0-9]{1,9}(?:\.[0-9]{1,9})*)\Z", version)
    return tuple(map(int, found[1].split("."))) if found else ()


def newest_version(versions: Iterable[str], family: str = "GLIBC") -> tuple[int, ...]:
    """The highest number among a family's versions, such as GLIBC or GLIBCXX; () if none."""
    numbers = (version_number(name) for name in versions if name.rpartition("_")[0] == family)
    return max(numbers, default=())
