"""What goes wrong with real boards, staged on the emulated one."""

import os
import re
import subprocess
from contextlib import closing, contextmanager
from functools import partial

import pytest

from crosskern.errors import ProgramFailed
from crosskern.pipeline.custom import run_custom
from crosskern.pipeline.workspace import Workspace
from crosskern.project import Project
from scripts.soak import Soak
from tests.support import mali

pytestmark = pytest.mark.emulator


@contextmanager
def connected(show, at):
    with closing(Workspace(Project(show.root))) as workspace:
        target = workspace.target("arm", at=at)

        def run(**options):
            program, folder = target.program("show"), show.root / "out"
            return run_custom(target, program, folder, timeout=300, **options).stdout

        yield run


def test_noexec_full_and_read_only_folders_and_a_second_account(show, fresh_board, monkeypatch):
    monkeypatch.setenv("CROSSKERN_SSH_CONFIG", str(fresh_board.ssh_config))
    show.write("boards/arm.toml", 'extends = "rk3288"\ndeploy.folder = "/data"\n')
    fresh_board.run("mount -t tmpfs -o size=700k,noexec disk /data; echo theirs >/data/file")
    fresh_board.run("rm /etc/OpenCL/vendors/*")  # Loading PoCL would take most of the time.
    with connected(show, fresh_board.at) as run:
        with pytest.raises(ProgramFailed, match="mounted noexec"):
            run()
        fresh_board.run("mount -o remount,exec /data")
        assert run() == "word: one\n"
        show.say("two" + " " * 900_000)
        with pytest.raises(ProgramFailed, match=r"disk of /data/crosskern-0 .* is full"):
            run()
        show.say("three")
        fresh_board.run("mount -o remount,ro /data")
        with pytest.raises(ProgramFailed, match="read-only file system"):
            run()
        assert run(deployed=True) == "word: one\n"
        fresh_board.run("mount -o remount,rw /data")
        assert run() == "word: three\n"
    show.say("four")
    with connected(show, fresh_board.user_at) as run:
        assert run() == "word: four\n"
    assert len(fresh_board.run("ls -d /data/crosskern-*").split()) == 2
    assert fresh_board.run("cat /data/file") == "theirs\n"


def test_cuts_a_power_kill_a_1970_clock_and_a_reboot(own_emulator, tmp_path, monkeypatch):
    monkeypatch.setenv("CROSSKERN_SSH_CONFIG", "")  # Soak sets it, and the clock.
    with closing(Soak(tmp_path / "soak", own_emulator, seed=3)) as soak:
        for fault in (soak.cut, soak.cut, soak.kill, soak.reboot):
            fault()
    assert soak.outcomes["cut: old release"] + soak.outcomes["cut: new release"] == 2
    assert soak.outcomes["reboot: noticed"] == 1


CMAKE = """
    cmake_minimum_required(VERSION 3.16)
    project(app C)
    find_package(OpenCL REQUIRED)
    add_library(count SHARED count.c)
    target_link_libraries(count PRIVATE OpenCL::OpenCL)
    add_executable(app app.c)
    target_link_libraries(app count)
    enable_testing()
    add_test(NAME finds COMMAND app 1)
    add_test(NAME fails COMMAND app 2)
"""
COUNT = """
    #include <CL/cl.h>
    int count(void) { cl_uint n = 0; clGetPlatformIDs(0, NULL, &n); return n; }
"""
APP = """
    #include <stdlib.h>
    int count(void);
    int main(int argc, char **argv) { return count() != atoi(argv[1]); }
"""


def test_ctest_reaches_a_driver_that_is_off_the_path(project, fresh_board, tmp_path):
    mali.install(fresh_board, "vendor")
    for name, text in (("CMakeLists.txt", CMAKE), ("count.c", COUNT), ("app.c", APP)):
        project.write(f"app/{name}", text)
    project.invoke("toolchain", "--board", "rk3288")
    env = os.environ | project.env | fresh_board.env | {"CROSSKERN_AT": fresh_board.at}
    run = partial(subprocess.run, cwd=project.root, env=env, capture_output=True, text=True)
    toolchain = project.root / "build/rk3288/toolchain.cmake"
    run(["cmake", "-S", "app", "-B", "out", "--toolchain", toolchain], check=True)
    run(["cmake", "--build", "out"], check=True)
    said = run(["ctest", "--test-dir", "out", "--output-on-failure"]).stdout
    assert re.search(r"finds \.+ +Passed", said), said
    assert re.search(r"fails \.+\*+Failed", said), said
    assert fresh_board.run("find .crosskern -name 'libOpenCL*' -type f") == ""
    assert fresh_board.run("find .crosskern -name libOpenCL.so.1 -type l")
