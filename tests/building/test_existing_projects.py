"""Unchanged CMake, Meson and make projects, built with the files that `toolchain` writes."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from crosskern.build.cross_files import write_cross_files
from crosskern.elf import newest_version, read_elf_file
from crosskern.pipeline import building
from tests.support.cli import UserProject
from tests.support.toolchains import Builds, library, output_of

pytestmark = pytest.mark.slow

MAIN = """
    #include <CL/cl.h>
    #include <assert.h>
    #include <stdio.h>
    int main(int count, char **words) {
        cl_uint platforms = 0;
        int asserts = 0;
        assert(++asserts <= count);
        clGetPlatformIDs(0, NULL, &platforms);
        printf("%s: OpenCL %d, asserts %d\\n", words[count - 1], CL_TARGET_OPENCL_VERSION, asserts);
        return platforms ? count - 2 : 9;
    }
"""
CMAKE = """
    cmake_minimum_required(VERSION 3.16)
    project(app C)
    find_package(OpenCL REQUIRED)
    add_library(part STATIC part.c)
    add_executable(app main.c)
    target_link_libraries(app part OpenCL::OpenCL)
    enable_testing()
    add_test(NAME passes COMMAND app "two words")
    add_test(NAME fails COMMAND app one two)
"""
MESON = """
    project('app', 'c')
    part = static_library('part', 'part.c')
    app = executable('app', 'main.c', link_with: part, dependencies: dependency('OpenCL'))
    test('passes', app, args: ['two words'])
    test('fails', app, args: ['one', 'two'])
"""
MAKE = """
    CFLAGS = -O2 -march=armv7-a -mfpu=neon -mtune=cortex-a9 -mfloat-abi=hard
    all: app by-package
    app: main.o
    \t$(CC) -o $@ $^ -lOpenCL
    by-package: main.c
    \t$(CC) $(shell pkg-config --cflags OpenCL) -o $@ $< $(shell pkg-config --libs OpenCL)
