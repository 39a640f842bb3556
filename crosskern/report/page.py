"""One self-contained HTML page about one job."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from crosskern.data.arrays import Array
from crosskern.errors import BadInput
from crosskern.places import shown, write_if_changed
from crosskern.program.job import Event, Job, Result
from crosskern.program.kinds import KernelProgram
from crosskern.program.manifest import Buffer
from crosskern.report import figures
from crosskern.report.figures import Picture, Plot
from crosskern.report.trace import stages, write_trace
from crosskern.text import printable
from crosskern.validate.tolerance import describe, wrong_values
from crosskern.validate.verdict import Mismatch, Verdict

PICTURE_BYTES = 6_500_000  # for all pictures, before compression and base64
MOST_EVENTS = 200
REACH = 4  # of the close-up, to each side


class Cell(Struct, frozen=True):
    actual: str
    expected: str  # "" where the value is right


class CloseUp(Struct, frozen=True):
    around: tuple[int, ...]
    columns: Sequence[int]
    rows: dict[str, list[Cell]]


class Section(Struct, frozen=True):
    title: str
    about: str
    pictures: Sequence[Picture] = ()
    plots: Sequence[Plot] = ()
    values: dict[str, str] = {}
    close_up: CloseUp | None = None


class Bar(Struct, frozen=True):
    event: Event
    times: tuple[int, ...]
    percents: tuple[float, ...]


def write_report(
    folder: Path,
    program: KernelProgram,
    job: Job,
    result: Result,
    verdict: Verdict | None = None,
    *,
    board: str = "",
    notes: Sequence[str] = (),
) -> Path:
    """Write `report.html`, and `trace.json` if the job was timed. Returns the page's path."""
    title = f"{program.name} on {board or result.device.name}"
    title += " (emulated)" if result.emulated else ""
    events = result.timing.events
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters["duration"] = _duration
    page = environment.get_template("page.html.j2").render(
        title=title,
        description=program.description,
        job=job,
        result=result,
        verdict=verdict,
        notes=notes,
        sections=_sections(program, job, result, verdict),
        bars=_bars(events[:MOST_EVENTS]),
        width=figures.PLOT_WIDTH,
        height=figures.PLOT_HEIGHT,
    )
    try:
        if events:
            write_trace(folder / "trace.json", events, title)
        else:
            (folder / "trace.json").unlink(missing_ok=True)
        write_if_changed(folder / "report.html", page.encode(errors="replace"))
    except OSError as error:
        raise BadInput(f"cannot write the report in {shown(folder)}: {error.strerror}") from None
    return folder / "report.html"


def _sections(
    program: KernelProgram, job: Job, result: Result, verdict: Verdict | None
) -> list[Section]:
    manifest = program.manifest
    expected = verdict.expected if verdict else {}
    mismatches = {each.output: each for each in verdict.mismatches} if verdict else {}
    inputs = {buffer.name: job.arrays[buffer.name] for buffer in manifest.inputs}
    outputs = {b.name: result[b.name] for b in manifest.outputs if b.name in result.outputs}
    # A difference map is in colour, and counts as such even beside grey pictures.
    drawn = sum(
        map(figures.is_flat_image, (*inputs.values(), *outputs.values(), *expected.values()))
    )
    budget = PICTURE_BYTES // max(1, drawn + 3 * sum(map(figures.is_flat_image, expected.values())))
    given = [
        _section("Input", manifest.buffers[n], {"input": a}, budget) for n, a in inputs.items()
    ]
    sections = []
    for name in sorted(outputs, key=lambda name: name not in mismatches):
        arrays = {"expected": expected[name]} if name in expected else {}
        arrays["actual"] = outputs[name]
        sections.append(
            _section("Output", manifest.buffers[name], arrays, budget, mismatches.get(name))
        )
    if given and sections and given[0].pictures and sections[0].pictures:  # read best side by side
        (source,) = given.pop(0).pictures
        source = replace(source, note=f"{next(iter(inputs))}, {source.note}")
        sections[0] = replace(sections[0], pictures=[source, *sections[0].pictures])
    return sections + given


def _section(
    role: str, buffer: Buffer, arrays: dict[str, Array], budget: int, wrong: Mismatch | None = None
) -> Section:
    *_, shown_array = arrays.values()
    title, tolerance = f"{role} {buffer.name}", buffer.tolerance
    about = f"{buffer.element.name}{list(shown_array.shape)}"
    expected = arrays.get("expected")
    if expected is not None:
        about += f", tolerance: {describe(tolerance)}" + (", in any order" * buffer.unordered)
        if buffer.unordered or expected.shape != shown_array.shape:
            expected = None
    if max(array.size for array in arrays.values()) <= 8:
        values = {label: ", ".join(map(str, a.flat)) or "empty" for label, a in arrays.items()}
        return Section(title, about, values=values)
    close_up = None
    if wrong and wrong.samples and expected is not None:
        close_up = _close_up(buffer, shown_array, expected, wrong.samples[0].index)
    if all(map(figures.is_flat_image, arrays.values())) and not buffer.unordered:
        step = max(figures.reduction(array.shape, budget) for array in arrays.values())
        pictures = list(figures.pictures(arrays, step))
        if expected is not None:
            pictures.append(figures.difference_map(shown_array, expected, tolerance, step))
        about += f", drawn at 1:{step}" if step > 1 else ""
        return Section(title, about, pictures, close_up=close_up)
    if buffer.unordered and all(a.ndim == 2 and a.shape[1] > 1 for a in arrays.values()):
        return Section(title, about + ", first two columns", plots=[figures.scatter(arrays)])
    if buffer.unordered:
        arrays = {label: np.sort(array, axis=None) for label, array in arrays.items()}
    plots = [figures.plot(arrays)]
    if wrong and expected is not None:
        plots.append(figures.difference_plot(shown_array, expected, tolerance))
    return Section(title, about, plots=plots, close_up=close_up)


def _close_up(buffer: Buffer, actual: Array, expected: Array, at: tuple[int, ...]) -> CloseUp:
    """The numbers around the first wrong value, along the first two axes."""
    spans = [
        range(max(0, i - REACH), min(size, i + REACH + 1))
        for i, size in zip(at[:2], actual.shape, strict=False)
    ]
    window: Any = (*(slice(span.start, span.stop) for span in spans), *at[2:])
    rows = len(spans[0]) if len(spans) > 1 else 1
    got, wanted = (np.ascontiguousarray(a[window]).reshape(rows, -1) for a in (actual, expected))
    wrong = wrong_values(got, wanted, buffer.tolerance)
    cells = {
        str(spans[0][r]) if len(spans) > 1 else "": [
            Cell(str(a), str(e) if w else "")
            for a, e, w in zip(got[r], wanted[r], wrong[r], strict=True)
        ]
        for r in range(rows)
    }
    return CloseUp(at, spans[-1], cells)


def _bars(events: Sequence[Event]) -> list[Bar]:
    times = [stages(event) for event in events]
    start = min((each[0] for each in times), default=0)
    length = max((each[3] for each in times), default=0) - start or 1
    return [
        Bar(event, each, tuple(round(100 * (time - start) / length, 3) for time in each))
        for event, each in zip(events, times, strict=True)
    ]


def _duration(nanoseconds: float) -> str:
    for unit, size in (("s", 1e9), ("ms", 1e6)):
        if abs(nanoseconds) >= size:
            return f"{nanoseconds / size:,.2f} {unit}"
    return f"{nanoseconds / 1e3:.1f} \N{MICRO SIGN}s"
