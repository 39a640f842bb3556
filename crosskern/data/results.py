"""A run's folder: its outputs and `result.json`, replaced whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Self

import msgspec
from msgspec import Struct

from crosskern.board import Api
from crosskern.errors import BadInput
from crosskern.places import shown, write_if_changed
from crosskern.program.job import Device, Timing

FORMAT = 1
RECORD = "result.json"
REPORTS = ("report.html", "trace.json")
INCOMPLETE = "incomplete"  # where a failed run's files go, when earlier results are in the way


class Frame(Struct, frozen=True):
    folder: str  # "" for a single job
    values: dict[str, int | float | None]  # JSON has no infinity or NaN
    outputs: dict[str, str]  # each one's type and shape, as u8[1080, 1920]
    timing: Timing


class Run(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    run: str
    ok: bool = False
    board: str
    at: str
    emulated: bool
    program: str
    api: Api
    device: str | None = None
    hardware: Device | None = None
    release: str = ""
    sources: str = ""  # a digest of the program's files when it ran
    tune: dict[str, int] = {}
    inputs: dict[str, str] = {}
    frames: list[Frame] = []
    files: list[str] = []


def read_run(folder: Path) -> Run:
    path = folder / RECORD
    try:
        stored = msgspec.json.decode(path.read_bytes(), type=dict[str, object])
        if isinstance(version := stored.get("format"), int) and version > FORMAT:
            raise BadInput(f"{shown(path)} is from a newer crosskern", "upgrade crosskern")
        return msgspec.convert(stored, Run)
    except (OSError, msgspec.DecodeError, msgspec.ValidationError) as error:
        reason = getattr(error, "strerror", error)
        raise BadInput(f"cannot read {shown(path)}: {reason}", "run the program again") from None


class Staging:
    """Files gather in `path`, and move to `folder` when published. Others' files there stay."""

    def __init__(self, folder: Path, spare: Collection[Path] = ()) -> None:
        self.folder = folder
        self._spare = {path.resolve() for path in spare}
        self._new = not folder.exists()
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self.path = Path(tempfile.mkdtemp(prefix=".incoming-", dir=folder))
        except OSError as error:
            raise BadInput(
                f"cannot write results into {shown(folder)}: {error.strerror}", "give another --out"
            ) from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
        if self._new:
            with suppress(OSError):
                self.folder.rmdir()

    def publish(self, run: Run) -> Path:
        """Returns where the files went: a failed run never displaces one that finished."""
        names = sorted(str(p.relative_to(self.path)) for p in self.path.rglob("*") if p.is_file())
        folder = self.folder
        if run.ok:
            _clear(folder / INCOMPLETE, self._spare)
        elif (earlier := _earlier(folder)) and earlier.ok:
            folder /= INCOMPLETE
        ours = set(earlier.files) if (earlier := _earlier(folder)) else set()
        for name in names:
            if name not in ours and (folder / name).resolve() in self._spare:
                raise BadInput(
                    f"an output would replace the input {shown(folder / name)}",
                    "give another --out",
                )
        _clear(folder, self._spare | {(folder / name).resolve() for name in names})
        for name in names:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            os.replace(self.path / name, folder / name)
        record = msgspec.json.encode(msgspec.structs.replace(run, files=names))
        write_if_changed(folder / RECORD, msgspec.json.format(record) + b"\n")
        return folder


def _earlier(folder: Path) -> Run | None:
    with suppress(BadInput):
        return read_run(folder)
    return None


def _clear(folder: Path, spare: Collection[Path]) -> None:
    """Remove what the record there lists, the record first."""
    if not (earlier := _earlier(folder)):
        return
    inside = folder.resolve()
    for name in (RECORD, *REPORTS, *earlier.files):
        path = (folder / name).resolve()
        if path.is_relative_to(inside) and path not in spare:
            with suppress(OSError):
                path.unlink()
                for parent in PurePosixPath(name).parents[:-1]:
                    (folder / parent).rmdir()
    if folder.name == INCOMPLETE:
        with suppress(OSError):
            folder.rmdir()
