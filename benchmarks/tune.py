"""`tune` beside Kernel Tuner on the same space and device: `python -m benchmarks.tune [nvidia]`.

Both check every configuration. Cold means a kernel that no compiler's cache has seen.
"""

import json
import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.build import TASKS, write
from benchmarks.gpu.opencl import nvidia_queue, pocl_queue

PROGRAM = Path(__file__).with_name("tune_program")
SPACES = {
    "2 builds, 12 launch sizes each": {"RUN": [4, 8], "WIDE": [8, 16, 32, 64], "HIGH": [1, 2, 4]},
    "8 builds, 1 launch size": {"RUN": list(range(1, 9)), "WIDE": [32], "HIGH": [2]},
}
WARM_REPEATS = 3


def timed(root: Path, *words: str) -> tuple[dict, float]:
    began = time.perf_counter()
    done = subprocess.run([sys.executable, *words], cwd=root, capture_output=True, text=True)
    assert not done.returncode, done.stdout + done.stderr
    return json.loads(done.stdout.splitlines()[-1]), time.perf_counter() - began


def copy_program(folder: Path, space: dict) -> Path:
    shutil.copytree(PROGRAM, folder, dirs_exist_ok=True)
    with (folder / "program.toml").open("a") as manifest:
        manifest.write("[tune]\n" + "".join(f"{name} = {space[name]}\n" for name in space))
    for name in ("kernel.cl", "kernel.cu"):
        with (folder / name).open("a") as kernel:
            kernel.write(f"enum {{ NEW_{os.urandom(6).hex()} }};\n")
    return folder


def compare(top: Path, where: list[str], api: str, platform: int) -> None:
    root = write(top / "tasks.py", TASKS).parent
    for name, space in SPACES.items():
        size = math.prod(map(len, space.values()))
        copy_program(root / "kernels/smooth", space)
        script = str(copy_program(top / "peer", space) / "kernel_tuner_search.py")
        timed(root, "-m", "invoke", "deploy", *where, "--api", api, "--json")
        for cache, repeats in (("cold", 1), ("warm", WARM_REPEATS)):
            turns = []
            for _ in range(repeats):
                shutil.rmtree(root / "tuned", ignore_errors=True)
                peer, peer_whole = timed(root, script, api, str(platform), json.dumps(space))
                ours, whole = timed(root, "-m", "invoke", "tune", *where, "--api", api, "--json")
                assert peer["tried"] == sum(t["status"] == "fine" for t in ours["tried"]) == size
                turns.append((peer["seconds"], ours["seconds"], peer_whole, whole))
            peer, ours, peer_whole, whole = (
                sorted(each)[repeats // 2] for each in zip(*turns, strict=True)
            )
            print(
                f"| {api} | {name} | {cache} | {size / peer:.1f} | {size / ours:.1f} |"
                f" {peer / ours:.1f}x | {peer_whole:.1f} | {whole:.1f} |",
                flush=True,
            )


def main() -> None:
    import pyopencl

    nvidia = sys.argv[1:] == ["nvidia"]
    device = (nvidia_queue() if nvidia else pocl_queue()).device
    platform = pyopencl.get_platforms().index(device.platform)
    where = ["--board", "x86-nvidia" if nvidia else "local", "--at", "local"]
    print(f"{device.name}\n")
    print(
        "| API | space | cache | Kernel Tuner, a second | crosskern, a second | ratio |"
        f" Kernel Tuner, whole command, s | crosskern, s |\n{'| --- ' * 8}|"
    )
    for api in ("cuda", "opencl") if nvidia else ("opencl",):
        with tempfile.TemporaryDirectory() as folder:
            compare(Path(folder), [*where, "--device", device.name], api, platform)


if __name__ == "__main__":
    main()
