"""The scalar types of buffers and params."""

import struct
from contextlib import suppress

from msgspec import Struct

from crosskern.errors import BadInput, suggest


class Element(Struct, frozen=True):
    name: str
    code: str  # as the struct module and numpy spell it
    c_type: str
    opencl_type: str

    @property
    def size(self) -> int:
        return struct.calcsize("<" + self.code)

    @property
    def is_float(self) -> bool:
        return self.name.startswith("f")

    @property
    def dtype(self) -> str:
        return f"<{self.name[0]}{self.size}"

    def scalar(self, value: object, name: str) -> int | float:
        """`value`, a number or its text, if this type holds it. Nothing is wrapped or cut."""
        number = _number(value)
        if number is None:
            raise BadInput(f"{name} must be a number, not {value!r}")
        if not self.is_float and not (isinstance(number, int) or number.is_integer()):
            raise BadInput(f"{name} must be a whole number ({self.name}), not {value}")
        try:
            number = float(number) if self.is_float else int(number)
            (stored,) = struct.unpack("<" + self.code, struct.pack("<" + self.code, number))
        except (struct.error, OverflowError):
            stored = None
        overflowed = "inf" in str(stored) and "inf" not in str(value).lower()
        if stored is None or overflowed or (number and not stored):
            raise BadInput(f"{name} = {value} does not fit in {self.name}")
        return number


def _number(value: object) -> int | float | None:
    if isinstance(value, str):
        for read in (int, lambda text: int(text, 0), float):
            with suppress(ValueError):
                return read(value)
        return {"true": 1, "false": 0}.get(value.strip().lower())
    if hasattr(value, "tolist"):  # numpy's scalars
        value = value.tolist()
    return int(value) if isinstance(value, int) else value if isinstance(value, float) else None


ELEMENTS = {
    element.name: element
    for element in (
        Element("u8", "B", "uint8_t", "uchar"),
        Element("i8", "b", "int8_t", "char"),
        Element("u16", "H", "uint16_t", "ushort"),
        Element("i16", "h", "int16_t", "short"),
        Element("u32", "I", "uint32_t", "uint"),
        Element("i32", "i", "int32_t", "int"),
        Element("u64", "Q", "uint64_t", "ulong"),
        Element("i64", "q", "int64_t", "long"),
        Element("f16", "e", "uint16_t", "half"),  # C has no half: the bits travel
        Element("f32", "f", "float", "float"),
        Element("f64", "d", "double", "double"),
    )
}
INT = ELEMENTS["i32"]


def element_named(name: str) -> Element:
    word = name.strip().lower()
    if word in ELEMENTS:
        return ELEMENTS[word]
    for element in ELEMENTS.values():
        long_name = {"u": "uint", "i": "int", "f": "float"}[element.name[0]] + element.name[1:]
        if word in (element.opencl_type, element.c_type, long_name):
            raise BadInput(f"unknown type '{name}'", f"did you mean '{element.name}'?")
    raise BadInput(f"unknown type '{name}'", suggest(word, ELEMENTS))
