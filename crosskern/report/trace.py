"""A job's timeline in the Trace Event format, which ui.perfetto.dev opens."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from crosskern.places import write_if_changed
from crosskern.program.job import Event

KINDS = ("upload", "fill", "kernel", "download")


def write_trace(path: Path, events: Sequence[Event], title: str) -> Path:
    """A track for each kind of work. Waits overlap, so they are asynchronous slices."""
    kinds = list(dict.fromkeys((*KINDS, *(event.kind for event in events))))
    entries: list[dict[str, Any]] = [{"ph": "M", "name": "process_name", "args": {"name": title}}]
    for track, kind in enumerate(kinds, 1):
        entries.append({"ph": "M", "name": "thread_name", "tid": track, "args": {"name": kind}})
    for number, event in enumerate(events):
        queued, submitted, started, ended = (time / 1000 for time in stages(event))
        times = {"queued": queued, "submitted": submitted, "started": started, "ended": ended}
        work = {"name": event.name, "cat": event.kind, "tid": kinds.index(event.kind) + 1}
        args = {f"{stage}_us": time for stage, time in times.items()}
        entries.append({**work, "ph": "X", "ts": started, "dur": ended - started, "args": args})
        for name, begin, end in (("queued", queued, submitted), ("submitted", submitted, started)):
            if end > begin:
                wait = {
                    "name": name,
                    "cat": name,
                    "id2": {"local": hex(number)},
                    "args": {"for": event.name},
                }
                entries += ({**wait, "ph": "b", "ts": begin}, {**wait, "ph": "e", "ts": end})
    listed = [{"pid": 1, "tid": 1, **entry} for entry in entries]
    write_if_changed(path, msgspec.json.encode({"displayTimeUnit": "ns", "traceEvents": listed}))
    return path


def stages(event: Event) -> tuple[int, int, int, int]:
    """The four times in order. Some drivers leave the first two out, or stamp them late."""
    submitted = min(event.submitted, event.started)
    return min(event.queued, submitted), submitted, event.started, max(event.started, event.ended)
