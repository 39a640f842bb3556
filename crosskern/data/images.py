"""Pictures as arrays: upright, with the channels that the buffer has and the values as stored."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from crosskern.data.arrays import Array, Source
from crosskern.errors import BadInput
from crosskern.places import shown
from crosskern.program.expression import evaluate, names
from crosskern.program.manifest import Buffer
from crosskern.progress import log

STRIP = 1 << 18  # pixels converted at a time
LUMA = (19595, 38470, 7471)  # ITU-R 601 in 16 bits; the sum is 65536, so grey stays as it is
_ONE_PICTURE = ("MPO", "PSD")  # their further frames are previews and layers
_OTHER_BYTE = {"16B": "16L", "16L": "16B", "16N": "16B"}


def open_image(path: Path, buffer: Buffer, values: Mapping[str, int | float]) -> Source | None:
    """None if neither the content nor the name is an image's."""
    with _decoding():
        try:
            image = Image.open(path)
        except UnidentifiedImageError:
            if path.suffix.lower() not in Image.registered_extensions():
                return None
            raise BadInput("the file is damaged, or is not an image that Pillow opens") from None
        with image:
            if getattr(image, "is_animated", False) and image.format not in _ONE_PICTURE:
                raise BadInput(
                    "the image has several frames or pages",
                    "save each as a file, and give a glob such as 'frames/*.png'",
                )
            # PNG's own getexif decodes the picture. A TIFF's size is upright already.
            turned = Image.Image.getexif(image).get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
            size = image.size if turned and image.format != "TIFF" else image.size[::-1]
            own = _channels(image)
    if len(buffer.shape) not in (2, 3):
        raise BadInput(f"an image does not fit '{buffer.name}', which is {buffer.type}")
    axes = [
        evaluate(axis, values) if all(name in values for name in names(axis)) else None
        for axis in buffer.shape
    ]
    if len(axes) == 2:
        return Source(size, lambda: _read(path, 1)[..., 0])
    if axes[0] in (1, 3, 4) and axes[2] not in (1, 2, 3, 4):
        planes = axes[0]
        return Source((planes, *size), lambda: np.moveaxis(_read(path, planes), 2, 0))
    channels = axes[2] if axes[2] in (1, 2, 3, 4) else own
    return Source((*size, channels), lambda: _read(path, channels))


@contextmanager
def _decoding() -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except Image.DecompressionBombError:
        raise BadInput(
            f"the image has more than the limit of {2 * (Image.MAX_IMAGE_PIXELS or 0):,} pixels",
            "give larger data as .npy or raw",
        ) from None
    except (BadInput, MemoryError):
        raise
    except Exception as error:  # each of Pillow's decoders has its own
        raise BadInput(f"the image is damaged or cut short ({error})") from None


def _channels(image: Image.Image) -> int:
    return (1 if Image.getmodebase(image.mode) == "L" else 3) + image.has_transparency_data


def _read(path: Path, channels: int) -> Array:
    """[height, width, channels]: grey, grey and alpha, RGB or RGBA."""
    coloured = transparent = False
    result: Array | None = None
    for top, height, strip in _strips(path):
        opaque = 1 if strip.dtype.kind == "f" else 255 if strip.itemsize == 1 else 65535
        colour = strip[..., : 3 if strip.shape[2] > 2 else 1]
        alpha = strip[..., -1] if strip.shape[2] in (2, 4) else opaque
        if result is None:
            result = np.empty((height, strip.shape[1], channels), strip.dtype)
        rows = result[top : top + len(strip)]
        if channels > 2 or colour.shape[2] == 1:
            rows[..., : 3 if channels > 2 else 1] = colour
        else:
            rows[..., 0] = _luma(strip)
            coloured = coloured or any((rows[..., 0] != colour[..., i]).any() for i in range(3))
        if channels in (2, 4):
            rows[..., -1] = alpha
        else:
            transparent = transparent or bool(np.any(alpha != opaque))
    if coloured:
        log.info(f"{shown(path)} is a colour image: converted to grey")
    if transparent:
        log.info(f"{shown(path)} has transparent pixels: their stored colours are used, not alpha")
    assert result is not None
    return result


def _luma(pixels: Array) -> Array:
    if pixels.itemsize == 1:
        return np.asarray(Image.fromarray(pixels).convert("L"))
    weighted = sum(pixels[..., i] * np.uint32(weight) for i, weight in enumerate(LUMA))
    return np.asarray((weighted + 0x8000) >> 16)


def _strips(path: Path) -> Iterator[tuple[int, int, Array]]:
    """(first row, height of the whole, [rows, width, channels]), to convert with little memory."""
    # Given a name, Pillow maps an uncompressed TIFF, and then gets a turned one wrong.
    with path.open("rb") as file, _decoding(), Image.open(file) as image:
        low_bytes = _low_bytes(path, image)
        most = _netpbm_maximum(image)
        image.load()
        ImageOps.exif_transpose(image, in_place=True)
        deep = image.mode[0] in "IF"
        mode = image.mode if deep else ("L", "LA", "RGB", "RGBA")[_channels(image) - 1]
        step = max(1, STRIP // image.width)
        for top in range(0, image.height, step):
            box = (0, top, image.width, min(top + step, image.height))
            part = image.crop(box)
            strip = np.atleast_3d(np.asarray(part if part.mode == mode else part.convert(mode)))
            if low_bytes:
                strip = strip.astype("u2") << 8 | np.asarray(low_bytes.crop(box).convert(mode))
            if most:
                strip = np.rint(strip * (most / 65535)).astype("u2")
            yield top, image.height, strip


def _layout(tile: Any) -> str:
    return str(tile.args[0] if isinstance(tile.args, tuple) and tile.args else tile.args)


def _low_bytes(path: Path, image: Any) -> Image.Image | None:
    """Pillow keeps only the high byte of 16-bit colour. Read as the other byte order, the low."""
    layout = _layout(image.tile[0]) if image.tile else ""
    bands, _, depth = layout.partition(";")
    if image.mode[0] in "IF" or depth not in _OTHER_BYTE:
        return None
    if bands not in ("RGB", "RGBA", "RGBX"):
        raise _too_deep()
    other = f"{bands};{_OTHER_BYTE[depth]}"
    with Image.open(path) as again:
        again.tile = [
            tile._replace(args=(other, *tile.args[1:]) if isinstance(tile.args, tuple) else other)
            for tile in again.tile
        ]
        return ImageOps.exif_transpose(again)


def _netpbm_maximum(image: Any) -> int:
    """Pillow stretches a 10 or 12-bit PGM to 16 bits. This is the range to go back to, or 0."""
    if image.format != "PPM" or not image.tile[0].codec_name.startswith("ppm") or image.mode == "1":
        return 0
    most = int(image.tile[0].args[-1])
    if most > 255 and image.mode != "I":
        raise _too_deep()
    return most if most > 255 else 0


def _too_deep() -> BadInput:
    return BadInput(
        "the image has more than 8 bits a channel in a form that Pillow would cut to 8",
        "save it as a 16-bit grey or RGB PNG, or as .npy",
    )
