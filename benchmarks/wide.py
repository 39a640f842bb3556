"""Every task and the Python API on a tiny, a usual and a tenfold project, over SSH to PoCL.

Takes several minutes and about 5 GB of memory and of disk. Name sizes to time only those.
`debug` needs a terminal, and `sysroot` and fleets have benchmarks of their own.
"""

import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

import crosskern
from benchmarks.build import TASKS, custom_project, edit, invoke, kernel_project, write
from benchmarks.by_hand import start_lab
from benchmarks.watch import watching


class Size(NamedTuple):
    programs: int
    sources: int
    megabytes: float  # of vector_add's two inputs and its output together


SIZES = {"tiny": Size(1, 1, 0.012), "usual": Size(10, 50, 100), "tenfold": Size(100, 500, 1000)}
DATA = "--program add0 --input a=a.npy --input b=b.npy"
BEFORE_EDITS = [
    *("--list", "boards", "programs", "render", "build", "build (again)", "toolchain"),
    *("deploy", "deploy (again)", "run", "validate", "test", "check", "probe", "doctor"),
    *("ldd --binary /bin/sh", "shell --command true", "exec --file build/local/app/app"),
    *("bench --seconds 0.01", "tune", f"run {DATA}", "validate (the data)"),
    f"bench --seconds 0.01 {DATA}",
    f"tune {DATA}",
]
AFTER_EDITS = [
    *("deploy (after an edit to each)", "rollback", "undeploy", "adopt --name adopted"),
    *("new --name more", "copy --program equalize", "init", "emulator --board rk3288"),
]


def make_project(root: Path, size: Size, at: str) -> None:
    write(root / "tasks.py", TASKS)
    write(root / "invoke.yaml", f"crosskern:\n  board: local\n  at: {at}\n")
    write(root / "boards/local.toml", f'extends = "local"\ndeploy.gpu_lock = "{root}/gpu.lock"\n')
    kernel_project(root, size.programs)
    custom_project(root, size.sources)
    for seed, name in enumerate("ab"):
        count = int(size.megabytes * 1e6) // 12
        np.save(root / f"{name}.npy", np.random.default_rng(seed).random(count, "f4"))


def steps(root: Path, size: Size, at: str) -> Iterator[tuple[str, Callable[[], object]]]:
    def commands(lines: list[str]) -> Iterator[tuple[str, Callable[[], object]]]:
        for line in lines:
            words = line.partition(" (")[0].split()
            yield line.replace(DATA, "(the data)"), partial(invoke, root, *words)

    yield from commands(BEFORE_EDITS)
    for program, file, flags in (
        ("the data", "kernels/add0/kernel.cl", DATA),
        ("the sources", "host_src/app/main.c", "--program app"),
    ):
        with watching(root, *flags.split()) as verdict:
            edit(root / file)
            yield f"watch, a save ({program})", verdict
    with crosskern.connect("local", at=at, project=root) as board:

        def each_program() -> None:
            for number in range(size.programs):
                board.run(f"add{number}", a=[1.0], b=[2.0])

        yield "Python, a first call of each program", each_program
        yield "Python, a further call of each", each_program
        a, b = np.load(root / "a.npy"), np.load(root / "b.npy")
        yield "Python, a call (the data)", partial(board.run, "add0", a=a, b=b)
    for source in (*root.glob("kernels/*/kernel.cl"), root / "host_src/app/main.c"):
        with source.open("a") as file:
            file.write("int edited(void) { return 1; }\n")
    yield from commands(AFTER_EDITS)


def main() -> None:
    times: dict[str, dict[str, float]] = {}
    names = sys.argv[1:] or list(SIZES)
    with ExitStack() as stack:
        top, server = start_lab(stack)
        # What is built once for all projects, and the driver's first compile, are not timed.
        make_project(top / "warm", SIZES["tiny"], server.at)
        invoke(top / "warm", "test", "probe", "tune")
        for name in names:
            make_project(top / name, SIZES[name], server.at)
            for work, do in steps(top / name, SIZES[name], server.at):
                began = time.perf_counter()
                do()
                seconds = times.setdefault(work, {})[name] = time.perf_counter() - began
                print(f"{name}: {work}: {seconds:.2f} s", file=sys.stderr)
            shutil.rmtree(top / name)
    print(f"| work | {', s | '.join(names)}, s | last over the one before |")
    print(f"{'| --- ' * (len(names) + 2)}|")
    for work, by_size in times.items():
        taken = list(by_size.values())
        growth = f"{taken[-1] / taken[-2]:.1f}x" if taken[1:] else ""
        print(f"| {work} | {' | '.join(f'{each:.2f}' for each in taken)} | {growth} |")


if __name__ == "__main__":
    main()
