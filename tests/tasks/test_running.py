"""run, validate and test on the workstation's own OpenCL device."""

import json
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

from tests.support.programs import SCALE, TOTAL, add, edit

RUN = ["run", "--board", "local"]
IMAGE = np.arange(35, dtype="u1").reshape(5, 7)


@pytest.fixture
def scale(project):
    Image.fromarray(IMAGE).save(project.root / "in.png")
    return add(project, "scale", SCALE)


def contents(folder):
    return {str(path): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_run_is_saved_and_judged_on_the_inputs_that_it_had(scale):
    notes = scale.write("out dir/notes.txt", "mine")
    settings = ["--set", "gain=3", "--set", "GROUP=8"]
    ran = scale.invoke(*RUN, "--input", "src=in.png", *settings, "--out", "out dir", "--json")
    [record] = ran.records
    assert {
        "task": "run",
        "board": "local",
        "ok": True,
        "program": "scale",
    }.items() <= record.items()
    assert (record["api"], record["emulated"], bool(record["device"])) == ("opencl", False, True)
    assert (np.load(notes.with_name("dst.npy")) == IMAGE * 3.0).all()
    saved = json.loads(notes.with_name("result.json").read_text())
    assert (saved["format"], saved["files"], saved["tune"]) == (
        1,
        ["dst.npy", "dst.png"],
        {"GROUP": 8},
    )
    assert notes.read_text() == "mine"

    (scale.root / "in.png").unlink()
    assert "35 values match" in scale.invoke("validate").stdout
    np.save(notes.with_name("dst.npy"), (IMAGE * 3 + (IMAGE == 9)).astype("f4"))
    [record] = scale.invoke("validate", "--json", code=1).records
    assert (record["mismatches"][0]["count"], record["opinion"]["agrees_with"]) == (1, "reference")
    assert "[1, 2]" in record["error"]
    assert notes.with_name("report.html").is_file()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "code", "told"),
    [
        (["run", "--input", "src=missing.png"], 2, "no file missing.png"),
        (["run", "--set", "gain=-1", "--timeout", "1"], 6, "scale"),
        (["deploy", "--at", "127.0.0.1:1", "run"], 4, "refused"),
    ],
)
def test_a_failed_run_leaves_earlier_results_whole_and_never_judged(scale, words, code, told):
    scale.invoke(*RUN, "validate")
    before = contents(scale.root / "results")
    assert told in scale.invoke(*words, code=code).stderr
    assert contents(scale.root / "results") == before
    assert "last run of 'scale' on local failed" in scale.invoke("validate", code=2).stderr


@pytest.mark.slow
def test_an_edit_is_never_stale(scale):
    assert "has not run" in scale.invoke("validate", "--board", "local", code=2).stderr
    scale.invoke(*RUN)
    edit(scale, "kernels/scale/kernel.cl", "* g;", "* g + 1;")
    assert "has changed since" in scale.invoke("validate").stderr
    scale.invoke("run", "--deployed", "validate")
    assert "35 of 35" in scale.invoke("run", "validate", code=1).stdout
    edit(scale, "kernels/scale/kernel.cl", "+ 1;", "+ oops;")
    assert "kernels/scale/kernel.cl:6" in scale.invoke("run", code=3).stderr


def test_an_output_never_replaces_the_users_input(scale):
    picture = scale.root / "dst.png"
    picture.write_bytes(before := (scale.root / "in.png").read_bytes())
    assert (
        "would replace" in scale.invoke(*RUN, "--input", "src=dst.png", "--out", ".", code=2).stderr
    )
    assert picture.read_bytes() == before


@pytest.mark.slow
def test_a_sequence_carries_state_and_keeps_the_frames_that_finished(project):
    add(project, "total", TOTAL)
    for index in (1, 2, 10):
        np.save(project.root / f"f{index}.npy", np.full(4, index))
    assert (
        "all 3 frames are right"
        in project.invoke(*RUN, "--input", "step=f*.npy", "validate").stdout
    )
    results = project.root / "results/local/total"
    assert [np.load(path)[0] for path in sorted(results.glob("*/sum.npy"))] == [1, 3, 13]

    np.save(project.root / "f3.npy", np.ones(5))
    assert "another size" in project.invoke("run", "--input", "step=f*.npy", code=2).stderr
    assert len(list(results.glob("0*/sum.npy"))) == 3
    assert len(list(results.glob("incomplete/*/sum.npy"))) == 2
    project.invoke("run", "--input", "step=f1.npy")
    assert sorted(path.name for path in results.iterdir()) == ["result.json", "sum.npy"]


@pytest.mark.slow
def test_test_takes_a_tune_value_and_tells_one_error_once(scale):
    refused = scale.invoke("test", "--board", "local", "--set", "GROUP=100000", code=None)
    assert refused.code
    assert "100000" in refused.output.replace(",", "")
    edit(scale, "kernels/scale/reference.py", '"dst"', '"dts"')
    told = scale.invoke("test", "--set", "GROUP=8", code=2).stdout
    assert (told.count("'dts'"), told.count("--case 1 --set GROUP=8")) == (1, 1)
    assert "case 2 failed in the same way as case 1" in told


def test_test_goes_through_every_program_and_writes_junit(scale):
    add(scale, "total", TOTAL)
    edit(scale, "kernels/scale/reference.py", "src * float(gain)", "src * 2.0")
    ran = scale.invoke("test", "--board", "local", "--seed", "5", "--junit", "ci/j.xml", code=1)
    assert "1 passed, 1 failed" in ran.stdout
    suite = ElementTree.parse(scale.root / "ci/j.xml").getroot()
    assert (suite.get("tests"), suite.get("failures")) == ("3", "1")
    rerun = ran.stdout.partition("rerun: invoke ")[2].splitlines()[0]
    [record] = scale.invoke(*rerun.split(), "--json", code=1).records
    assert [case["case"] for case in record["cases"]] == [2]
    assert record["cases"][0]["summary"].split(":")[-1] in ran.stdout


@pytest.mark.slow
def test_a_fleet_goes_on_past_a_dead_board_and_points_out_the_odd_one(scale, sshd):
    scale.env["CROSSKERN_SSH_CONFIG"] = str(sshd.ssh_config)
    for name, at in {"a": "local", "b": sshd.at, "c": "local", "dead": "127.0.0.1:1"}.items():
        env = 'env = { POCL_DEVICES = "basic" }' * (name == "c")
        scale.write(f"boards/lab-{name}.toml", f'extends = "local"\nat = "{at}"\n[deploy]\n{env}')
    ran = scale.invoke("deploy", "--board", "lab-*", "test", "--junit", "j.xml", code=4)
    table = [line.split() for line in ran.stdout.splitlines() if line.startswith("lab-")]
    assert table == [["lab-a", "ok"], ["lab-b", "ok"], ["lab-c", "ok"], ["lab-dead", "unreachable"]]
    assert "driver differs on lab-c" in ran.stdout
    suites = ElementTree.parse(scale.root / "j.xml").getroot()
    assert [(s.get("tests"), s.get("errors")) for s in suites] == [("2", "0")] * 3 + [("1", "1")]
