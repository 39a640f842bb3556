"""`bench`: time a program's kernels, its transfers and whole calls."""

import math
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from crosskern import tuning
from crosskern.data.jobs import make_job
from crosskern.errors import CrosskernError, Unreachable
from crosskern.pipeline.running import Runner
from crosskern.pipeline.target import Target
from crosskern.program.job import Job, Timing
from crosskern.program.kinds import KernelProgram
from crosskern.progress import log, working
from crosskern.transport.helpers import in_background
from crosskern.tuning import baseline
from crosskern.tuning.baseline import Measurement
from crosskern.tuning.sensors import Reading, movements, read_sensors
from crosskern.tuning.spread import Spread

BLOCKS = 3  # kernels and whole calls take turns, so that drift touches both
LEAST_SAMPLES = 3  # in a block
ATTEMPTS = 3  # a regression counts only if it shows every time
COPY = KernelProgram(Path(tuning.__file__).with_name("kernels") / "_copy", bundled=True)
COPY_BYTES = 512 << 20  # the most that is copied; far more than any GPU's cache

_VECTOR = 16


class Comparison(Struct, frozen=True):
    baseline: Measurement
    regressions: list[str]
    notes: list[str]


class Bench:
    def __init__(self, runner: Runner, jobs: list[Job], seconds: float, timeout: float) -> None:
        self._runner, self._jobs, self._seconds, self._timeout = runner, jobs, seconds, timeout

    def measure(self) -> Measurement:
        runner, target, share = self._runner, self._runner.target, self._seconds / BLOCKS / 2
        kernels: list[Timing] = []
        calls: list[Timing] = []
        first = runner.run(self._jobs[0], timeout=self._timeout)
        with working(f"timing {runner.program.name}"):
            self._on_device(_for(min(self._seconds / 4, 1)))
            readings = self._readings()
            for _ in range(BLOCKS):
                kernels += self._on_device(_for(share))
                readings += self._readings()
                calls += self._whole_calls(_for(share))
        values = self._jobs[0].values.items()
        return Measurement(
            target.board.name,
            target.address,
            target.emulated,
            runner.program.name,
            first.device.api,
            first.device.name,
            first.device.driver,
            {name: value if math.isfinite(value) else None for name, value in values},
            runner.tune_values,
            Spread.of([timing.kernel for timing in kernels]),
            Spread.of([timing.transfer for timing in calls]),
            Spread.of([timing.total for timing in calls]),
            sum(a.nbytes for a in (*self._jobs[0].arrays.values(), *first.outputs.values())),
            readings,
        )

    def compare(self, then: Measurement, share: float) -> tuple[Measurement, Comparison]:
        now = self.measure()
        baseline.require_alike(now, then)
        found = baseline.regressions(now, then, share)
        for _ in range(1, ATTEMPTS):
            if found:
                now = self.measure()
                found = {
                    p: s for p, s in baseline.regressions(now, then, share).items() if p in found
                }
        notes = movements([*then.sensors[-1:], *now.sensors[-1:]], "since the baseline")
        if now.driver != then.driver:
            notes.append(f"the driver was {then.driver}, and is {now.driver}")
        if now.at != then.at:
            notes.append(f"the baseline was taken at {then.at}, so end to end is not compared")
        return now, Comparison(then, list(found.values()), notes)

    def _on_device(self, goes_on: Callable[[int], bool]) -> list[Timing]:
        return back_to_back(self._runner, self._jobs, goes_on, self._timeout)

    def _whole_calls(self, goes_on: Callable[[int], bool]) -> list[Timing]:
        timings: list[Timing] = []
        for job in _frames(self._jobs, goes_on):
            self._runner.session.forget_inputs()
            timings.append(self._runner.run(job, timing=True, timeout=self._timeout).timing)
        return timings

    def _readings(self) -> list[Reading]:
        """Taken under load, as an idle GPU slows its clock. These jobs' times are not used."""
        target, device = self._runner.target, self._runner.device
        if target.emulated or not device.is_gpu:
            return []
        reading = in_background(lambda: read_sensors(target.transport, device.name))
        self._on_device(lambda count: not reading.done())
        return [] if reading.result() == Reading() else [reading.result()]


def back_to_back(
    runner: Runner, jobs: list[Job], goes_on: Callable[[int], bool], timeout: float
) -> list[Timing]:
    """With the next job waiting and no outputs to send, the network cannot idle the GPU."""
    results = runner.stream(_frames(jobs, goes_on), timing=True, download=False, timeout=timeout)
    return [result.timing for _, result in results]


def with_copy_rates(target: Target, measured: Measurement, timeout: float) -> Measurement:
    """An emulator's memory is no board's, so it gets none."""
    if target.emulated:
        return measured
    target = target.workspace.target(
        target.board.name, at=target.at, api=measured.api, device=target.device
    )
    try:
        with working("measuring the copy rate"), Runner(target, COPY, draft=True) as copier:
            device = copier.device
            most = min(COPY_BYTES, device.largest_buffer, device.memory // 32)
            most = most if device.is_gpu else min(most, COPY_BYTES // 8)
            rate = target.keep("copy rate", lambda: _copy_rate(copier, most, timeout))
            at_size = _copy_rate(copier, min(most, measured.bytes // 2), timeout)
    except Unreachable:
        raise
    except CrosskernError as error:
        log.warning("the device's copy rate could not be measured: %s", error.message)
        return measured
    return replace(measured, copy_rate=rate, copy_rate_at_size=at_size)


def _copy_rate(copier: Runner, size: int, timeout: float) -> float | None:
    """Bytes read and written, a second."""
    vectors = max(1, size // _VECTOR)
    job = make_job(COPY.manifest, {"unused": [0], "vectors": vectors})
    timings = back_to_back(copier, [job], lambda count: count < 12, timeout)
    seconds = Spread.of([timing.kernel for timing in timings[3:]]).median
    return 2 * vectors * _VECTOR / seconds if seconds else None


def _for(seconds: float) -> Callable[[int], bool]:
    end = time.monotonic() + seconds
    return lambda count: count < LEAST_SAMPLES or time.monotonic() < end


def _frames(jobs: list[Job], goes_on: Callable[[int], bool]) -> Iterator[Job]:
    """Whole sequences only, so that every frame weighs the same."""
    count = 0
    while goes_on(count):
        yield from jobs
        count += len(jobs)
