"""Faults of drivers and of the ways to them, staged with the stand-in for libmali."""

import subprocess

import pytest
from msgspec.structs import replace

from crosskern.doctor.applying import install_launcher
from crosskern.doctor.case import Case
from crosskern.doctor.diagnosis import helpful_launcher, what_works
from crosskern.doctor.facts import Node
from crosskern.doctor.preparing import imagined_release, prepare_release
from crosskern.errors import ProgramFailed
from tests.support import mali
from tests.support.doctor import GPU_BOARD, faults, only

LISTS = "int main(void) { unsigned n = 0; clGetPlatformIDs(0, 0, &n); return n == 0; }"


def on_a_board(case):
    """The workstation has no /dev/mali0, and the stand-in opens /dev/null for it."""
    return case.with_files({"/dev/mali0": Node("device", mode=0o660, gid=44)})


def registered(bench, **build):
    driver = bench.put("mali/libmali.so.1", mali.blob(**build))
    return bench.vendors(mali=driver)


def unregistered(bench, *drivers):
    """With these, the doctor looks into the drivers' folders, and the ICD loader has nothing."""
    folders = ":".join(str(driver.parent) for driver in drivers)
    return {**bench.vendors(), "LD_LIBRARY_PATH": folders}


def prepared(bench, env, profile=GPU_BOARD, calls=LISTS):
    names = "".join(f"int {name}(void) {{}}" for name in ("clGetPlatformIDs", "clCreateImage"))
    stub = bench.library("build/libOpenCL.so.1", source=names)
    program = bench.program(
        "build/app", stub, "-Wl,--disable-new-dtags,-rpath,$ORIGIN/lib", source=calls
    )
    unsent = imagined_release(program, {})
    return prepare_release(
        on_a_board(bench.examine("", profile, env, depth="devices", unsent=unsent))
    )


def test_a_healthy_driver_behind_an_empty_wrapper(bench):
    blob = bench.put("mali/libmali.so.1", mali.blob())
    wrapper = bench.library("mali/libMaliOpenCL.so.1", blob, "-Wl,-rpath,$ORIGIN")
    case = bench.examine(env=bench.vendors(mali=wrapper))
    assert mali.BANNER in case.trial("opencl system").output
    assert "clIcdGetPlatformIDsKHR" not in case.drivers("opencl")[0].node.exports
    assert faults(case) == []
    assert "ran a kernel on Mali-T760 (GPU)" in what_works(case)[0]


def test_a_driver_that_no_icd_names(bench):
    driver = bench.put("mali/libmali.so.1", mali.blob())
    env = unregistered(bench, driver) | bench.vendors(cpu="libpocl.so.2\n")
    case = bench.examine(env=env)
    assert f"{driver} works, but no .icd file names it" in only(case, "icd-missing")
    launcher = helpful_launcher(case)
    install_launcher(bench.transport, launcher)
    listed = subprocess.check_output([launcher.path, "/usr/bin/clinfo", "-l"], env={}, text=True)
    assert listed.index("Mali-T760") < listed.index("pthread")
    assert launcher.path in only(bench.examine(env=env), "icd-missing", "warning")
    assert prepared(bench, env).links == {"libOpenCL.so.1": str(driver)}


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("{}\r\n", "Windows line ending"),
        ("\ufeff{}\n\n", "stray characters"),
        ("{}.9\n", "which is not on the board"),
        ("", "is empty"),
    ],
)
def test_an_icd_that_names_no_loadable_file(bench, content, words):
    driver = bench.put("mali/libmali.so.1", mali.blob())
    env = unregistered(bench, driver) | bench.vendors(mali=content.format(driver))
    said = only(bench.examine(env=env, depth="devices"), "icd-broken")
    assert words in said and f"echo {driver} >" in said


def test_a_driver_that_lacks_a_library(bench):
    env = registered(bench, needs=("libwayland-absent.so.0",))
    said = only(on_a_board(bench.examine(env=env)), "driver-dependency")
    assert "libwayland-absent.so.0 is not on the board" in said and "gbm" in said
    with pytest.raises(ProgramFailed, match="libwayland-absent"):
        prepared(bench, env)
    beside = bench.library("mali/libwayland-absent.so.0")
    only(bench.examine(env=env, depth="devices"), "library-off-path")
    assert prepared(bench, env).links[beside.name] == str(beside)


