import runpy
from pathlib import Path

import numpy as np
import pytest

from crosskern.build.cuda import compile_kernels
from crosskern.build.kernel_source import kernel_source
from crosskern.places import BUNDLED
from crosskern.project import Project

MANIFEST = """
[inputs]
src = "i32[n]"

[outputs]
dst = "i32[n]"

[tune]
T = [3, 5]
UNUSED = [1, 2]

[[steps]]
kernel = "work"
args = ["src", "dst", "n"]
global = ["n"]
"""


@pytest.fixture(scope="session")
def reference():
    """What a bundled program's reference.py defines."""
    return lambda name: runpy.run_path(str(BUNDLED / "kernels" / name / "reference.py"))


@pytest.fixture(scope="session")
def douglas_peucker():
    """The kept frames by the plain rule, in float64."""

    def simplify(frames, error):
        frames = np.asarray(frames, np.float64)
        kept, segments = {0, len(frames) - 1}, [(0, len(frames) - 1)]
        while segments:
            start, end = segments.pop()
            p, d = frames[start + 1 : end] - frames[start], frames[end] - frames[start]
            chord = np.linalg.norm(d)
            distances = np.linalg.norm(p - np.outer(p @ d, d) / (chord**2 or 1), axis=1)
            if distances.size and distances.max() > error * chord:
                split = start + 1 + int(distances.argmax())
                kept.add(split)
                segments += (start, split), (split, end)
        return sorted(kept)

    return simplify


@pytest.fixture(scope="session")
def wheels():
    """The folder of NVIDIA's wheels. Named in CROSSKERN_CUDA, it hides any other toolkit."""
    import nvidia

    return Path(next(iter(nvidia.__path__)))


@pytest.fixture
def compile_cuda(project, wheels, monkeypatch):
    """Compile one file as the kernel of a small program, with the wheels and an empty cache."""
    monkeypatch.setenv("CROSSKERN_CUDA", str(wheels))
    monkeypatch.setenv("CROSSKERN_CACHE", str(project.home))
    monkeypatch.chdir(project.root)
    project.write("boards/one-sm.toml", 'extends = "x86-nvidia"\n[cuda]\nsms = [90]\n')

    def compile_it(name, text, board="one-sm", more="", **tune):
        project.write("kernels/p/program.toml", MANIFEST + more)
        project.write(f"kernels/p/{name}", text)
        opened = Project(project.root)
        program = opened.program("p")
        source = kernel_source(program, "cuda")
        values = program.manifest.default_tune | tune
        return compile_kernels(program, opened.board(board), source, values)

    return compile_it
