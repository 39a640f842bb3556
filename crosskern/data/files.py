"""Tell what kind of data a file holds, and open it without reading it all."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from crosskern.data.arrays import Source
from crosskern.errors import BadInput
from crosskern.program.manifest import Buffer

TABLES = (".csv", ".tsv", ".txt")
RAW = (
    ".raw", ".bin", ".yuv", ".nv12", ".nv21", ".nv16", ".i420", ".yuyv", ".uyvy", ".y", ".gray",
    ".grey", ".rgb", ".bgr", ".rgba", ".bgra", ".u8", ".i8", ".u16", ".i16", ".u32", ".i32",
    ".u64", ".i64", ".f16", ".f32", ".f64",
)  # fmt: skip
KINDS = "inputs are .npy, images, .csv, .tsv or .txt tables, and headerless .raw or .bin data"
_REFUSED = {
    ".npz": "an archive of arrays",
    ".pkl": "a pickle, and pickles are never loaded",
    ".pickle": "a pickle, and pickles are never loaded",
    ".xlsx": "a workbook",
    ".xls": "a workbook",
    ".ods": "a workbook",
}


def open_file(path: Path, buffer: Buffer, values: Mapping[str, int | float]) -> Source | None:
    """None stands for a file with no header, whose shape must come from elsewhere."""
    suffix = path.suffix.lower()
    with path.open("rb") as file:
        start = file.read(len(np.lib.format.MAGIC_PREFIX))
    if not start:
        raise BadInput("the file is empty")
    if start == np.lib.format.MAGIC_PREFIX:
        return _open_npy(path)
    if suffix == ".npy":
        raise BadInput(
            "the file is not in the .npy format", "write it with numpy.save; pickles are not loaded"
        )
    if suffix in _REFUSED:
        raise BadInput(f"the file is {_REFUSED[suffix]}", KINDS)
    if suffix in RAW:
        return None
    if suffix in TABLES:
        from crosskern.data.tables import read_table

        table = read_table(path, buffer)
        return Source(table.shape, lambda: table)
    from crosskern.data.images import open_image

    return open_image(path, buffer, values)


def _open_npy(path: Path) -> Source:
    try:
        # Mapping checks the header against the file's length, and touches no data.
        shape = np.load(path, mmap_mode="r", allow_pickle=False).shape
    except Exception as error:  # numpy's header parser lets several kinds through
        if "Python objects" in str(error):
            raise BadInput(
                "the array holds Python objects, and pickles are never loaded",
                "save an array of numbers",
            ) from None
        raise BadInput(
            f"the .npy file is damaged or cut short ({error})", "write it again with numpy.save"
        ) from None
    return Source(shape, lambda: np.load(path, allow_pickle=False))
