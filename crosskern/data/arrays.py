"""Arrays in a buffer's exact type. No value is clipped, wrapped or cut on the way."""

from collections.abc import Callable, Iterator
from math import prod
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from crosskern.errors import BadInput
from crosskern.program.manifest import Buffer
from crosskern.progress import log

Array = NDArray[Any]
Shape = tuple[int, ...]

CHUNK = 1 << 16  # values: temporaries of this size stay in the cache


class Source(Struct, frozen=True):
    """Data whose shape is known before it is read."""

    shape: Shape
    read: Callable[[], Array]


def chunks(array: Array, size: int = CHUNK) -> Iterator[tuple[int, Array]]:
    """Flat pieces in C order with their offsets, whatever the layout, and never a whole copy."""
    if array.flags.c_contiguous or array.ndim == 1:
        flat = array.reshape(-1)
        for start in range(0, flat.size, size):
            yield start, flat[start : start + size]
    elif (row := prod(array.shape[1:])) > size:
        for index, part in enumerate(array):
            yield from ((index * row + start, piece) for start, piece in chunks(part, size))
    else:
        for index in range(0, len(array), size // row):
            yield index * row, array[index : index + size // row].reshape(-1)


def position(offset: int, shape: Shape) -> Shape:
    return tuple(map(int, np.unravel_index(offset, shape)))


def as_numbers(given: Any, what: str) -> Array:
    """`given` as a numpy array of real numbers, fetched from the GPU if it is cupy's."""
    if hasattr(given, "__cuda_array_interface__") and hasattr(given, "get"):
        given = given.get()
    if np.any(getattr(given, "_mask", False)):
        raise BadInput(f"{what} has masked values", "choose their value with .filled()")
    try:
        array = np.asarray(given)
    except (ValueError, TypeError) as error:
        raise BadInput(f"{what} is not a rectangular array of numbers: {error}") from None
    if array.dtype.kind not in "biuf":
        raise BadInput(f"{what} holds {array.dtype.name} values, not real numbers of up to 64 bits")
    return array


def exact(given: object, buffer: Buffer) -> Array:
    """A C-ordered array of the buffer's type: `given` itself, if it is one already."""
    array = as_numbers(given, f"'{buffer.name}'")
    dtype = np.dtype(buffer.element.dtype)
    if array.dtype.kind == "b" or array.dtype.newbyteorder("<") == dtype:
        return np.ascontiguousarray(array, dtype)
    if isinstance(given, list | tuple) and array.dtype.kind == "f" and dtype.kind != "f":
        # numpy has made doubles of the list's integers, which may have rounded them.
        values = np.array(given, object).flat
        numbers = [buffer.element.scalar(value, f"a value of '{buffer.name}'") for value in values]
        return np.array(numbers, dtype).reshape(array.shape)
    result = np.empty(array.shape, dtype)
    rounded = False
    for start, piece in chunks(array):
        stored = result.reshape(-1)[start : start + piece.size]
        with np.errstate(all="ignore"):
            stored[:] = piece
            lost = _lost(piece, stored)
        if lost.any():
            at = int(lost.argmax())
            raise _misfit(buffer, piece[at], position(start + at, array.shape))
        if dtype.kind == "f" and piece.dtype.kind != "f" and not rounded:
            rounded = bool((stored != piece).any())
    if rounded:
        log.info(f"'{buffer.name}' has integers that {buffer.element.name} holds only rounded")
    return result


def _lost(given: Array, stored: Array) -> Array:
    if stored.dtype.kind == "f":
        return np.asarray(np.isinf(stored) & np.isfinite(given))
    limits = np.iinfo(stored.dtype)
    if given.dtype.kind != "f":
        return np.asarray((given < limits.min) | (given > limits.max))
    wide = given.astype(np.promote_types(given.dtype, "f8"), copy=False)
    return np.asarray((wide != np.trunc(wide)) | (wide < limits.min) | (wide >= limits.max + 1.0))


def _misfit(buffer: Buffer, value: Any, at: Shape) -> BadInput:
    whole = float(value).is_integer() or buffer.element.is_float
    problem = "does not fit in" if whole else "is not a whole number, as needed for"
    return BadInput(
        f"'{buffer.name}' has {value} at {list(at)}, which {problem} {buffer.element.name}",
        "crosskern never clips, wraps or cuts a value: convert the data, or change the type",
    )
