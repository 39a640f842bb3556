"""Hangs, crashes, locks, caches and drivers that misbehave."""

import fcntl
import logging
import re
import threading
import time

import pytest

from crosskern.errors import BadInput, BuildFailed, ProgramFailed, TimedOut
from crosskern.project import Project
from crosskern.remote.session import Session, StartFailed
from tests.runtime.hosts import DISCRETE, HERE, MIDGARD, NO_LEAK_CHECK, Host
from tests.support import mali


def job(host, **given):
    return host.job(src=[3], sums=[4], **given)


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_the_deadline_names_the_step_that_hangs(sampler):
    process = sampler.start()
    session = sampler.join(process)
    session.run(job(sampler))
    with pytest.raises(TimedOut, match=r"step 'spin' was still running after 1\.5 s") as caught:
        session.run(job(sampler, mode=3), timeout=1.5)
    assert "program.toml:" in caught.value.where
    assert not session.alive
    with pytest.raises(ProgramFailed, match="the session has ended: step 'spin'"):
        session.run(job(sampler))


def test_a_hung_program_dies_when_its_input_closes_and_its_lock_goes_too(sampler, tmp_path):
    lock = tmp_path / "lock"
    process = sampler.start("--lock", lock, "--holder", "the hung one")
    sampler.join(process).submit(job(sampler, mode=3), timeout=600)
    until(lambda: lock.exists() and lock.read_bytes().startswith(b"the hung one"))
    process.close_input()
    assert process.wait(60) == 5
    with lock.open() as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


def test_a_waiter_is_told_the_holder_and_its_deadline_stands_still(sampler, tmp_path, caplog):
    lock = tmp_path / "lock"
    caplog.set_level(logging.INFO, "crosskern")
    with sampler.session("--lock", lock) as session, lock.open("w") as file:
        session.run(job(sampler))
        file.write("nightly\x1b[2J job\0")
        file.flush()
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)

        def release():
            until(lambda: "waiting" in caplog.text)
            time.sleep(1.3)
            fcntl.flock(file, fcntl.LOCK_UN)

        threading.Thread(target=release).start()
        assert session.run(job(sampler), timeout=1)["sums"] == 7
    assert r"held by nightly\x1b[2J job" in caplog.text


def test_a_crash_names_the_step(sampler):
    with sampler.session() as session:
        session.submit(job(sampler, mode=2, reach=-(2**31)))
        session.submit(job(sampler))
        with pytest.raises(ProgramFailed, match="crashed with SIGSEGV in step 'stray'"):
            session.collect()
        with pytest.raises(ProgramFailed, match="the session has ended"):
            session.collect()


def test_a_compile_error_has_the_users_line_and_the_session_goes_on(sampler):
    with sampler.session() as session:
        session.load(sampler.code.replace(b"reach] = 1", b"reach] = one"))
        with pytest.raises(BuildFailed, match="undeclared identifier 'one'") as caught:
            session.run(job(sampler))
        assert caught.value.where.endswith("project/kernels/sampler/kernel.cl:39")
        session.load(b"#if __OPENCL_C_VERSION__ == 110\n#error as the profile\n#endif")
        with pytest.raises(BuildFailed, match="as the profile"):
            session.run(job(sampler))
        session.load(sampler.code)
        assert session.run(job(sampler))["sums"] == 7


def test_a_gpu_profile_takes_a_cpu_only_when_told_to(sampler, monkeypatch):
    monkeypatch.setattr(sampler, "options", [])
    with pytest.raises(StartFailed, match="shows no GPU") as caught:
        sampler.session()
    assert "0: " in caught.value.detail
    with sampler.session("--device", "0") as session:
        name = session.device.name
    with sampler.session("--device", name[1:-1].upper()) as session:
        assert (session.device.name, session.device.is_gpu) == (name, False)
    with pytest.raises(BadInput, match="no OpenCL device matches 'Adreno'"):
        sampler.session("--device", "Adreno")


def test_no_platform(sampler, tmp_path):
    with pytest.raises(StartFailed, match="CL_PLATFORM_NOT_FOUND_KHR"):
        sampler.session(env={"OCL_ICD_VENDORS": tmp_path, "OCL_ICD_FILENAMES": ""})


@pytest.mark.parametrize("quirk", ["listed_in_all", "listed_by_type"])
def test_a_mali_is_found_either_way_past_its_banner(sampler, tmp_path, quirk):
    env = mali.environment(tmp_path, mali.blob(**{quirk: False}))
    with sampler.session(env=env) as session:
        assert (session.device.name, session.device.is_gpu) == ("Mali-T760", True)


