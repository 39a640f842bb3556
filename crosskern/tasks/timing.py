"""The tasks `bench` and `tune`."""

import threading
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from crosskern.errors import BadInput
from crosskern.tasks.command import program_task
from crosskern.tasks.flags import pairs
from crosskern.tasks.outcome import Outcome
from crosskern.tasks.running import Inputs, Settings, Timeout, prepare

if TYPE_CHECKING:
    from crosskern.pipeline.target import Target
    from crosskern.pipeline.tuning import Tuned
    from crosskern.program.kinds import KernelProgram
    from crosskern.project import Program
    from crosskern.tuning.baseline import Measurement

Case = Annotated[int, "The case to time, as 2. Default: the first large one, or the biggest."]

EMULATED = "these are the emulator's times, which say nothing about a board's"
TOO_SHORT = 20e-6  # seconds; launching takes about as long

_saving = threading.Lock()


def _kernel_programs(target: "Target") -> list["Program"]:
    from crosskern.program.kinds import KernelProgram

    programs = target.programs()
    kernels: list[Program] = [each for each in programs if isinstance(each, KernelProgram)]
    return programs if target.wanted_programs or not kernels else kernels


def _with_kernels(program: "Program") -> "KernelProgram":
    from crosskern.program.kinds import KernelProgram

    if not isinstance(program, KernelProgram):
        raise BadInput(
            f"'{program.name}' is a custom program, which has no steps to time",
            "name a kernel program with --program",
        )
    return program


@program_task(
    example="invoke bench --program equalize --baseline times.json",
    before=prepare,
    programs=_kernel_programs,
)
def bench(
    target: "Target",
    program: "Program",
    *,
    input: Inputs = (),
    set: Settings = (),
    case: Case = 0,
    seconds: Annotated[float, "How long to measure for, as 10. Default 2."] = 2,
    save: Annotated[str, "Keep the times in this file, as times.json."] = "",
    baseline: Annotated[str, "Exit 1 if slower than the times in this file, as times.json."] = "",
    tolerance: Annotated[float, "Percent by which a time may rise, as 5. Default 10."] = 10,
    timeout: Timeout = 60,
) -> Outcome:
    """Time a program's kernels, transfers and whole calls."""
    import msgspec

    from crosskern.pipeline import benching, work
    from crosskern.pipeline.running import Runner
    from crosskern.tuning import baseline as baselines
    from crosskern.tuning.sensors import movements

    key = (target.board.name, program.name, target.api_for(program), target.emulated)
    then = baselines.find(Path(baseline).expanduser(), key) if baseline else None
    if save:
        baselines.saved_so_far(Path(save).expanduser())
    with Runner(target, _with_kernels(program)) as runner:
        jobs = work.jobs_to_time(runner, pairs("input", input), pairs("set", set), case)
        timer = benching.Bench(runner, jobs, seconds, timeout)
        now, compared = timer.compare(then, tolerance / 100) if then else (timer.measure(), None)
    now = benching.with_copy_rates(target, now, timeout)
    regressions = compared.regressions if compared else []
    notes = movements(now.sensors, "while it was timed") + (compared.notes if compared else [])
    notes += [EMULATED] * now.emulated
    lines = [*_bench_lines(now, then), *(f"note: {note}" for note in notes)]
    lines += (f"REGRESSION: {each}" for each in regressions)
    lines += [f"no slower than {baseline}"] * bool(compared and not regressions)
    if save and not (regressions and Path(save).resolve() == Path(baseline).resolve()):
        with _saving:
            baselines.save(Path(save).expanduser(), now)
        lines.append(f"saved in {save}")
    fields = msgspec.structs.asdict(now) | {"bandwidth": now.bandwidth, "notes": notes}
    fields |= {"regressions": regressions} if compared else {}
    return Outcome("\n  ".join(lines), fields, int(bool(regressions)))


