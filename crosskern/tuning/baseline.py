"""What `bench` measured, as a file, and whether a later measurement is worse."""

from pathlib import Path

import msgspec
from msgspec import Struct

from crosskern.board import Api
from crosskern.errors import BadInput
from crosskern.places import shown, write_if_changed
from crosskern.text import read_text
from crosskern.tuning.sensors import Reading
from crosskern.tuning.spread import Spread, duration

FORMAT = 1
MOST_BYTES = 64 << 20
PARTS = {"kernel": "kernel", "transfer": "transfer", "total": "end to end"}

# Two starts of one program differ by about this much, however steady each of them is.
_JITTER = {"kernel": 3e-6, "transfer": 100e-6, "total": 2e-3}


class Measurement(Struct, frozen=True):
    """Times are for one job. `bytes` are its inputs and outputs, and rates are bytes a second."""

    board: str
    at: str
    emulated: bool
    program: str
    api: Api
    device: str
    driver: str
    values: dict[str, int | float | None]  # JSON has no infinity or NaN
    tune: dict[str, int]
    kernel: Spread
    transfer: Spread
    total: Spread
    bytes: int
    sensors: list[Reading]
    copy_rate: float | None = None
    copy_rate_at_size: float | None = None

    @property
    def key(self) -> tuple[str, str, str, bool]:
        return self.board, self.program, self.api, self.emulated

    @property
    def bandwidth(self) -> float | None:
        return self.bytes / self.kernel.median if self.kernel.median else None


class _File(Struct, frozen=True):
    format: int
    measurements: list[Measurement]


def read(path: Path) -> list[Measurement]:
    try:
        stored = msgspec.json.decode(read_text(path, MOST_BYTES), type=dict[str, object])
        if isinstance(version := stored.get("format"), int) and version > FORMAT:
            raise BadInput(f"{shown(path)} is from a newer crosskern", "upgrade crosskern")
        return msgspec.convert(stored, _File).measurements
    except (msgspec.DecodeError, RecursionError) as error:
        raise BadInput(
            f"{shown(path)} is not a baseline: {error}", "name a file that `bench --save` wrote"
        ) from None


def saved_so_far(path: Path) -> list[Measurement]:
    """Raises for a file that saving would destroy."""
    return read(path) if path.exists() and (path.is_dir() or path.stat().st_size) else []


def save(path: Path, measured: Measurement) -> None:
    """Those of other boards and programs stay."""
    others = [each for each in saved_so_far(path) if each.key != measured.key]
    stored = _File(FORMAT, sorted([*others, measured], key=lambda each: each.key))
    write_if_changed(path, msgspec.json.format(msgspec.json.encode(stored)) + b"\n")


def find(path: Path, key: tuple[str, str, str, bool]) -> Measurement:
    board, program, api, emulated = key
    alike = [each for each in read(path) if each.key[:3] == key[:3]]
    if found := [each for each in alike if each.emulated == emulated]:
        return found[0]
    if alike:
        raise BadInput(
            f"{'this run is' if emulated else f'the times in {shown(path)} are'} emulated, "
            "and an emulated time is never compared with a board's",
            "save a baseline at the same --at",
        )
    raise BadInput(
        f"{shown(path)} has no times of '{program}' on {board} with {api}",
        f"add them with --save {shown(path)}",
    )


def require_alike(now: Measurement, then: Measurement) -> None:
    if now.device != then.device:
        raise BadInput(
            f"the baseline is of {then.device}, and this is {now.device}", "save a new baseline"
        )
    for name in now.values.keys() & then.values.keys():
        if now.values[name] != then.values[name]:
            raise BadInput(
                f"the baseline has {name} = {then.values[name]}, and this job {now.values[name]}",
                "give the same --input and --set, or save a new baseline",
            )


def compared_parts(now: Measurement, then: Measurement) -> list[str]:
    """The whole time includes the network, so it counts only at the same address."""
    return [part for part in PARTS if part != "total" or now.at == then.at]


def regressions(now: Measurement, then: Measurement, share: float) -> dict[str, str]:
    found = {}
    for part in compared_parts(now, then):
        new, old = getattr(now, part), getattr(then, part)
        if new.exceeds(old, share, _JITTER[part]):
            times = f"from {duration(old.median)} to {duration(new.median)}"
            found[part] = f"the {PARTS[part]} time rose {times}"
    return found
