"""Comparing 100 million values beside `assert_allclose`, `check`'s time, and a 4K report's size."""

import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from crosskern.data.jobs import make_job
from crosskern.program.job import Device, Result, Timing
from crosskern.program.kinds import KernelProgram
from crosskern.program.manifest import Tolerance
from crosskern.project import Project
from crosskern.report.page import write_report
from crosskern.validate.compare import compare, compare_outputs

COUNT = 100_000_000
ROUNDS = 3
RTOL, ATOL = 1e-5, 1e-6
COLOUR = """
[inputs]
src = "u8[height, width, 3]"
[outputs]
dst = "u8[height, width, 3]"
[[steps]]
kernel = "copy"
args = ["src", "dst"]
global = ["width", "height"]
"""

Row = tuple[str, str, str, str]
rng = np.random.default_rng(0)


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def megabytes(work: Callable[[], object]) -> float:
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def race(
    what: str, actual: np.ndarray, expected: np.ndarray, tolerance: Tolerance, wrong: int = 0
) -> Row:
    def ours() -> None:
        mismatch = compare("x", actual, expected, tolerance)
        assert (mismatch.count if mismatch else 0) == wrong

    def numpys() -> None:
        with suppress(*[AssertionError] * bool(wrong)):
            np.testing.assert_allclose(actual, expected, RTOL, ATOL)

    rounds = [(seconds(ours), seconds(numpys)) for _ in range(ROUNDS)]
    mine, theirs = map(min, zip(*rounds, strict=True))
    return (
        f"100 million {what}",
        f"{mine:.3f} s, {megabytes(ours):,.1f} MB",
        f"{theirs:.2f} s, {megabytes(numpys):,.0f} MB",
        f"{theirs / mine:.1f}x",
    )


def comparisons() -> Iterator[Row]:
    expected = rng.standard_normal(COUNT, np.float32)
    expected *= 100
    actual = np.nextafter(expected, np.float32(np.inf))  # no value is simply equal
    mixed = Tolerance(ATOL, RTOL)
    yield race("f32, atol and rtol", actual, expected, mixed)
    yield race("f32, 4 ulp", actual, expected, Tolerance(ulp=4))
    actual[::10_000] += 1
    yield race("f32, one in 10,000 wrong", actual, expected, mixed, COUNT // 10_000)
    del actual, expected
    pixels = rng.integers(0, 256, COUNT, np.uint8)
    yield race("u8, exact", pixels, pixels.copy(), Tolerance())


def checks(folder: Path) -> Iterator[Row]:
    (folder / "tasks.py").write_text("from crosskern.tasks import ns\n")
    for name, program in Project(folder).programs().items():
        if isinstance(program, KernelProgram):
            words = [
                sys.executable,
                "-m",
                "invoke",
                "check",
                "--board",
                "rk3288",
                "--program",
                name,
            ]
            took = seconds(
                partial(subprocess.run, words, cwd=folder, check=True, capture_output=True)
            )
            yield f"`check` on {name}", f"{took:.1f} s", "", ""


def report(folder: Path) -> Row:
    program = KernelProgram(folder / "kernels" / "noise")
    program.folder.mkdir(parents=True)
    (program.folder / "program.toml").write_text(COLOUR)
    src, actual, expected = rng.integers(0, 256, (3, 2160, 3840, 3), np.uint8)
    result = Result({"dst": actual}, Timing(0, 0), Device("opencl", "", "", True, 1, 0, 0))
    verdict = compare_outputs(program.manifest, result.outputs, {"dst": expected})
    job = make_job(program.manifest, {"src": src})
    took = seconds(partial(write_report, folder, program, job, result, verdict))
    size = (folder / "report.html").stat().st_size / 1e6
    return "report of 4K colour noise, all wrong", f"{took:.1f} s, a file of {size:.1f} MB", "", ""


def main() -> None:
    print("| work | crosskern | numpy's assert_allclose | ratio |\n| --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder:
        for row in (*comparisons(), *checks(Path(folder)), report(Path(folder))):
            print(f"| {' | '.join(row)} |")


if __name__ == "__main__":
    main()