@pytest.mark.parametrize(
    ("build", "code", "words"),
    [
        ({"opencl": False}, "driver-without-opencl", "nocl"),
        ({"compiler": False}, "no-compiler", "minicl"),
        ({"listed_by_type": False}, "gpu-hidden", "display"),
        ({"device_type": "cpu"}, "gpu-hidden", "Mali-T760 (CPU)"),
        ({"crash_in": "load"}, "driver-crashes", "SIGSEGV in dlopen"),
        ({"crash_in": "clGetPlatformIDs"}, "driver-crashes", "in clGetPlatformIDs"),
    ],
)
def test_a_driver_that_misbehaves(bench, build, code, words):
    assert words in only(on_a_board(bench.examine(env=registered(bench, **build))), code)


def test_a_driver_that_hangs(bench):
    case = bench.examine(env=registered(bench, hang_in="load"), seconds=1, depth="drivers")
    assert "hangs" in only(on_a_board(case), "driver-hangs")


@pytest.mark.parametrize(
    ("build", "code", "words"),
    [
        ({"kernel_group": 64}, "kernel-group-limit", "CL_OUT_OF_RESOURCES (-5)"),
        ({"listed_in_all": False}, "gpu-hidden", "not among all devices"),
    ],
)
def test_a_driver_that_works_with_a_catch(bench, build, code, words):
    assert words in only(bench.examine(env=registered(bench, **build)), code, "warning")


def test_an_empty_driver_file(bench):
    env = bench.vendors(mali=bench.put("mali/libmali.so.1", b""))
    assert "is empty" in only(
        on_a_board(bench.examine(env=env, depth="devices")), "library-damaged"
    )


def test_a_function_that_an_old_driver_lacks(bench):
    calls = "int main(void) { return clCreateImage(); }"
    stub = bench.library("build/libOpenCL.so.1", source="int clCreateImage(void) {}")
    program = bench.program("app", stub, "-Wl,-rpath,$ORIGIN/mali", source=calls)
    bench.put("mali/libOpenCL.so.1", mali.blob())
    said = only(bench.examine(program, depth="devices"), "function-missing")
    assert "clCreateImage" in said and "CL_TARGET_OPENCL_VERSION" in said


def test_of_two_drivers_the_one_that_works_is_taken(bench):
    bad = bench.put("a/libmali.so", mali.blob(crash_in="load"))
    good = bench.put("b/libmali.so", mali.blob())
    assert prepared(bench, unregistered(bench, bad, good)).links["libOpenCL.so.1"] == str(good)


def test_two_different_drivers_that_work_are_not_guessed_between(bench):
    one = bench.put("a/libmali.so", mali.blob())
    other = bench.put("b/libmali.so", mali.blob(ddk="r14p0"))
    env = unregistered(bench, one, other)
    case = bench.examine(env=env, depth="devices")
    assert faults(case)[0] == "error driver-ambiguous"
    assert helpful_launcher(case) is None
    with pytest.raises(ProgramFailed, match="2 different drivers work"):
        prepared(bench, env)
    pinned = replace(GPU_BOARD, driver=str(other))
    assert prepared(bench, env, pinned).links["libOpenCL.so.1"] == str(other)
    with pytest.raises(ProgramFailed, match="is no OpenCL driver"):
        prepared(bench, env, replace(GPU_BOARD, driver="/bin/sh"))
    bench.put("b/libmali.so", one)
    assert prepared(bench, env).links["libOpenCL.so.1"] == str(one)


def test_two_builds_under_one_name(bench):
    one = bench.put("lib/libmali.so.1", mali.blob())
    bench.put("vendor/libmali.so.1", mali.blob(ddk="r14p0"))
    env = bench.vendors(mali=one) | {"LD_LIBRARY_PATH": f"{bench.root}/vendor"}
    assert "2 different builds" in only(
        bench.examine(env=env, depth="devices"), "library-shadowed", "warning"
    )


def test_a_program_that_needs_the_loader_gets_a_private_vendors_folder(bench):
    driver = bench.put("mali/libmali.so.1", mali.blob())
    ready = prepared(
        bench, unregistered(bench, driver), calls="int main(void) { clCreateImage(); }"
    )
    assert ready.links == {}
    assert list(ready.files.values()) == [f"{driver}\n".encode()]
    assert ready.env == {"OCL_ICD_VENDORS": "$RELEASE/vendors/"}


def test_only_a_cpu_device(bench):
    case = bench.examine(depth="devices")
    assert "no OpenCL driver for a GPU" in only(case, "no-driver")
    lenient = replace(case.facts, profile=replace(GPU_BOARD, allow_cpu=True))
    assert faults(Case(lenient)) == []
    assert prepared(bench, {}).links == {}
