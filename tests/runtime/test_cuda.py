"""CUDA's own failures, and our declarations of its driver API."""

import re
import subprocess

import pytest
from msgspec.structs import replace

from crosskern.build.cuda_toolkit import find_toolkit
from crosskern.build.render import RUNTIME_INCLUDE
from crosskern.errors import ProgramFailed
from crosskern.remote.session import StartFailed
from tests.runtime.hosts import CUDA, HERE, PROJECT, Host

OURS = RUNTIME_INCLUDE / "runtime" / "cuda_driver.h"


def job(host, **given):
    return host.job(src=[3], sums=[4], **given)


def test_our_declarations_agree_with_nvidias_header(tmp_path):
    text = OURS.read_text()
    checks = [f"SAME({n}, {v})" for n, v in re.findall(r"(CU\w+) = (\w+),", text)]
    checks += [f"EXISTS({name})" for name in re.findall(r"^CUresult (\w+)\(", text, re.M)]
    (tmp_path / "checks.inc").write_text("\n".join(checks))
    structs = re.findall(r"typedef struct \{.*?\} ck_cu_\w+;", text, re.S)
    (tmp_path / "structs.inc").write_text("\n".join(structs))
    folders = find_toolkit(PROJECT.board("x86-nvidia")).include_folders
    flags = [f"-I{folder}" for folder in (tmp_path, *folders)]
    assert len(checks) > 80
    subprocess.run(["gcc", "-fsyntax-only", *flags, HERE / "cuda_layout.c"], check=True)


@pytest.mark.gpu
def test_no_visible_gpu(host_of):
    with pytest.raises(StartFailed, match=r"found no GPU.*CUDA_ERROR_NO_DEVICE"):
        host_of("sampler", CUDA).session(env={"CUDA_VISIBLE_DEVICES": ""})


@pytest.mark.gpu
def test_an_illegal_address_names_the_step_and_the_next_run_works(host_of):
    host = host_of("sampler", CUDA)
    session = host.session()
    with pytest.raises(ProgramFailed, match=r"step 'stray': .*CUDA_ERROR_ILLEGAL_ADDRESS"):
        session.run(job(host, mode=2, reach=-(2**31)))
    assert not session.alive
    with host.session() as session:
        assert session.run(job(host))["sums"] == 7


@pytest.mark.gpu
def test_kernels_for_another_sm(tmp_path):
    board = PROJECT.board("x86-nvidia")
    host = Host(tmp_path, "sampler", replace(board, cuda=replace(board.cuda, sms=(121,))), "cuda")
    with host.session() as session, pytest.raises(ProgramFailed, match=r"this GPU's SM.* sm_\d+"):
        session.run(job(host))


@pytest.mark.gpu
def test_too_little_memory(host_of):
    host = host_of("sampler", CUDA)
    tight = host.link_host("tight", HERE / "tight_gpu.c", "-Wl,--wrap=cuMemAlloc_v2")
    with host.session(executable=tight) as session:
        with pytest.raises(ProgramFailed, match=r"out of memory.*_OUT_OF_MEMORY.* for 'sevens'"):
            session.run(job(host, padding=1 << 20))
        assert session.run(job(host))["sums"] == 7


@pytest.mark.gpu
def test_a_cooperative_launch(host_of):
    host = host_of("equalize", CUDA)
    with host.session() as session:
        assert session.run(host.job(src=[[3, 9], [3, 5]]))["dst"].tolist() == [[0, 255], [0, 128]]
