"""Time contenders in turns, and print a table."""

import statistics
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from benchmarks.gpu.library import Calls

ROTATION = 160 << 20  # bytes of inputs that take turns, so that no cache holds the next one
BURST = 0.01  # seconds of back-to-back calls in one measurement


def set_count(input_bytes: int) -> int:
    return max(2, ROTATION // input_bytes)


def from_python(
    call: Callable[[Any], object], sets: Sequence[Any], wait: Callable[[], Any]
) -> Calls:
    def calls(first: int, count: int) -> None:
        for number in range(first, first + count):
            call(sets[number % len(sets)])
        wait()

    return calls


def device_copy(pairs: Sequence[Sequence[Any]]) -> Calls:
    """From the first CuPy array of each set to its last."""
    from cupy.cuda import runtime

    def copy(arrays: Sequence[Any]) -> None:
        source, target = arrays[0], arrays[-1]
        kind = runtime.memcpyDeviceToDevice
        runtime.memcpyAsync(target.data.ptr, source.data.ptr, source.nbytes, kind, 0)

    return from_python(copy, pairs, runtime.deviceSynchronize)


def seconds_a_call(contenders: Mapping[str, Calls], rounds: int = 5) -> dict[str, float]:
    """The median of each one's rounds, after a warm-up that also sizes its bursts."""
    made = dict.fromkeys(contenders, 0)

    def burst(name: str, count: int) -> float:
        started = time.perf_counter()
        contenders[name](made[name], count)
        made[name] += count
        return (time.perf_counter() - started) / count

    counts = {}
    for name in contenders:
        burst(name, 1)
        count = max(1, int(BURST / burst(name, 1)))
        counts[name] = max(1, int(BURST / burst(name, count))) if count > 1 else 1
    taken = [{name: burst(name, counts[name]) for name in contenders} for _ in range(rounds)]
    return {name: statistics.median(each[name] for each in taken) for name in contenders}


def print_table(rows: Iterable[Mapping[str, str]]) -> None:
    for number, row in enumerate(rows):
        for cells in (*(() if number else (row, ["---"] * len(row))), row.values()):
            print("| " + " | ".join(cells) + " |", flush=True)
