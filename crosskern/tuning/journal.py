"""What a search has tried so far, so that it can go on after an interruption."""

from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

FORMAT = 1

Status = Literal["fine", "cannot run", "does not compile", "wrong", "crashed", "hung"]


class Tried(Struct, frozen=True):
    values: dict[str, int]
    status: Status
    seconds: float = 0  # of its kernels
    reason: str = ""


class Journal:
    """`subject` stands for all that the times depend on. Another subject's entries are dropped."""

    def __init__(self, path: Path, subject: str, *, fresh: bool) -> None:
        self._path = path
        self.earlier: list[Tried] = []
        head = msgspec.json.encode({"format": FORMAT, "subject": subject})
        lines = path.read_bytes().splitlines() if path.is_file() and not fresh else []
        for line in lines[1:] if lines[:1] == [head] else ():
            with suppress(msgspec.DecodeError):  # cut short by a kill
                self.earlier.append(msgspec.json.decode(line, type=Tried))
        path.parent.mkdir(parents=True, exist_ok=True)
        self._file = path.open("ab" if self.earlier else "wb", buffering=0)
        self._file.write(b"\n" if self.earlier else head + b"\n")

    def add(self, tried: Tried) -> None:
        self._file.write(msgspec.json.encode(tried) + b"\n")

    def close(self) -> None:
        self._file.close()

    def discard(self) -> None:
        self._path.unlink(missing_ok=True)
