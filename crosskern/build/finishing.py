"""Make the small file that is deployed out of the linked one, which keeps its debug information.

Both come from one link, so their addresses agree. Zig has no objcopy for ELF, and its own runtime
brings 800 KB of debug information into every program.
"""

import struct
from pathlib import Path

from crosskern.elf import read_elf_file
from crosskern.places import replacing

SYMBOLS = ".debug"

_SHT_NOBITS, _SHF_ALLOC = 8, 2
_NAME, _TYPE, _FLAGS, _OFFSET, _SIZE, _ALIGN = 0, 1, 2, 4, 5, 8


def publish(linked: Path, product: Path) -> Path:
    with replacing(product) as draft:
        draft.write_bytes(without_debug_sections(linked))
        draft.chmod(linked.stat().st_mode)
    return product


def without_debug_sections(path: Path) -> bytes:
    elf, data = read_elf_file(path), path.read_bytes()
    word, table_field, count_field = ("Q", 0x28, 0x3C) if elf.bits == 64 else ("I", 0x20, 0x30)
    row = struct.Struct(f"<II4{word}II2{word}")
    (table,) = struct.unpack_from(f"<{word}", data, table_field)
    count, names_index = struct.unpack_from("<HH", data, count_field)
    if not count:
        return data
    sections = [list(each) for each in row.iter_unpack(data[table : table + count * row.size])]
    names = sections[names_index][_OFFSET]
    result = bytearray(data[: elf.loaded_size])
    for section in sections[1:]:
        if section[_FLAGS] & _SHF_ALLOC or section[_TYPE] == _SHT_NOBITS:
            continue
        if data.startswith((b".debug_", b".zdebug_"), names + section[_NAME]):
            section[:] = [0] * len(section)  # an unused entry, so the others keep their numbers
            continue
        result += bytes(-len(result) % max(section[_ALIGN], 1))
        start, section[_OFFSET] = section[_OFFSET], len(result)
        result += data[start : start + section[_SIZE]]
    result += bytes(-len(result) % 8)
    struct.pack_into(f"<{word}", result, table_field, len(result))
    return bytes(result) + b"".join(row.pack(*section) for section in sections)