def _bench_lines(now: "Measurement", then: "Measurement | None") -> list[str]:
    from crosskern.tasks.verdicts import place
    from crosskern.text import table
    from crosskern.tuning.baseline import PARTS
    from crosskern.tuning.spread import duration

    rows = [["emulated" * now.emulated, "median", "middle half", "runs", "baseline" * bool(then)]]
    for part, title in PARTS.items():
        own, old = getattr(now, part), getattr(then, part, None)
        change = f", {own.median / old.median - 1:+.0%}" if old and old.median else ""
        middle = f"{duration(own.low)} to {duration(own.high)}"
        before = duration(old.median) + change if old else ""
        rows.append([title, duration(own.median), middle, str(own.samples), before])
    lines = [f"{now.program}{place(now.board, now.device, now.api, now.emulated)}"]
    lines += [_settings({**now.values, **now.tune}), *table(rows).split("\n")]
    if (rate := now.bandwidth) and now.copy_rate and now.copy_rate_at_size:
        lines.append(
            f"bandwidth {rate / 1e9:.3g} GB/s: {rate / now.copy_rate:.0%} of the device's copy rate"
            f" ({now.copy_rate / 1e9:.4g} GB/s), and {rate / now.copy_rate_at_size:.0%} of a copy"
            " of this size"
        )
    for last in now.sensors[-1:]:
        known = ((last.megahertz, "MHz"), (last.celsius, "C"))
        lines.append("GPU at " + ", ".join(f"{v:.0f} {unit}" for v, unit in known if v is not None))
    return lines


@program_task(
    example="invoke tune --program equalize --input src=photo.png --budget 120",
    before=prepare,
    programs=_kernel_programs,
)
def tune(
    target: "Target",
    program: "Program",
    *,
    input: Inputs = (),
    set: Annotated[Sequence[str], "A param, or a tune value to hold fixed, as GROUP=64."] = (),
    case: Case = 0,
    budget: Annotated[float, "Seconds to search each program for, as 600. Default 60."] = 60,
    timeout: Annotated[
        float, "Seconds after which a job has hung, as 5. Default: by its speed."
    ] = 0,
    fresh: Annotated[bool, "Forget an unfinished search, and start again."] = False,
) -> Outcome:
    """Search a program's [tune] values on the board, and keep the best for later builds."""
    from crosskern.pipeline import tuning, work
    from crosskern.pipeline.running import Runner

    kernels = _with_kernels(program)
    if not kernels.manifest.tune:
        if target.wanted_programs or len(target.programs()) == 1:
            raise BadInput(
                f"'{program.name}' has no [tune] values",
                "list some in its program.toml, as GROUP = [64, 128, 256]",
            )
        return Outcome(f"{program.name} has no [tune] values")
    with Runner(target, kernels, draft=True) as runner:
        jobs = work.jobs_to_time(runner, pairs("input", input), pairs("set", set), case)
        tuned = tuning.tune(runner, jobs, budget=budget, timeout=timeout, fresh=fresh)
    fields: dict[str, Any] = {name: getattr(tuned, name) for name in tuned.__struct_fields__}
    fields |= {"device": tuned.device.name, "driver": tuned.device.driver}
    lines = _tune_lines(target, program, tuned, _settings(jobs[0].values))
    return Outcome("\n  ".join(lines), fields, int(not tuned.best))


def _tune_lines(target: "Target", program: "Program", tuned: "Tuned", job: str) -> list[str]:
    from crosskern.places import shown
    from crosskern.tasks.verdicts import place
    from crosskern.tuning.spread import duration

    best, present, device = tuned.best, tuned.present, tuned.device
    counts = Counter[str](each.status for each in tuned.tried)
    counts["outside the constraints or limits"] = tuned.excluded
    lines = [
        f"{program.name}{place(target.board.name, device.name, device.api, target.emulated)}",
        f"timed with {job}",
        f"{tuned.size:,} configurations: " + ", ".join(f"{n} {s}" for s, n in counts.items() if n),
    ]
    examples = {each.status: each for each in reversed(tuned.tried) if each.reason}
    lines += (f"{s}, as {_settings(each.values)}: {each.reason}" for s, each in examples.items())
    if not tuned.complete:
        lines.append("the budget ran out first; the same command goes on from here")
    if not best:
        return [*lines, "NO configuration validates, so nothing is saved"]
    lines.append(f"best: {_settings(best.values)}, {duration(best.seconds)}")
    if present and present.values == best.values:
        lines[-1] += "; nothing is surely faster than these, the present values"
    elif present and best.seconds:
        gain = f"{present.seconds / best.seconds:.2f}x"
        lines[-1] += f"; {gain} as fast as {_settings(present.values)}"
    if best.seconds < TOO_SHORT:
        lines.append("note: so short a job says little; give a typical one with --input or --case")
    return [*lines, f"saved in {shown(tuned.file)}" if tuned.file else f"not saved: {EMULATED}"]


def _settings(values: "dict[str, Any]") -> str:
    return " ".join(f"{name}={value}" for name, value in values.items())
