"""The float ABI of 32-bit ARM objects, which state it only in their build attributes."""

import re
from collections.abc import Iterator

from crosskern.elf.record import FloatAbi

_FILE_ATTRIBUTES = re.compile(rb"A..\0\0aeabi\0\x01(.)\0\0\0", re.DOTALL)
_NUMBER = re.compile(rb"[\x80-\xff]*[\x00-\x7f]")
_TEXT = re.compile(rb"[^\0]*\0")
_TAG_CPU_RAW_NAME, _TAG_CPU_NAME, _TAG_FP_NUMBER_MODEL, _TAG_VFP_ARGS = 4, 5, 23, 28
_TAG_COMPATIBILITY = 32
_ABIS: dict[int, FloatAbi] = {0: "soft", 1: "hard"}


def float_abis(objects: bytes) -> set[FloatAbi]:
    """Those of an object or of an archive's members. Code that knows no floats has none."""
    found = _FILE_ATTRIBUTES.finditer(objects)
    lists = {objects[each.end() : each.end() + each[1][0] - 5] for each in found}
    tables = (dict(_numbers(each)) for each in lists)
    passing = (table.get(_TAG_VFP_ARGS, 0) for table in tables if table.get(_TAG_FP_NUMBER_MODEL))
    return {_ABIS[value] for value in passing if value in _ABIS}


def _numbers(attributes: bytes) -> Iterator[tuple[int, int]]:
    """Tags come in rising order, so those up to the float ABI's are enough."""
    at = 0
    while at < len(attributes) and (tag := attributes[at]) != _TAG_COMPATIBILITY:
        is_text = tag in (_TAG_CPU_RAW_NAME, _TAG_CPU_NAME) or (
            tag > _TAG_COMPATIBILITY and tag % 2
        )
        if not (value := (_TEXT if is_text else _NUMBER).match(attributes, at + 1)):
            return
        yield tag, value[0][0]
        at = value.end()