"""
CONFIGURE = {
    "cmake": 'cmake -B out --toolchain "$FILES/toolchain.cmake" && cmake --build out',
    "meson": 'meson setup out --cross-file "$FILES/cross.ini" && meson compile -C out',
    "make": '. "$FILES/env.sh" && make && mkdir out && cp by-package out && cp app out',
}


@pytest.fixture
def project(tmp_path):
    project = UserProject(tmp_path / "a b é")
    files = {"main.c": MAIN, "part.c": "int part;", "CMakeLists.txt": CMAKE, "meson.build": MESON}
    for name, text in (files | {"Makefile": MAKE}).items():
        project.write(f"theirs/{name}", text)
    return project


def shell(project, board, script, code=0):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    env = os.environ | project.env | {"PATH": path, "FILES": str(project.root / "build" / board)}
    done = subprocess.run(
        ["sh", "-c", script], cwd=project.root / "theirs", env=env, capture_output=True, text=True
    )
    assert bool(done.returncode) == bool(code), done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.mark.parametrize("tool", CONFIGURE)
def test_cross_builds_for_an_rk3288(project, tool):
    project.invoke("toolchain", "--board", "rk3288")
    shell(project, "rk3288", CONFIGURE[tool])
    programs = [
        path for path in (project.root / "theirs/out").glob("[ab]*") if os.access(path, os.X_OK)
    ]
    for path in filter(Path.is_file, programs):
        elf = read_elf_file(path, symbols=True)
        assert elf.description == "32-bit arm, hard-float" and "libOpenCL.so.1" in elf.needed
        assert newest_version(symbol.version for symbol in elf.imports) <= (2, 19)
        assert "__assert_fail" in {s.name for s in elf.imports}
    assert project.root / "theirs/out/app" in programs


@pytest.mark.parametrize(
    ("tool", "test"),
    [("cmake", "ctest --test-dir out -V -R"), ("meson", "meson test -C out -v")],
)
def test_their_tests_run_on_the_board(project, tool, test):
    project.invoke("toolchain", "--board", "local")
    shell(project, "local", CONFIGURE[tool])
    assert "two words: OpenCL 120, asserts 1" in shell(project, "local", f"{test} passes")
    assert "two: OpenCL 120" in shell(project, "local", f"{test} fails", code=1)
    assert list(project.home.glob(".crosskern/**/app"))


def test_the_compiler_answers_what_makefiles_ask(project):
    project.invoke("toolchain", "--board", "rk3288")
    said = shell(project, "rk3288", '. "$FILES/env.sh"; $CC -dumpmachine; $CC -dM -E - </dev/null')
    assert said.startswith("arm-linux-gnueabihf\n") and "#define __ARM_NEON 1" in said


@pytest.mark.parametrize(
    ("kind", "arguments", "words"),
    [
        ("zig", "new.c -lOpenCL", "came with OpenCL 2.0, and mine has OpenCL 1.1"),
        ("zig", "calls.c wide.so", "a library is for another CPU than mine"),
        ("gcc", "calls.c text.so", "a library is a text file"),
        ("zig", "calls.c mangled.o", 'declare it extern "C"'),
    ],
)
def test_a_link_fault_is_explained_ahead_of_the_compiler(project, kind, arguments, words):
    theirs, value = project.root / "theirs", "int value(void) { return 0; }"
    new = "#include <CL/cl.h>\nint main(void) { clCreateCommandQueueWithProperties(0, 0, 0, 0); }"
    project.write("theirs/new.c", new)
    project.write("theirs/calls.c", "int value(void); int main(void) { return value(); }")
    project.write("theirs/text.so", "libvalue.so.1")
    library(theirs / "wide.so", value, compiler="aarch64-linux-gnu-gcc")
    library(theirs / "mangled.o", value, "-fno-exceptions", compiler="arm-linux-gnueabihf-g++")
    builds = Builds(project)
    write_cross_files(building.builder(builds.target(builds.board("mine", kind=kind))))
    said = shell(project, "mine", f'. "$FILES/env.sh"; $CC {arguments}', code=1).splitlines()
    assert said[0].startswith("crosskern: error: ") and words in "".join(said[:2]), said
    assert len(said) > 2


def test_cxx_and_packages_of_a_sysroot(project, old_sysroot, tmp_path):
    root = tmp_path / "a b é" / "sysroot"
    subprocess.run(["cp", "-a", old_sysroot, root], check=True)
    lib = root / "usr/lib/arm-linux-gnueabihf"
    source = "#include <string>\nint length(const std::string &s) { return s.size(); }"
    library(lib / "libtext.so.1", source, compiler="arm-linux-gnueabihf-g++")
    project.write(root / "usr/include/text-1/text.h", "int length(const std::string &);")
    project.write(
        lib / "pkgconfig/text.pc",
        "Name: t\nDescription: t\nVersion: 1\nCflags: -I/usr/include/text-1\nLibs: -ltext\n",
    )
    project.write(
        "theirs/main.cpp",
        """
        #include <iostream>
        #include <text.h>
        int main() { try { throw length("four"); } catch (int n) { std::cout << n; } }
        """,
    )
    project.write(
        "theirs/CMakeLists.txt",
        """
        cmake_minimum_required(VERSION 3.16)
        project(app CXX)
        find_package(PkgConfig REQUIRED)
        pkg_check_modules(text REQUIRED IMPORTED_TARGET text)
        add_executable(app main.cpp)
        target_link_libraries(app PkgConfig::text)
        """,
    )
    builds = Builds(project)
    said = project.invoke("toolchain", "--board", builds.board("old", sysroot=root)).stderr
    assert 'toolchain.kind = "gcc"' in said
    project.invoke("toolchain", "--board", builds.board("old", kind="gcc", sysroot=root))
    shell(project, "old", CONFIGURE["cmake"])
    assert output_of(project.root / "theirs/out/app", root) == "4"
