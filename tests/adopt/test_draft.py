"""Profiles for boards that we do not have, from the facts that such boards give."""

import random

import pytest
from msgspec.structs import replace

from crosskern.doctor.adopt import Site, cpu_model, draft_profile, matching_profile
from crosskern.doctor.facts import Device, Platform
from crosskern.doctor.inventory import Probe
from crosskern.project import Project

MALI = Device(
    name="Mali-T860",
    version="OpenCL 1.2 v1.r18p0-01rel0",
    listed_as=("ALL", "GPU"),
    max_work_group=256,
    max_work_items=(256, 256, 256),
    local_memory=32768,
    unified_memory=True,
)
POCL = replace(MALI, name="pthread", version="OpenCL 3.0 PoCL", listed_as=("ALL",))
ORIN = Device(name="Orin", sm=87, max_work_group=1024, unified_memory=True)


def probe(opencl=None, cuda=None, platform="OpenCL 3.0", **changes):
    chosen = {api: device for api, device in (("opencl", opencl), ("cuda", cuda)) if device}
    versions = {"opencl": platform, "cuda": "12.6"}
    platforms = {api: (Platform(version=versions[api], devices=(d,)),) for api, d in chosen.items()}
    system = ("aarch64", "5.10", "aarch64", "hard", "glibc", "2.36")
    return replace(Probe(*system, "", (), (), (), platforms, chosen), **changes)


@pytest.fixture
def adopted(tmp_path):
    def adopted(found, site=None):
        project = Project(tmp_path)
        base = matching_profile(found, map(project.board, ("rk3288", "rk3399", "jetson-orin")))
        draft = draft_profile(found, site or Site(), base, "root@bench")
        (tmp_path / "boards").mkdir(exist_ok=True)
        (tmp_path / "boards/new.toml").write_text(draft.text)
        return Project(tmp_path).board("new"), draft.warnings

    return adopted


def test_a_32_bit_userland_on_an_rk3399(adopted):
    found = probe(MALI, arch="arm", compatible=("pine64,rockpro64", "rockchip,rk3399"))
    board, warnings = adopted(found, Site("cortex-a53"))
    assert (board.extends, board.arch, board.cpu.model) == ("rk3399", "arm", "cortex-a53")
    assert (board.libc.version, board.opencl.version, warnings) == ("2.36", "1.2", [])


def test_a_jetson_gets_its_own_sm_and_driver_and_not_its_cpu_device(adopted):
    board, _ = adopted(probe(POCL, ORIN, compatible=("nvidia,tegra234",)))
    assert (board.extends, board.apis) == ("jetson-orin", ("cuda",))
    assert (board.cuda.version, board.cuda.sms) == ("12.6", (87,))


def test_an_unknown_board_has_its_gpu_first(adopted):
    board, _ = adopted(probe(POCL, replace(ORIN, sm=53)), Site("cortex-a57", "/data"))
    assert (board.extends, board.apis, board.cuda.sms) == ("", ("cuda", "opencl"), (53,))
    assert (board.opencl.device, board.deploy.folder) == ("any", "/data/crosskern")


def test_a_broken_gpu_stack_never_becomes_a_profile_that_runs_on_the_cpu(adopted):
    board, [warning] = adopted(probe(POCL, compatible=("rockchip,rk3399",)))
    assert (board.opencl.device, board.opencl.version) == ("gpu", "1.2")
    assert "invoke doctor" in warning


@pytest.mark.parametrize(
    ("platform", "device", "version"),
    [("OpenCL 1.1", "OpenCL 1.2", "1.1"), ("OpenCL 3.0", "OpenCL 2.0 x", "2.0"), ("", "", "1.1")],
)
def test_the_opencl_version_is_what_platform_and_device_both_have(
    adopted, platform, device, version
):
    board, _ = adopted(probe(replace(MALI, version=device), platform=platform))
    assert board.opencl.version == version


@pytest.mark.parametrize(
    ("cores", "model"),
    [
        ([("0x41", "0xd08"), ("0x41", "0xd03")], "cortex-a53"),
        ([("0x41", "0xd05"), ("0x41", "0xd0b")], "cortex-a55"),
        ([("0x41", "0xc0d")], "cortex-a17"),
        ([("0x41", "0xd0b"), ("0x41", "0xfff")], ""),
        ([("0x4e", "0x003"), ("0x41", "0xd07")], ""),
        ([], ""),
    ],
)
def test_the_cpu_is_the_least_core(cores, model):
    assert (
        cpu_model("".join(f"CPU implementer\t: {a}\nCPU part\t: {b}\n" for a, b in cores)) == model
    )


def test_whatever_a_board_says_stays_text_in_a_profile_that_loads(adopted):
    rng = random.Random(1)
    pieces = ['"', "\\", "\n", "\r", "\x7f", "\x1b", "\udcff", "é", "😀", "#", "9.9", "\n[cuda]\n"]
    for _ in range(50):
        name, model, version = ("".join(rng.choices(pieces, k=6)) for _ in range(3))
        limit = rng.choice([None, 0, -1, 1 << 64])
        device = replace(
            MALI, name=name, version=version, max_work_group=limit, max_work_items=(0,)
        )
        board, _ = adopted(probe(device, model=model, libc_version=version))
        assert (board.apis, board.at, board.opencl.max_work_group) == (
            ("opencl",),
            "root@bench",
            None,
        )
        assert board.description.isprintable()
