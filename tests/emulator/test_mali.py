"""The stand-in for libmali must be as strict and as awkward as the real one."""

import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from tests.support import mali

LAUNCH = Path(__file__).with_name("launch.c")
SANITIZE = ("-fsanitize=address,undefined", "-fno-sanitize-recover=all")
GOOD = "Mali-T760 0 42"


def compile_launch(out, *words):
    subprocess.run(["gcc", "-Wall", "-Werror", LAUNCH, *words, "-o", out], check=True)
    return out


@pytest.fixture(scope="module")
def through_loader(tmp_path_factory):
    program = tmp_path_factory.mktemp("launch") / "launch"
    return compile_launch(program, "-l:libOpenCL.so.1")


def launch(program, env, size=(64, 1, 4), timeout=120):
    command = [program, *map(str, size)]
    return subprocess.run(
        command, env=os.environ | env, capture_output=True, text=True, timeout=timeout
    )


@pytest.mark.parametrize(
    ("options", "size", "last_line"),
    [
        ({}, (256, 1, 32768), GOOD),
        ({}, (512, 1, 4), "Mali-T760 -55 21"),
        ({}, (1, 32, 4), "Mali-T760 -55 21"),
        ({}, (32, 16, 4), "Mali-T760 -54 21"),
        ({}, (64, 1, 32772), "Mali-T760 -5 21"),
        ({"kernel_group": 64}, (128, 1, 4), "Mali-T760 -5 21"),
        ({"listed_by_type": False}, (1, 1, 4), "no GPU -1"),
        ({"node": "/dev/absent"}, (1, 1, 4), "no GPU -1"),
    ],
)
def test_limits_hold_behind_an_icd_loader(through_loader, tmp_path, options, size, last_line):
    done = launch(through_loader, mali.environment(tmp_path, mali.blob(**options)), size)
    assert done.stdout == f"{mali.BANNER}\n{last_line}\n"


def test_linked_directly_and_clean_under_sanitizers(tmp_path):
    driver = mali.blob(soname=None, flags=SANITIZE)
    program = compile_launch(tmp_path / "launch", driver, *SANITIZE)
    done = launch(program, {"ASAN_OPTIONS": "detect_leaks=0:use_sigaltstack=0"})  # for LLVM's sake
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, GOOD), done.stderr


def test_exports_opencl_1_1_and_nothing_later():
    header = "#define CL_TARGET_OPENCL_VERSION {}\n#include <CL/cl.h>"

    def declared(version):
        text = subprocess.check_output(["cpp"], input=header.format(version), text=True)
        return set(re.findall(r"\b(cl[A-Z]\w+)\(", text))

    table = subprocess.check_output(["nm", "-D", "--defined-only", mali.blob()], text=True)
    exported = set(re.findall(r" T (\w+)@@LIBMALI_1.0", table))
    assert exported == declared(110) - {"clSetCommandQueueProperty"}
    assert "clCreateImage" in declared(120) - exported


@pytest.mark.parametrize(
    ("file", "line", "message"),
    [
        (
            "class/misc/mali0/device/gpuinfo",
            "Mali-T76x 4 cores r0p0 0x0750",
            "DDK is not compatible",
        ),
        ("module/mali_kbase/version", "r20p0-01rel0 (UK version 11.7)", "user 10.6, kernel 11.7"),
    ],
)
def test_refuses_another_kernel_side(through_loader, tmp_path, file, line, message):
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text(line + "\n")
    done = launch(through_loader, mali.environment(tmp_path, mali.blob(sys=tmp_path)))
    assert done.stdout.endswith("no GPU -1\n")
    assert message in done.stderr


def test_crashes_and_hangs_on_request(through_loader, tmp_path):
    crashing = mali.environment(tmp_path, mali.blob(crash_in="load"))
    assert launch(through_loader, crashing).returncode == -signal.SIGSEGV
    hanging = mali.environment(tmp_path, mali.blob(hang_in="clGetDeviceIDs"))
    with pytest.raises(subprocess.TimeoutExpired):
        launch(through_loader, hanging, timeout=0.5)


@pytest.mark.emulator
def test_on_the_board_it_is_the_only_driver_and_needs_its_node(fresh_board):
    mali.install(fresh_board, "current", loader=True)
    listed = fresh_board.run("/opt/tools/clinfo -l")
    assert re.findall(r"#\d: (.*)", listed) == ["ARM Platform", "Mali-T760"]
    without_node = fresh_board.run("rm /dev/mali0; /opt/tools/clinfo -l 2>&1; true")
    assert "Failed creating base context" in without_node
    assert "Mali-T760" not in without_node
