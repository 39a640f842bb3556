"""Short digests by which boards' results are compared with each other."""

import zlib
from collections.abc import Mapping

import numpy as np

from crosskern.data.arrays import Array
from crosskern.program.manifest import Manifest


def digest_outputs(manifest: Manifest, outputs: Mapping[str, Array], running: int = 0) -> int:
    for name, array in outputs.items():
        ordered = np.sort(array, axis=0) if manifest.buffers[name].unordered else array
        running = zlib.crc32(np.ascontiguousarray(ordered).reshape(-1).view("u1").data, running)
    return running
