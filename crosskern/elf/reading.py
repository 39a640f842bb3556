"""Read program headers and the dynamic segment, and never the section table.

The loader ignores sections too, so stripped files, vendor blobs with broken sections and sparse
copies of a board's files all read alike. Tables are unpacked in bulk: a C library's symbols take
milliseconds, which a general ELF library cannot offer.
"""

import os
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple

from crosskern.elf.record import Elf, FloatAbi, NotElf, Symbol
from crosskern.errors import BadInput
from crosskern.places import shown

_MACHINES = {
    3: "i386",
    8: "mips",
    20: "ppc",
    21: "ppc64",
    22: "s390",
    40: "arm",
    62: "x86_64",
    183: "aarch64",
    243: "riscv",
    258: "loongarch",
}
_ARM_FLOAT_FLAGS: dict[int, FloatAbi] = {0x200: "soft", 0x400: "hard"}
_MOST_VERSIONS = 0x8000  # a version's index has 15 bits
_LONGEST_STRING = 1 << 20

ET_REL, ET_EXEC, ET_DYN = 1, 2, 3
PT_LOAD, PT_DYNAMIC, PT_INTERP = 1, 2, 3
DT_NEEDED, DT_HASH, DT_STRTAB, DT_SYMTAB, DT_STRSZ = 1, 4, 5, 6, 10
DT_SONAME, DT_RPATH, DT_DEBUG, DT_BIND_NOW, DT_RUNPATH, DT_FLAGS = 14, 15, 21, 24, 29, 30
DT_PLTRELSZ, DT_RELA, DT_RELASZ, DT_REL, DT_RELSZ, DT_PLTREL, DT_JMPREL = 2, 7, 8, 17, 18, 20, 23
DT_GNU_HASH, DT_VERSYM, DT_FLAGS_1 = 0x6FFFFEF5, 0x6FFFFFF0, 0x6FFFFFFB
DT_VERDEF, DT_VERNEED = 0x6FFFFFFC, 0x6FFFFFFE
DF_BIND_NOW, DF_1_NOW, DF_1_NODEFLIB, DF_1_PIE = 0x8, 0x1, 0x800, 0x8000000
VER_FLG_BASE, VER_FLG_WEAK, VERSYM_HIDDEN = 1, 2, 0x8000
STB_LOCAL, STB_WEAK = 0, 2


def read_elf(stream: IO[bytes], name: str = "the file", *, symbols: bool = False) -> Elf:
    """Raises NotElf, and nothing else, whatever the bytes are."""
    return _Reader(stream, name).read(symbols)


def read_elf_file(path: Path, *, symbols: bool = False) -> Elf:
    try:
        with path.open("rb") as stream:
            return read_elf(stream, shown(path), symbols=symbols)
    except OSError as error:
        raise BadInput(f"cannot read {shown(path)}: {error.strerror}") from None


class _Segment(NamedTuple):
    type: int
    offset: int
    address: int
    size: int


class _Version(NamedTuple):
    number: int
    name: str
    library: str  # empty for a definition
    flags: int


