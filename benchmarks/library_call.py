"""A call through libvector_add beside hand-written host code for the same kernel.

python -m benchmarks.library_call [--board x86-nvidia] [--api cuda]
"""

import argparse
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from crosskern.build.render import RUNTIME_INCLUDE
from crosskern.pipeline import building
from crosskern.pipeline.workspace import Workspace
from crosskern.program.kinds import KernelProgram
from crosskern.project import Project

SOURCE = Path(__file__).with_name("library_call_c") / "main.c"
SIZES = (1024, 1920 * 1080 // 4)


def build(folder: Path, board: str, api: str) -> list[Path]:
    """The timing program, and the kernel that its hand-written side loads."""
    target = Workspace(Project(folder)).target(board, api=api)
    program = target.program("vector_add")
    assert isinstance(program, KernelProgram)
    api, tune = target.api_for(program), building.tune_values(target, program)
    archive = building.build(target, program).libraries[0]
    (folder / "code").write_bytes(building.kernel_code(target, program, tune))
    flags = ["-O2", f"-I{archive.parent}", f"-I{RUNTIME_INCLUDE}", f"-DWITH_{api.upper()}"]
    flags += ["-DCL_TARGET_OPENCL_VERSION=120", f"-DVECTOR_ADD_GROUP={tune['GROUP']}"]
    driver = "-l:libcuda.so.1" if api == "cuda" else "-l:libOpenCL.so.1"
    subprocess.run(["gcc", *flags, SOURCE, archive, driver, "-o", folder / "timer"], check=True)
    return [folder / "timer", folder / "code"]


def rows(command: list[Path]) -> Iterator[str]:
    for size in SIZES:
        device, *lines = subprocess.check_output([*command, str(size)], text=True).splitlines()
        for case, count, *times in (line.split("\t") for line in lines):
            ours, theirs = map(float, times)
            figures = f"{ours:.2f} | {theirs:.2f} | {ours / theirs - 1:+.1%}"
            yield f"| {device} | {case} | {int(count):,} | {figures} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--board", default="local")
    parser.add_argument("--api", default="")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        command = build(Path(folder), arguments.board, arguments.api)
        print("| Device | Call | Floats | Library, us | By hand, us | Difference |")
        print("| --- | --- | --- | --- | --- | --- |")
        print(*rows(command), sep="\n")


if __name__ == "__main__":
    main()