def test_what_a_constructor_prints_stays_out_of_the_stream(sampler):
    process = sampler.start(executable=sampler.link_host("noisy", HERE / "noisy.c"))
    with sampler.join(process) as session:
        assert session.run(job(sampler))["sums"] == 7
        until(lambda: b"buffered banner" in process.stderr)


def test_a_kernels_own_limit_and_the_profiles_hold(sampler, tmp_path):
    env = mali.environment(tmp_path, mali.blob(kernel_group=32))
    with sampler.session(env=env, cache=False) as session:
        with pytest.raises(BadInput, match="Mali-T760 allows this kernel 32 work-items"):
            session.run(job(sampler), tune={"GROUP": 64})
        with pytest.raises(BadInput, match="midgard allows 256"):
            session.run(job(sampler), tune={"GROUP": 512})
        assert session.run(job(sampler))["sums"] == 7


def test_a_driver_that_crashes_as_it_opens(sampler, tmp_path):
    env = mali.environment(tmp_path, mali.blob(crash_in="clGetDeviceIDs"))
    with pytest.raises(StartFailed, match="crashed with SIGSEGV as it opened the device"):
        sampler.session(env=env)


def test_a_missing_extension_is_named(project, tmp_path):
    project.write("kernels/p/kernel.cl", "__kernel void k(__global uchar *out) {}")
    project.write(
        "kernels/p/program.toml",
        """
        requires = ["cl_khr_byte_addressable_store", "cl_khr_byte"]
        outputs = { out = "u8[1]" }
        steps = [{ kernel = "k", args = ["out"], global = [1] }]
        """,
    )
    host = Host(tmp_path / "built", "p", *DISCRETE, project=Project(project.root))
    with pytest.raises(BadInput, match="p requires the extension cl_khr_byte, which"):
        host.session()


def test_a_binary_of_another_manifest_is_refused(sampler, host_of):
    other = host_of("vector_add", MIDGARD)
    with pytest.raises(BadInput, match=r"built from another program\.toml"):
        Session(sampler.start(), other.manifest, sampler.board, "opencl")


class TestKernelCache:
    @pytest.fixture
    def builds(self, host_of, tmp_path):
        """Runs jobs in a new process, and says how the driver was asked for programs."""
        host = host_of("vector_add", MIDGARD)
        spy = host.folder / "spy"
        if not spy.exists():
            wraps = "-Wl,--wrap=clCreateProgramWithSource,--wrap=clCreateProgramWithBinary"
            host.link_host("spy", HERE / "spy.c", wraps)

        env = NO_LEAK_CHECK | mali.environment(host.folder)

        def run(*changes):
            process = host.start("--cache", tmp_path, executable=spy, env=env)
            with host.join(process) as session:
                for change in changes or [{}]:
                    if more := change.pop("more", b""):
                        session.load(host.code + more)
                    assert session.run(host.job(a=[1], b=[2]), tune=change)["c"] == 3
                process.close_input()
                assert process.wait(60) == 0
            return re.findall(r"(source|binary)\n", process.stderr.decode())

        return run

    def test_it_is_used_and_survives_damage(self, builds, tmp_path):
        assert builds() == ["source"]
        assert builds() == ["binary"]
        (file,) = tmp_path.iterdir()
        whole = file.read_bytes()
        for damaged in (whole[: len(whole) // 2], whole[:-9] + b"x" + whole[-8:]):
            file.write_bytes(damaged)
            assert builds() == ["source"]
            assert file.stat().st_size == len(whole)

    def test_it_is_bounded_and_spares_other_files(self, builds, tmp_path):
        for index in range(300):
            (tmp_path / f"{index:016x}.ckbin").write_bytes(b"old")
        (tmp_path / "notes.txt").touch()
        builds()
        assert len(list(tmp_path.glob("*.ckbin"))) == 256
        assert (tmp_path / "notes.txt").exists()

    def test_only_a_change_that_the_kernel_sees_builds_again(self, builds):
        uses = b"enum { SEEN = GROUP };\n"
        assert builds({"GROUP": 128}, {"GROUP": 64}) == ["source"]
        changes = [{"more": uses, "GROUP": group} for group in (64, 128, 64)]
        assert builds(*changes) == ["source", "source"]
