"""Start-up beside an empty invoke task, and the peak memory beside 100 MB plus 3x the data."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.build import EMPTY_TASKS, TASKS, invoke, write
from benchmarks.network import medians
from tests.support.ssh import ssh_server

REPEATS = 21
# ru_maxrss would also count the children, and the parent's memory before the exec.
PEAK_TASKS = (
    TASKS
    + """
import atexit, re
status = lambda: open("/proc/self/status").read()
atexit.register(lambda: print(re.search(r"VmHWM:\\s*(\\d+)", status())[1]))
"""
)


def peak_megabytes(root: Path, *words: str) -> float:
    command = [sys.executable, "-m", "invoke", *words]
    done = subprocess.run(command, cwd=root, check=True, capture_output=True, text=True)
    return int(done.stdout.split()[-1]) * 1024 / 1e6


def start_up(top: Path) -> None:
    empty = write(top / "empty/tasks.py", EMPTY_TASKS).parent
    root = write(top / "project/tasks.py", TASKS).parent
    commands = {"--list": 1.5, "build --board rk3288 --program equalize": 2.5}
    turns = [partial(invoke, root, *words.split()) for words in commands]
    turns.append(partial(invoke, empty, "empty"))
    medians(turns, 1)
    *ours, peer = medians(turns, REPEATS)
    print(f"| invoke | ms | an empty task, ms | ratio | allowed |\n{'| --- ' * 5}|")
    for (words, allowed), ms in zip(commands.items(), ours, strict=True):
        print(f"| `{words}` | {ms:.0f} | {peer:.0f} | {ms / peer:.2f}x | {allowed}x |", flush=True)


def memory(top: Path, at: str) -> None:
    root = write(top / "memory/tasks.py", PEAK_TASKS).parent
    print(f"\n| invoke | input and output, MB | peak, MB | allowed, MB |\n{'| --- ' * 4}|")
    for shape in ((1080, 1920), (10_000, 10_000)):
        image = np.random.default_rng(0).integers(30, 200, shape, dtype="u1")
        np.save(root / "src.npy", image)
        data = 2 * image.nbytes / 1e6
        for tasks in ("run validate", "bench"):
            first, *rest = tasks.split()
            where = ["--board", "local", "--at", at, "--program", "equalize"]
            peak = peak_megabytes(root, first, *where, "--input", "src=src.npy", *rest)
            print(f"| `{tasks}` | {data:.0f} | {peak:.0f} | {100 + 3 * data:.0f} |", flush=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, ssh_server("openssh") as server:
        os.environ["CROSSKERN_SSH_CONFIG"] = str(server.ssh_config)
        start_up(Path(folder))
        memory(Path(folder), server.at)


if __name__ == "__main__":
    main()