class _Reader:
    def __init__(self, stream: IO[bytes], name: str) -> None:
        self.stream = stream
        self.name = name
        self.size = stream.seek(0, os.SEEK_END)
        stream.seek(0)
        self.ident = stream.read(16)
        if not self.ident.startswith(b"\x7fELF"):
            raise NotElf(f"{name} is {'not an ELF file' if self.size else 'empty'}")
        if len(self.ident) < 16 or not {self.ident[4], self.ident[5]} <= {1, 2}:
            raise self.damaged("its header is not valid")
        self.wide = self.ident[4] == 2
        self.order = "<" if self.ident[5] == 1 else ">"
        self.word = "Q" if self.wide else "I"
        self.segments: list[_Segment] = []
        self.tags: dict[int, int] = {}
        self.strings = b""  # the whole string table, once symbols are wanted
        self.string_allowance = 16 * self.size  # names may overlap, but not without end

    def read(self, symbols: bool) -> Elf:
        header = self.one(16, f"HHI3{self.word}IHHH", "header")
        file_type, machine, _, _, segments_at, _, flags, _, segment_size, segment_count = header
        self.read_segments(segments_at, segment_size, segment_count)
        by_type = {segment.type: segment for segment in self.segments}
        loads = [segment for segment in self.segments if segment.type == PT_LOAD]
        entries = list(self.dynamic_entries(by_type[PT_DYNAMIC])) if PT_DYNAMIC in by_type else []
        self.tags = dict(entries)
        if symbols and DT_STRTAB in self.tags:
            self.strings = self.take(self.table(DT_STRTAB), self.tags.get(DT_STRSZ, 0), "strings")
        interpreter = None
        if segment := by_type.get(PT_INTERP):
            interpreter = _text(
                self.take(segment.offset, segment.size, "interpreter").rstrip(b"\0")
            )
        versions = [*self.version_definitions(), *self.version_needs()]
        needs: dict[str, list[str]] = {}
        for version in versions:
            if version.library and not version.flags & VER_FLG_WEAK:
                needs.setdefault(version.library, []).append(version.name)
        flags_1 = self.tags.get(DT_FLAGS_1, 0)
        return Elf(
            bits=64 if self.wide else 32,
            little_endian=self.order == "<",
            machine=_MACHINES.get(machine, f"machine {machine}"),
            kind=self.kind(file_type, interpreter),
            float_abi=_ARM_FLOAT_FLAGS.get(flags & 0x600) if machine == 40 else None,
            interpreter=interpreter,
            soname=self.tag_string(DT_SONAME),
            needed=tuple(self.string(value) for tag, value in entries if tag == DT_NEEDED),
            rpath=self.tag_string(DT_RPATH),
            runpath=self.tag_string(DT_RUNPATH),
            bind_now=DT_BIND_NOW in self.tags
            or bool(self.tags.get(DT_FLAGS, 0) & DF_BIND_NOW or flags_1 & DF_1_NOW),
            no_default_libraries=bool(flags_1 & DF_1_NODEFLIB),
            loaded_size=max((load.offset + load.size for load in loads), default=0),
            versions_needed={library: tuple(names) for library, names in needs.items()},
            versions_defined=tuple(version.name for version in versions if not version.library),
            symbols=tuple(self.symbols(versions)) if symbols else None,
        )

    def kind(
        self, file_type: int, interpreter: str | None
    ) -> Literal["executable", "library", "object", "other"]:
        if file_type == ET_DYN:
            marked = self.tags.get(DT_FLAGS_1, 0) & DF_1_PIE
            # Old linkers do not mark a PIE; libc has an interpreter too, but also a SONAME.
            unmarked = interpreter is not None and DT_SONAME not in self.tags
            return "executable" if marked or unmarked else "library"
        if file_type == ET_REL:
            return "object"
        return "executable" if file_type == ET_EXEC else "other"

    def read_segments(self, offset: int, size: int, count: int) -> None:
        layout = "II6Q" if self.wide else "8I"
        if count and size != struct.calcsize(self.order + layout):
            raise self.damaged("its program headers have the wrong size")
        for row in self.many(offset, layout, count, "program headers"):
            start, address, _, length = row[2:6] if self.wide else row[1:5]
            self.segments.append(_Segment(row[0], start, address, length))

    def dynamic_entries(self, segment: _Segment) -> Iterator[tuple[int, int]]:
        count = segment.size // (16 if self.wide else 8)
        for tag, value in self.many(segment.offset, 2 * self.word, count, "dynamic segment"):
            if tag == 0:
                return
            yield tag, value

    def version_definitions(self) -> Iterator[_Version]:
        if DT_VERDEF in self.tags:
            for at, row in self.chain(self.table(DT_VERDEF), "4H3I"):
                _, flags, number, _, _, names_at, _ = row
                if not flags & VER_FLG_BASE:
                    (name,) = self.one(at + names_at, "I", "versions")
                    yield _Version(number, self.string(name), "", flags)

    def version_needs(self) -> Iterator[_Version]:
        if DT_VERNEED not in self.tags:
            return
        count = 0
        for at, (_, _, library, first, _) in self.chain(self.table(DT_VERNEED), "2H3I"):
            for _, (_, flags, number, name, _) in self.chain(at + first, "I2H2I"):
                if (count := count + 1) > _MOST_VERSIONS:
                    raise self.damaged("its list of versions does not end")
                yield _Version(number, self.string(name), self.string(library), flags)

    def chain(self, at: int, layout: str) -> Iterator[tuple[int, tuple[Any, ...]]]:
        """Records whose last field is the distance to the next."""
        for _ in range(_MOST_VERSIONS):
            row = self.one(at, layout, "versions")
            yield at, row
            if not row[-1]:
                return
            at += row[-1]
        raise self.damaged("its list of versions does not end")

    def symbols(self, versions: list[_Version]) -> Iterator[Symbol]:
        if DT_SYMTAB not in self.tags:
            return
        count = self.symbol_count()
        rows = self.many(
            self.table(DT_SYMTAB), "IBxH16x" if self.wide else "I8xBxH", count, "symbols"
        )
        marks = (0,) * count
        if DT_VERSYM in self.tags:
            marks = self.words(self.table(DT_VERSYM), "H", count, "symbol versions")
        by_number = {version.number & ~VERSYM_HIDDEN: version for version in versions}
        unversioned = _Version(0, "", "", 0)
        for (name, info, section), mark in zip(rows, marks, strict=True):
            if name and info >> 4 != STB_LOCAL:
                version = by_number.get(mark & ~VERSYM_HIDDEN, unversioned)
                yield Symbol(
                    self.string(name),
                    # An executable's copy of a library's variable still has to be found there.
                    defined=section != 0 and not version.library,
                    weak=info >> 4 == STB_WEAK,
                    version=version.name,
                )

    def symbol_count(self) -> int:
        """No tag holds it: the hash table implies it."""
        if DT_HASH in self.tags:
            return self.words(self.table(DT_HASH), "I", 2, "hash table")[1]
        if DT_GNU_HASH not in self.tags:
            return self.relocated_symbol_count()
        at = self.table(DT_GNU_HASH)
        buckets, first_hashed, bloom_words, _ = self.words(at, "I", 4, "hash table")
        at += 16 + bloom_words * (8 if self.wide else 4)
        last = max(self.words(at, "I", buckets, "hash table"), default=0)
        if not last or last < first_hashed:  # it exports nothing, and the table says nothing
            return max(first_hashed, self.relocated_symbol_count())
        at += 4 * (buckets - first_hashed)
        while not self.words(at + 4 * last, "I", 1, "hash table")[0] & 1:
            last += 1
        return last + 1

    def relocated_symbol_count(self) -> int:
        count = 0
        for tag, size_tag, form in (
            (DT_REL, DT_RELSZ, DT_REL),
            (DT_RELA, DT_RELASZ, DT_RELA),
            (DT_JMPREL, DT_PLTRELSZ, self.tags.get(DT_PLTREL)),
        ):
            if tag in self.tags and self.tags.get(size_tag):
                length = self.tags[size_tag] // (8 if self.wide else 4)
                words = self.words(self.table(tag), self.word, length, "relocations")
                highest = max(words[1 :: 3 if form == DT_RELA else 2], default=0)
                count = max(count, (highest >> (32 if self.wide else 8)) + 1)
        return count

    def tag_string(self, tag: int) -> str | None:
        return self.string(self.tags[tag]) if tag in self.tags else None

    def string(self, index: int) -> str:
        if self.strings:
            found, start = self.strings, index
        else:
            found, start = self.string_bytes(self.table(DT_STRTAB) + index), 0
        end = found.find(b"\0", start)
        self.string_allowance -= end - start
        if end < 0 or self.string_allowance < 0:
            raise self.damaged("a name lies outside its string table")
        return _text(found[start:end])

    def string_bytes(self, at: int) -> bytes:
        for length in (128, 4096, _LONGEST_STRING):
            found = self.take(at, max(1, min(length, self.size - at)), "strings")
            if b"\0" in found:
                break
        return found

    def table(self, tag: int) -> int:
        """Where in the file the table that a dynamic tag points at starts."""
        address = self.tags.get(tag, -1)
        for segment in self.segments:
            if segment.type == PT_LOAD and 0 <= address - segment.address < segment.size:
                return segment.offset + address - segment.address
        raise self.damaged("its dynamic segment points outside the file")

    def take(self, at: int, length: int, what: str) -> bytes:
        if at + length <= self.size:
            self.stream.seek(at)
            if len(data := self.stream.read(length)) == length:
                return data
        raise self.damaged(f"it ends at byte {self.size:,}, before the end of its {what}")

    def one(self, at: int, layout: str, what: str) -> tuple[Any, ...]:
        return next(self.many(at, layout, 1, what))

    def many(self, at: int, layout: str, count: int, what: str) -> Iterator[tuple[Any, ...]]:
        row = struct.Struct(self.order + layout)
        return row.iter_unpack(self.take(at, row.size * count, what))

    def words(self, at: int, code: str, count: int, what: str) -> tuple[int, ...]:
        data = self.take(at, count * struct.calcsize(self.order + code), what)
        return struct.unpack(f"{self.order}{count}{code}", data)

    def damaged(self, why: str) -> NotElf:
        return NotElf(f"{self.name} is a damaged ELF file: {why}", "copy or build it again")


def _text(data: bytes) -> str:
    return data.decode(errors="backslashreplace")
