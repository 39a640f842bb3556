"""What an ELF file is and needs, seen as the dynamic loader sees it."""

from crosskern.elf.reading import read_elf, read_elf_file
from crosskern.elf.record import Elf, NotElf, Symbol, newest_version, version_number

__all__ = [
    "Elf",
    "NotElf",
    "Symbol",
    "newest_version",
    "read_elf",
    "read_elf_file",
    "version_number",
]
