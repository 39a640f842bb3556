"""Headerless data: little-endian values in C order, as cameras and `tofile` write them."""

from bisect import bisect_left
from math import prod
from pathlib import Path

import numpy as np

from crosskern.data.arrays import Source
from crosskern.data.files import KINDS, RAW
from crosskern.errors import BadInput
from crosskern.program.binding import shape_of
from crosskern.program.expression import names
from crosskern.program.job import Values
from crosskern.program.limits import INT_MAX
from crosskern.program.manifest import Buffer


def open_dimensions(buffer: Buffer, values: Values) -> list[str]:
    return [name for name in names(*buffer.shape) if name not in values]


def open_raw(path: Path, buffer: Buffer, values: Values) -> Source:
    """If one dimension is missing from `values`, the file's length gives it, and it is added."""
    length = path.stat().st_size
    missing = open_dimensions(buffer, values)
    settings = " ".join(f"--set {name}=N" for name in missing)
    if missing and path.suffix.lower() not in RAW:
        # Any file at all would pass for u8[n].
        raise BadInput(
            "the file is of no kind that crosskern knows",
            f"{KINDS}; to read this one as raw data, add {settings}",
        )
    if len(missing) > 1:
        raise BadInput(
            f"raw data does not tell the {' and '.join(missing)} of {buffer.type}",
            f"add {settings}",
        )
    if missing:
        values[missing[0]] = _deduce(buffer, values, missing[0], length)
    shape = shape_of(buffer, values)
    if (wanted := _bytes(buffer, values)) != length:
        given = ", ".join(f"{name} = {values[name]}" for name in names(*buffer.shape))
        hint = "check the dimensions, the row pitch and the pixel format"
        if wanted > 0 and length % wanted == 0:
            hint += f"; if it holds {length // wanted} frames: split -d -b {wanted}, and use a glob"
        raise BadInput(
            f"the raw file has {length:,} bytes, and '{buffer.name}', {buffer.type}, "
            f"needs {wanted:,}{given and ' with ' + given}",
            hint,
        )
    return Source(shape, lambda: np.fromfile(path, buffer.element.dtype).reshape(shape))


def _bytes(buffer: Buffer, values: Values) -> int:
    return prod(shape_of(buffer, values)) * buffer.element.size


def _deduce(buffer: Buffer, values: Values, name: str, length: int) -> int:
    def needed(size: int) -> int:
        return _bytes(buffer, {**values, name: size})

    end = 2
    while end <= INT_MAX and needed(end) < length:
        end *= 2
    size = bisect_left(range(end), length, lo=1, key=needed)
    if needed(size) == length == needed(size + 1):
        raise BadInput(f"more than one {name} fits the raw file's length", f"add --set {name}=N")
    if size > 1 and needed(size - 1) < length < needed(size):
        raise BadInput(
            f"the raw file has {length:,} bytes, which fits no {name} of {buffer.type}: "
            f"{size - 1} needs {needed(size - 1):,}, and {size} needs {needed(size):,}",
            "check the other dimensions and the type, and that the file is whole",
        )
    return size
