"""`invoke build` beside an empty invoke task and ninja alone, on small and large projects."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from pathlib import Path

from benchmarks.network import medians
from crosskern.build.ninja import installed_program
from crosskern.places import BUNDLED

BOARD = "rk3288"
PROGRAMS, SOURCES, REPEATS = 100, 500, 7
TASKS = "from crosskern.tasks import ns\n"
EMPTY_TASKS = "from invoke import task\n@task\ndef empty(context):\n    pass\n"

edits = count()


def run(folder: Path, *command: str) -> None:
    env = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    subprocess.run(command, cwd=folder, env=env, check=True, capture_output=True)


def invoke(folder: Path, *words: str) -> None:
    run(folder, sys.executable, "-m", "invoke", *words)


def write(path: Path, text: str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def edit(path: Path) -> None:
    with path.open("a") as file:
        file.write(f"/* {next(edits)} */\n")


def kernel_project(root: Path, programs: int) -> tuple[Path, Path]:
    """The file that a user edits, and the one that ninja then sees change."""
    for number in range(programs):
        shutil.copytree(BUNDLED / "kernels/vector_add", root / f"kernels/add{number}")
    return root / "kernels/add0/kernel.cl", root / f"build/{BOARD}/add0/add0_code.inc"


def custom_project(root: Path, sources: int) -> tuple[Path, Path]:
    for number in range(1, sources):
        text = f'#include <stdio.h>\nint part{number}(void) {{ return puts("{number}"); }}\n'
        write(root / f"host_src/app/part{number}.c", text)
    main = write(root / "host_src/app/main.c", "int main(void) { return 0; }\n")
    return main, main


def rows(top: Path, name: str, make: Callable[[Path], tuple[Path, Path]]) -> Iterator[list[str]]:
    root = write(top / name / "tasks.py", TASKS).parent
    source, compiled = make(root)
    build = partial(invoke, root, "build", "--board", BOARD)
    ninja = partial(run, root / "build" / BOARD, installed_program("ninja"))
    began = time.perf_counter()
    build()
    yield [name, "first build", f"{(time.perf_counter() - began) * 1000:,.0f}", "", "", ""]

    ours, empty = medians([build, partial(invoke, top / "empty", "empty")], REPEATS)
    peer = ["an empty invoke task", f"{empty:.0f}", f"{ours / empty:.1f}x"]
    yield [name, "no change", f"{ours:.0f}", *peer]

    # The second `build` is not shown: it takes up what ninja did behind its back.
    turns = [partial(edit, source), build, partial(edit, compiled), ninja, build]
    _, ours, _, alone, _ = medians(turns, REPEATS)
    yield [
        name,
        "one edit",
        f"{ours:.0f}",
        "ninja alone",
        f"{alone:.0f}",
        f"{ours - alone:+.0f} ms",
    ]


def main() -> None:
    projects = {
        "1 kernel program": partial(kernel_project, programs=1),
        f"{PROGRAMS} kernel programs": partial(kernel_project, programs=PROGRAMS),
        f"{SOURCES} source files": partial(custom_project, sources=SOURCES),
    }
    print(f"| project | work | crosskern, ms | beside | ms | difference |\n{'| --- ' * 6}|")
    with tempfile.TemporaryDirectory() as folder:
        top = Path(folder)
        write(top / "empty/tasks.py", EMPTY_TASKS)
        # The target's libc and runtime are built once for all projects, and are not timed.
        warm = write(top / "warm/tasks.py", TASKS).parent
        invoke(warm, "build", "--board", BOARD, "--program", "vector_add")
        for name, make in projects.items():
            for row in rows(top, name, make):
                print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
