"""The examples and `events`, on each kind of device."""

import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest

EXAMPLES = Path(__file__).parents[2] / "examples" / "kernels"
NAMES = ["background", "corners", "gaussian_blur", "nv12_to_rgb"]
NVIDIA = ["--board", "x86-nvidia", "--at", "local", "--api"]
PLACES = [
    pytest.param(["--board", "local"], id="local"),
    pytest.param(
        ["--board", "rk3288", "--at", "emulator"], id="rk3288", marks=pytest.mark.emulator
    ),
    pytest.param([*NVIDIA, "opencl"], id="nvidia-opencl", marks=pytest.mark.gpu),
]

pytestmark = pytest.mark.slow


@pytest.fixture
def examples(project):
    shutil.copytree(EXAMPLES, project.root / "kernels")
    return project


@pytest.mark.parametrize("place", [*PLACES, pytest.param([*NVIDIA, "cuda"], marks=pytest.mark.gpu)])
def test_every_example_passes(examples, place):
    records = examples.invoke("test", *place, "--json").records
    assert [record["program"] for record in records] == NAMES


def test_every_example_builds_as_cuda_for_a_jetson(examples):
    assert len(examples.invoke("build", "--board", "jetson-orin", "--json").records) == len(NAMES)


@pytest.mark.parametrize("place", PLACES)
def test_events_reports_every_way_to_wait(project, place):
    ran = project.invoke("run", "--program", "events", *place, "--timeout=300", "validate")
    assert ran.stdout.count("complete\n") == 5


def test_a_raw_frame_with_a_pitch_and_what_does_not_fit_it(examples):
    frame = np.random.default_rng(0).integers(0, 256, (72, 80), dtype="u1")
    frame.tofile(examples.root / "frame.NV12")

    def run(width=64, height=48, **expected):
        sizes = {"width": width, "height": height, "pitch": 80, "out_width": 64, "out_height": 48}
        settings = [word for name in sizes for word in ("--set", f"{name}={sizes[name]}")]
        words = ["--board", "local", "--program", "nv12_to_rgb", "--input", "frame=frame.NV12"]
        return examples.invoke("run", *words, *settings, "--out", "out", **expected)

    run()
    expected = cv2.cvtColor(frame[:, :64].copy(), cv2.COLOR_YUV2RGB_NV12)
    assert (np.load(examples.root / "out/rgb.npy") == expected).all()
    assert "5,760" in run(height=50, code=2).stderr
    assert "needs width <= pitch" in run(width=82, code=2).stderr


def test_a_list_that_overflows_is_an_error(examples):
    ran = examples.invoke(
        "run", "--board", "local", "--program", "corners", "--set", "most=2", code=5
    )
    assert "xy" in ran.stderr
    assert not list(examples.root.glob("results/**/xy.npy"))
