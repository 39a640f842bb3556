"""A result's outputs as files: NAME.npy for each, and NAME.png for those that are pictures."""

import struct
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO

import numpy as np

from crosskern.data.arrays import Array, chunks
from crosskern.errors import BadInput
from crosskern.places import replacing, shown
from crosskern.program.job import Result
from crosskern.program.manifest import Buffer, Manifest

_PNG_COLOUR = {1: 0, 3: 2, 4: 6}  # by the number of channels
_STRIP = 1 << 20  # values encoded at a time


def is_picture(buffer: Buffer) -> bool:
    """Rows and columns of 8 or 16-bit or float pixels. A list of points is not one."""
    if buffer.length or buffer.unordered or len(buffer.shape) not in (2, 3):
        return False
    columns = buffer.shape[1]
    narrow = isinstance(columns, int) and columns <= 4
    return not narrow and (buffer.element.name in ("u8", "u16") or buffer.element.is_float)


def save_outputs(manifest: Manifest, result: Result, folder: Path) -> list[Path]:
    return save_arrays(manifest, result.outputs, folder)


def save_arrays(manifest: Manifest, arrays: Mapping[str, Array], folder: Path) -> list[Path]:
    saved = []
    try:
        for name, array in arrays.items():
            saved.append(folder / f"{name}.npy")
            with replacing(saved[-1]) as draft:
                np.save(draft, array, allow_pickle=False)
            if is_picture(manifest.buffers[name]) and has_pixels(array):
                saved.append(folder / f"{name}.png")
                with replacing(saved[-1]) as draft, draft.open("wb") as file:
                    write_png(file, array)
    except OSError as error:
        raise BadInput(f"cannot write {shown(saved[-1])}: {error.strerror or error}") from None
    return saved


def has_pixels(array: Array) -> bool:
    return array.size > 0 and array.ndim > 1 and array.shape[2:] in ((), (1,), (3,), (4,))


def finite_range(array: Array) -> tuple[float, float]:
    low, high = np.inf, -np.inf
    for _, piece in chunks(array):
        if not (np.isfinite(piece.min()) and np.isfinite(piece.max())):
            piece = piece[np.isfinite(piece)]
        if piece.size:
            low, high = min(low, float(piece.min())), max(high, float(piece.max()))
    return (low, high) if low <= high else (0, 0)


def display_range(*arrays: Array) -> tuple[float, float]:
    """The values to draw black and white: 0 and 1 if all lie between, else the extremes."""
    lows, highs = zip(*map(finite_range, arrays), strict=True)
    low, high = min(lows), max(highs)
    return (0, 1) if low >= 0 and high <= 1 else (low, high)


def to_bytes(array: Array, low: float, high: float) -> Array:
    with np.errstate(all="ignore"):
        wide = array.astype(np.promote_types(array.dtype, "f4"))
        scaled = (wide / 2 - low / 2) * (255 / (high / 2 - low / 2 or 1)) + 0.5
        return np.asarray(np.fmin(np.fmax(scaled, 0), 255), "u1")


def write_png(file: BinaryIO, array: Array, *, compress: bool = False) -> None:
    """Integers are stored exactly, and floats scaled to 8 bits.

    Compressing a frame takes longer than most kernels, so outputs go without. Pillow would still
    try five filters on every row, and has no 16-bit colour.
    """

    def chunk(kind: bytes, data: bytes) -> None:
        check = zlib.crc32(data, zlib.crc32(kind))
        file.writelines((struct.pack(">I4s", len(data), kind), data, struct.pack(">I", check)))

    height, width, channels = np.atleast_3d(array).shape
    scale = display_range(array) if array.dtype.kind == "f" else None
    size = 1 if scale else array.itemsize
    file.write(b"\x89PNG\r\n\x1a\n")
    chunk(b"IHDR", struct.pack(">IIBB3x", width, height, 8 * size, _PNG_COLOUR[channels]))
    deflate = zlib.compressobj(int(compress), strategy=zlib.Z_RLE)
    pixel, step = channels * size, max(1, _STRIP // (width * channels))
    for top in range(0, height, step):
        strip = to_bytes(array[top : top + step], *scale) if scale else array[top : top + step]
        rows = np.ascontiguousarray(strip, f">u{size}").reshape(len(strip), -1).view("u1")
        filtered = np.empty((len(rows), 1 + rows.shape[1]), "u1")
        filtered[:, 0] = 1  # each byte is the difference from the pixel to its left
        filtered[:, 1 : 1 + pixel] = rows[:, :pixel]
        np.subtract(rows[:, pixel:], rows[:, :-pixel], out=filtered[:, 1 + pixel :])
        chunk(b"IDAT", deflate.compress(filtered.data))
    chunk(b"IDAT", deflate.flush())
    chunk(b"IEND", b"")
