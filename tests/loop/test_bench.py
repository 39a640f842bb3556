import json
import shutil

import pytest

from crosskern.pipeline.benching import COPY
from crosskern.tuning.sensors import Reading, movements, read_sensors
from crosskern.tuning.spread import Spread
from tests.support import mali
from tests.support.programs import SCALE, add, edit

QUICKLY = ("bench", "--seconds", 0.05)
DAWDLE = "for (volatile int i = 0; i < 5000; i++) {}\n    if (x < w"


@pytest.mark.slow
def test_a_regression_fails_and_leaves_the_baseline_alone(project):
    add(project, "scale", SCALE)
    [first] = project.invoke(*QUICKLY, "--board", "local", "--save", "t.json", "--json").records
    for part in ("kernel", "transfer", "total"):
        assert 0 <= first[part]["low"] <= first[part]["median"] <= first[part]["high"]
    assert first["bytes"] == 20 * 33 * (1 + 4), "of the biggest case"
    assert first["bandwidth"] == pytest.approx(first["bytes"] / first["kernel"]["median"])
    assert first["copy_rate"] > 0
    saved = (project.root / "t.json").read_text()
    assert json.loads(saved)["measurements"][0]["kernel"] == first["kernel"]

    edit(project, "kernels/scale/kernel.cl", "if (x < w", DAWDLE)
    ran = project.invoke(*QUICKLY, "--baseline", "t.json", "--save", "t.json", code=1)
    assert "REGRESSION: the kernel time rose" in ran.stdout
    assert (project.root / "t.json").read_text() == saved

    ran = project.invoke(*QUICKLY, "--baseline", "t.json", "--tolerance", 1e9)
    assert "no slower than t.json" in ran.stdout
    ran = project.invoke(*QUICKLY, "--baseline", "t.json", "--case", 1, code=2)
    assert "the baseline has" in ran.output
    assert "not a baseline" in project.invoke(*QUICKLY, "--save", "tasks.py", code=2).output


@pytest.mark.emulator
def test_an_emulated_time_never_passes_for_a_boards(project, emulated_board):
    where = ("--board", "rk3288", "--program", "vector_add")
    ran = project.invoke(*QUICKLY, *where, "--at", "emulator", "--save", "t.json")
    assert "on the emulated rk3288" in ran.stdout
    assert "say nothing about a board's" in ran.stdout
    assert "bandwidth" not in ran.stdout
    ran = project.invoke(*QUICKLY, *where, "--at", "local", "--baseline", "t.json", code=2)
    assert "never compared with a board's" in ran.output


@pytest.mark.emulator
def test_the_clock_and_temperature_come_from_sysfs(fresh_board):
    assert read_sensors(fresh_board.transport, "Mali-T760") == Reading()
    zones = "/sys/class/thermal/thermal_zone"
    fresh_board.put(
        {
            f"{zones}0/type": "soc-thermal\n",
            f"{zones}0/temp": "41000\n",
            f"{zones}1/type": "gpu_thermal\n",
            f"{zones}1/temp": "57500\n",
        }
    )
    fresh_board.run((mali.HERE / "kernel_side.sh").read_text())
    assert read_sensors(fresh_board.transport, "Mali-T760") == Reading(600, 57.5)


@pytest.mark.slow
def test_the_first_large_case_is_the_one_that_is_timed(project):
    add(project, "scale", SCALE)
    edit(project, "kernels/scale/reference.py", 'dtype="u1")}', 'dtype="u1"), "large": True}')
    ran = project.invoke("tune", "--board", "local", "--set", "GROUP=16")
    assert "timing case 1 of scale" in ran.stderr
    assert "height=5 width=7" in ran.stdout


def test_only_a_rise_beyond_the_tolerance_and_the_spread_counts():
    steady = Spread.of([1.0, 1.01, 1.02])
    assert Spread.of([1.2, 1.21, 1.22]).exceeds(steady, 0.1)
    assert not Spread.of([1.05, 1.06, 1.07]).exceeds(steady, 0.1)
    assert not Spread.of([0.5, 1.2, 1.9]).exceeds(steady, 0.1)


def test_a_clock_or_temperature_that_moved_is_noted():
    assert movements([Reading(600, 50), Reading(600, 52), Reading()], "since") == []
    assert movements([Reading(600, 70), Reading(600, 85), Reading(400, 85)], "since") == [
        "the GPU's clock moved since: 600, then 400 MHz",
        "the GPU's temperature moved since: 70, then 85 C",
    ]


def test_the_copy_kernel_builds_for_cuda(project):
    shutil.copytree(COPY.folder, project.root / "kernels/copy")
    assert project.invoke("build", "--board", "jetson-orin", "--json").records[0]["ok"]
