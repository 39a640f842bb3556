"""probe, ldd and doctor as users type them."""

import json
import re
import subprocess

import pytest

from tests.support import mali
from tests.support.doctor import Bench

CLINFO = {
    "name": "NAME",
    "vendor": "VENDOR",
    "version": "VERSION",
    "profile": "PROFILE",
    "compute_units": "MAX_COMPUTE_UNITS",
    "max_work_group": "MAX_WORK_GROUP_SIZE",
    "max_work_items": "MAX_WORK_ITEM_SIZES",
    "global_memory": "GLOBAL_MEM_SIZE",
    "max_allocation": "MAX_MEM_ALLOC_SIZE",
    "local_memory": "LOCAL_MEM_SIZE",
    "constant_memory": "MAX_CONSTANT_BUFFER_SIZE",
    "extensions": "EXTENSIONS",
}


def test_probe_and_cl_info_agree_with_clinfo_and_a_change_is_shown(project, tmp_path):
    driver = tmp_path / "libmali.so.1"
    driver.symlink_to(mali.blob())
    env = mali.environment(tmp_path, driver) | {"POCL_MEMORY_LIMIT": "1"}
    raw = subprocess.check_output(["/usr/bin/clinfo", "--raw"], env=project.env | env, text=True)
    theirs = dict(re.findall(r"CL_DEVICE_(\w+) +(.*)", raw))
    (record,) = project.invoke("probe", "--at", "local", "--json", env=env).records
    device = record["platforms"]["opencl"][0]["devices"][0]
    for key, name in CLINFO.items():
        ours = device[key] if isinstance(device[key], list) else str(device[key]).split()
        assert list(map(str, ours)) == theirs[name].split(), key
    assert len(theirs["EXTENSIONS"]) > 512
    assert (device["type"], device["listed_as"], device["available"]) == ("GPU", ["ALL", "GPU"], 1)
    assert record["changes"] == []

    listed = project.invoke("run", "--board", "local", "--program", "cl_info", "validate", env=env)
    assert "256 x 16 x 1" in listed.stdout and theirs["EXTENSIONS"].strip() in listed.stdout

    project.write("boards/big.toml", 'extends = "local"\n[opencl]\nmax_work_group = 512')
    driver.unlink()
    driver.symlink_to(mali.blob(ddk="r14p0"))
    later = project.invoke("probe", "--board", "big", env=env).stdout
    assert "LESS: opencl max_work_group is 256, not 512" in later
    assert re.search(r"device 0.0 version: .*r18p0.* -> .*r14p0", later)


def test_a_case_is_saved_without_secrets_and_diagnosed_with_no_board(project, dropbear, tmp_path):
    bench = Bench(tmp_path, None, None, None)
    program = bench.program("app", bench.library("lib/libone.so"))
    env = {"CROSSKERN_SSH_CONFIG": str(dropbear.ssh_config)}
    words = ("--at", dropbear.at, "--binary", program, "--env", "MALI_TOKEN=s3cret", "--json")
    (live,) = project.invoke("doctor", *words, "--save", "case.json", code=1, env=env).records
    assert [finding["code"] for finding in live["findings"]] == ["library-off-path"]
    assert {*live["findings"][0]} == {"code", "severity", "summary", "evidence", "fix"}
    text = (project.root / "case.json").read_text()
    assert "s3cret" not in text
    project.write("mailed.json", b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    (saved,) = project.invoke("doctor", "--from", "mailed.json", "--json", code=1).records
    assert saved["findings"] == live["findings"]

    shown = project.invoke("ldd", *words[:4], code=1, env=env).stdout
    assert "libone.so  NOT FOUND" in shown and "ld.so.cache: not listed" in shown
    (fixed,) = project.invoke("doctor", *words, "--fix", env=env).records
    assert [finding["severity"] for finding in fixed["findings"]] == ["warning"]
    launcher = re.search("through `(.*?)`", fixed["findings"][0]["fix"])[1]
    assert subprocess.run([launcher]).returncode == 0
    assert "removed the launchers" in project.invoke("doctor", *words[:2], "--undo", env=env).stdout


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["doctor", "--from", "newer.json"], "upgrade crosskern"),
        (["doctor", "--from", "cut.json"], "not a whole file of facts"),
        (["doctor", "--from", "cut.json", "--fix"], "cannot be combined"),
        (["doctor", "--at", "local", "--pid", "99999999"], "no process 99999999"),
        (["ldd", "--at", "local"], "--binary"),
    ],
)
def test_bad_input(project, words, said):
    project.write("newer.json", json.dumps({"format": 99, "facts": []}))
    project.write("cut.json", '{"format": 1, "facts": {')
    assert said in project.invoke(*words, code=2).stderr
