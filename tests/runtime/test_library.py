"""libNAME from C."""

import os
import re
import subprocess

import numpy as np
import pytest

from crosskern.build.render import RUNTIME_INCLUDE
from crosskern.pipeline import building
from crosskern.pipeline.workspace import Workspace
from crosskern.project import Project
from tests.runtime.hosts import HERE, NO_LEAK_CHECK


def test_an_application_uses_every_call(host_of, where):
    host = host_of("sampler", where)
    application = host.link("application", HERE / "application.c", f"-DWITH_{host.api.upper()}")
    done = host.run(host.folder / "cache", executable=application, text=True, timeout=120)
    assert not done.stdout + done.stderr
    assert done.returncode == 0


@pytest.fixture(scope="module")
def two_libraries(tmp_path_factory):
    """vector_add for OpenCL and equalize for CUDA, as `build` makes them, and a libcuda."""
    folder = tmp_path_factory.mktemp("libraries")
    (folder / "boards").mkdir()
    (folder / "boards/one-sm.toml").write_text('extends = "x86-nvidia"\n[cuda]\nsms = [90]\n')
    workspace, built = Workspace(Project(folder)), []
    for board, name in (("local", "vector_add"), ("one-sm", "equalize")):
        target = workspace.target(board)
        built.append(building.build(target, target.program(name)))
    declared = (RUNTIME_INCLUDE / "runtime/cuda_driver.h").read_text()
    names = set(re.findall(r"^CUresult (\w+)", declared, re.M)) - {"cuInit"}
    rest = [f"-Wl,--defsym={name}=cuInit" for name in sorted(names)]
    command = ["gcc", "-shared", "-fPIC", HERE / "absent_gpu.c", *rest]
    subprocess.run([*command, "-o", folder / "libcuda.so.1"], check=True)
    return folder, built


@pytest.mark.parametrize("kind", [0, 1], ids=["static", "shared"])
def test_libraries_for_two_apis_link_into_one_program(two_libraries, kind):
    folder, built = two_libraries
    places = [artifact.executable.parent for artifact in built]
    command = ["gcc", "-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]
    command += [HERE / "two_libraries.c", *(f"-I{place}" for place in places)]
    command += [*(artifact.libraries[kind] for artifact in built), f"-L{folder}"]
    subprocess.run(
        [*command, "-l:libOpenCL.so.1", "-l:libcuda.so.1", "-o", folder / "both"], check=True
    )
    env = {"LD_LIBRARY_PATH": ":".join(map(str, [folder, *places]))}
    for says, meaning in (("100", "found no GPU"), ("34", "the toolkit's stub")):
        done = subprocess.run(
            folder / "both", env=os.environ | env | {"CUDA_SAYS": says}, capture_output=True
        )
        assert re.fullmatch(f"2 .*{meaning}.*\nhint: .*\nsum 5 \n", done.stdout.decode())
        assert not done.stderr


def test_a_shared_library_exports_only_its_own_names_and_cannot_print_or_exit(two_libraries):
    for artifact in two_libraries[1]:
        symbols = subprocess.check_output(["nm", "-D", artifact.libraries[1]], text=True)
        defined = re.findall(r" [A-TV-Z] (\w+)", symbols)
        assert {name.rpartition("_open")[0] for name in defined} == {"", artifact.name}
        assert all(name.startswith((artifact.name, "_")) for name in defined)
        assert not re.search(r" U (_?exit|abort|f?printf|f?puts|perror|stderr)\b", symbols)


def test_the_example_feeds_frames_through_mapped_buffers(tmp_path):
    import cv2

    target = Workspace(Project(tmp_path)).target("local")
    archive = building.build(target, target.program("equalize")).libraries[0]
    flags = ["-Wall", "-Wextra", "-Werror", "-fsanitize=address,undefined", f"-I{archive.parent}"]
    source = HERE.parents[1] / "examples/c_frames/frames.c"
    command = ["gcc", *flags, source, archive, "-l:libOpenCL.so.1", "-o", tmp_path / "frames"]
    subprocess.run(command, check=True)
    frames = np.random.default_rng(0).integers(90, 140, (3, 31, 45), "u1")
    done = subprocess.run(
        [tmp_path / "frames", "45", "31"],
        input=frames.tobytes() + b"a part of a frame",
        capture_output=True,
        env=os.environ | NO_LEAK_CHECK,
    )
    assert done.stdout == b"".join(cv2.equalizeHist(frame).tobytes() for frame in frames)
    assert (done.returncode, b"frame 4 has 17 bytes" in done.stderr) == (1, True)
