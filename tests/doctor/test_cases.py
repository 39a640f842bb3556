"""Rules on saved facts. `stand-in-*` come from the emulated board with the stand-in libmali."""

import json
import random
import re
from pathlib import Path

import msgspec
import pytest
from msgspec.structs import replace

from crosskern.doctor import rules
from crosskern.doctor.case import Case
from crosskern.doctor.diagnosis import diagnose, what_works
from crosskern.doctor.facts import Node
from crosskern.doctor.saving import load_facts
from crosskern.doctor.system_plan import plan_system
from crosskern.errors import BadInput
from tests.support.doctor import faults, only

CASES = Path(__file__).with_name("cases")
EDITS = 20
GPU = "/sys/devices/platform/ffa30000.gpu"
LIB = "/usr/lib/arm-linux-gnueabihf"


def saved(name, *, without=(), files=(), said=None, **changes):
    """A saved board with some files gone or added, and perhaps other words from its driver."""
    facts = load_facts(CASES / f"{name}.json")
    kept = {path: node for path, node in facts.files.items() if not path.startswith(without)}
    if said is not None:
        changes["trials"] = {key: replace(each, output=said) for key, each in facts.trials.items()}
    return Case(replace(facts, files=kept, **changes)).with_files(dict(files))


def without_a_gpu(**changes):
    return saved("stand-in-without-node", **changes)


def test_what_is_no_fault():
    log = ("mali gpu: Error -22, no DT entry", "mali gpu: Device initialization Deferred")
    other_ddk = Node("file", text="r14p0-01rel0 (UK version 10.6)\n")
    case = saved(
        "stand-in-healthy",
        files={"/sys/module/midgard_kbase/version": other_ddk},
        kernel_log=(*log, "mali gpu: Probed as mali0"),
    )
    blob = case.drivers("opencl")[0]
    unflagged = replace(blob.node, elf=replace(blob.node.elf, float_abi=None))
    assert faults(case) == faults(case.with_files({blob.found.real: unflagged})) == []
    assert "ran a kernel on Mali-T760" in what_works(case)[0]


def test_g1_a_real_h100_whose_driver_no_icd_names():
    case = saved("h100-without-icd")
    assert "libnvidia-opencl.so.1 works, but no .icd file names it" in only(case, "icd-missing")
    assert "/etc/OpenCL/vendors/nvidia.icd" in [step.path for step in plan_system(case)]


def test_g4_no_device_node():
    assert "--device /dev/mali0" in only(without_a_gpu(), "device-node-missing")
    unloaded = without_a_gpu(without=("/sys/class/misc/", "/sys/module/"), kernel_log=None)
    assert "modprobe" in only(unloaded, "device-node-missing")


@pytest.mark.parametrize("driver", ["panfrost", "panthor"])
def test_g5_an_open_driver_holds_the_gpu(driver):
    bound = {f"{GPU}/driver": Node("link", f"../../../bus/platform/drivers/{driver}")}
    case = without_a_gpu(without=("/sys/class/misc/", "/sys/module/"), files=bound)
    assert f"blacklist {driver}" in only(case, "wrong-kernel-driver")


def test_g6_a_blob_for_another_revision_gives_way_to_the_right_one():
    case = saved("stand-in-of-another-revision")
    assert "than this Mali-T76x 4 cores r1p0" in only(case, "wrong-gpu-build")
    links = {step.path: step.content for step in plan_system(case)}
    assert links[f"{LIB}/libmali.so.1"].endswith("r1p0-gbm.so")


def test_a_blob_that_may_still_drive_the_display_keeps_its_links():
    case = saved("stand-in-of-another-revision", said="")
    only(case, "gpu-hidden")
    planned = {step.path: step for step in plan_system(case)}
    assert not [path for path in planned if "libmali" in path]
    assert any(step.content.endswith("r1p0-gbm.so\n") for step in planned.values())


def test_g7_another_interface_version():
    case = without_a_gpu(
        files={"/dev/mali0": Node("device", mode=0o660, gid=44)},
        said="file /dev/mali0 is not of a compatible version (user 10.6, kernel 11.7)\n",
    )
    assert "whose interface is 11.x" in only(case, "interface-mismatch")


@pytest.mark.parametrize(
    ("files", "line", "words"),
    [
        ({}, "Direct firmware load for mali_csffw.bin failed with error -2", "is missing"),
        (
            {"/lib/firmware/mali_csffw.bin": Node("file")},
            "Firmware header version 0.3 not understood: incompatible firmware",
            "does not suit",
        ),
    ],
)
def test_g8_firmware(files, line, words):
    case = without_a_gpu(
        files={**files, "/dev/mali0": Node("device", mode=0o660, gid=44)},
        kernel_log=("mali fb000000.gpu: Probed as mali0", f"mali fb000000.gpu: {line}"),
    )
    assert words in only(case, "firmware")


def test_g9_a_probe_that_failed():
    log = ("mali gpu: No IRQ resource at index 0", "mali gpu: Device initialization failed")
    case = without_a_gpu(without=("/sys/class/misc/",), kernel_log=log)
    assert "No IRQ resource" in only(case, "kernel-probe-failed")


def h100_for_cuda(**cuda):
    profile = saved("h100-without-icd").facts.profile
    profile = replace(profile, apis=("cuda",), cuda=replace(profile.cuda, **cuda))
    return saved("h100-without-icd", profile=profile)


def test_c1_code_for_another_sm():
    assert faults(h100_for_cuda()) == faults(h100_for_cuda(sms=(75,))) == []  # its PTX serves
    assert "sms = [90]" in only(h100_for_cuda(sms=(100,)), "wrong-sm")


def test_c2_an_old_driver():
    assert "needs CUDA 99" in only(h100_for_cuda(version="99.0"), "cuda-driver-old")


def test_every_finding_is_in_the_manual():
    sources = "".join(path.read_text() for path in Path(rules.__file__).parent.glob("*.py"))
    codes = set(re.findall(r'(?:error|warning|Finding|\))\(\s*"([a-z-]+)"', sources))
    manual = (CASES.parents[2] / "docs/findings.md").read_text()
    listed = set(re.findall(r"^\| `([a-z-]+)`", manual, re.MULTILINE))
    assert len(codes) > 40 and codes <= listed
    assert [code for code in listed if f'"{code}"' not in sources] == []


def edit_somewhere(tree, rng):
    key = rng.choice(list(tree) if isinstance(tree, dict) else range(len(tree)))
    value = tree[key]
    if value and isinstance(value, dict | list) and rng.random() < 0.85:
        edit_somewhere(value, rng)
    elif rng.random() < 0.5:
        del tree[key]
    else:
        others = {str: ["", "/", "..", "x y"], int: [0, -1, 159, 1 << 40], bool: [not value]}
        tree[key] = rng.choice(others.get(type(value), [type(value)()]))


@pytest.mark.parametrize("path", sorted(CASES.iterdir()), ids=lambda path: path.stem)
def test_a_case_that_was_edited_by_hand_is_diagnosed_or_refused(path, tmp_path):
    diagnosed = 0
    for seed in range(EDITS):
        rng, content = random.Random(seed), json.loads(path.read_text())
        for _ in range(4):
            edit_somewhere(content["facts"], rng)
        (tmp_path / "case.json").write_bytes(msgspec.json.encode(content))
        try:
            case = Case(load_facts(tmp_path / "case.json"))
        except BadInput:
            continue
        diagnosed += all(finding.summary for finding in diagnose(case))
        plan_system(case)
    assert diagnosed > EDITS // 4
