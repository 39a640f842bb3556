"""Turn jobs into bytes, leaving out what the board already has."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from xxhash import xxh3_128_intdigest

from crosskern.errors import BadInput
from crosskern.program.binding import shape_of
from crosskern.program.job import Job
from crosskern.program.layout import bits, value_types
from crosskern.program.manifest import Buffer, Manifest
from crosskern.remote import wire
from crosskern.remote.wire import Kind, Source

if TYPE_CHECKING:
    from numpy.typing import NDArray

Piece = bytes | memoryview

_JOINED_BYTES = 32 << 10  # smaller pieces share a packet; larger ones are never copied
_LONGEST_MS = 1 << 40


class Requests:
    def __init__(self, manifest: Manifest) -> None:
        self._types = value_types(manifest)
        self._given = [*manifest.inputs, *manifest.constants]
        # By content and not by identity: the caller may have changed an array in place.
        self._held: dict[str, tuple[tuple[int, ...], int]] = {}
        self._code = self._code_sent = b""

    @property
    def brings_code(self) -> bool:
        return self._code != self._code_sent

    def load(self, code: bytes) -> None:
        if not 0 < len(code) <= wire.MOST_CODE_BYTES:
            limit = f"a kernel is from 1 to {wire.MOST_CODE_BYTES:,} bytes"
            raise BadInput(f"the kernel has {len(code):,} bytes", limit)
        self._code = code

    def forget_inputs(self) -> None:
        self._held = {}

    def encode(
        self,
        job: Job,
        tune: Mapping[str, int],
        stored: Mapping[str, str],
        *,
        flags: int,
        poison: int,
        timeout: float,
    ) -> list[Piece]:
        """The pieces to write. Unless this raises, it takes them as written."""
        values = {**job.values, **tune}
        code = self._code if self.brings_code else b""
        milliseconds = math.ceil(min(timeout * 1000, _LONGEST_MS))
        head = [wire.JOB.pack(flags, poison, milliseconds, len(code))]
        head += (wire.WORD.pack(bits(kind, values[name])) for name, kind in self._types.items())
        held, pieces = {}, list[Piece]([code])
        for buffer in self._given:
            source, content = Source.BUILT_IN, memoryview(b"")
            if buffer.role != "constant" or buffer.name in job.overridden:
                array = _checked(buffer, job)
                source, content = Source.SENT, memoryview(array.reshape(-1).view("u1").data)
                held[buffer.name] = (array.shape, xxh3_128_intdigest(content))
                if held[buffer.name] == self._held.get(buffer.name):
                    source, content = Source.KEPT, memoryview(b"")
                elif 0 < len(path := stored.get(buffer.name, "").encode()) <= wire.MOST_PATH_BYTES:
                    source, content = Source.STORED, memoryview(path)
            head.append(wire.INPUT.pack(source, len(content)))
            pieces.append(content)
        self._held, self._code_sent = held, self._code
        body = b"".join(head)
        return _joined([wire.FRAME.pack(Kind.JOB, len(body)), body, *pieces])


def _checked(buffer: Buffer, job: Job) -> NDArray[Any]:
    array, shape = job.arrays[buffer.name], shape_of(buffer, job.values)
    if array.shape != shape or array.dtype != buffer.element.dtype or not array.flags.c_contiguous:
        raise BadInput(
            f"'{buffer.name}' is {array.dtype}{list(array.shape)}, "
            f"and this job needs a C-ordered {buffer.element.name}{list(shape)}"
        )
    return array


def _joined(pieces: list[Piece]) -> list[Piece]:
    joined: list[Piece] = []
    for piece in filter(None, pieces):
        if joined and len(joined[-1]) + len(piece) <= _JOINED_BYTES:
            joined[-1] = b"".join((joined[-1], piece))
        else:
            joined.append(piece)
    return joined
