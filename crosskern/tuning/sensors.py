"""The GPU's clock and temperature, and what to say when they moved."""

import re
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from crosskern.transport import Transport

NOTABLE_DEGREES = 5
NOTABLE_CLOCK_SHARE = 0.01


class Reading(Struct, frozen=True):
    megahertz: float | None = None
    celsius: float | None = None


def read_sensors(transport: Transport, device: str) -> Reading:
    script = Path(__file__).with_name("sensors.sh").read_text()
    said = transport.run(script, device, timeout=30, most=1 << 16).stdout

    def first(name: bytes, unit: float) -> float | None:
        found = re.search(rb"^%s (-?\d{1,12})$" % name, said, re.MULTILINE)
        return int(found[1]) / unit if found else None

    return Reading(first(b"clock", 1e6), first(b"temperature", 1e3))


def movements(readings: Sequence[Reading], when: str) -> list[str]:
    clocks = [each.megahertz for each in readings if each.megahertz]
    heats = [each.celsius for each in readings if each.celsius is not None]
    notes = []
    if clocks and max(clocks) > min(clocks) * (1 + NOTABLE_CLOCK_SHARE):
        notes.append(f"the GPU's clock moved {when}: {_course(clocks)} MHz")
    if heats and max(heats) - min(heats) >= NOTABLE_DEGREES:
        notes.append(f"the GPU's temperature moved {when}: {_course(heats)} C")
    return notes


def _course(values: list[float]) -> str:
    steps = (value for index, value in enumerate(values) if not index or value != values[index - 1])
    return ", then ".join(f"{value:.0f}" for value in steps)
