"""The order in which a host program's tables hold a manifest. Both ends of a session use it."""

import struct
import zlib

from crosskern.board import Api
from crosskern.program.element import INT, Element
from crosskern.program.manifest import Manifest, Repeat, Step


def value_types(manifest: Manifest) -> dict[str, Element]:
    """Dimensions, then params, then tune values."""
    params = {name: param.element for name, param in manifest.params.items()}
    return dict.fromkeys(manifest.dimensions, INT) | params | dict.fromkeys(manifest.tune, INT)


def flat_steps(manifest: Manifest, api: Api) -> list[Step | Repeat]:
    """Each repeat is followed by the steps inside it."""
    flat: list[Step | Repeat] = []
    for step in manifest.steps_for(api):
        flat += [step, *step.steps] if isinstance(step, Repeat) else [step]
    return flat


def bits(element: Element, value: float) -> int:
    """A number's own bytes, read as an unsigned integer."""
    return int.from_bytes(struct.pack("<" + element.code, value), "little")


def checksum(manifest: Manifest, api: Api) -> int:
    """Changes with anything that a job or its answer depends on."""
    values = [(name, element.name) for name, element in value_types(manifest).items()]
    buffers = [(b.name, b.role, b.type, b.length) for b in manifest.buffers.values()]
    steps = [s.flag if isinstance(s, Repeat) else s.kernel for s in flat_steps(manifest, api)]
    return zlib.crc32(repr((values, buffers, steps)).encode())
