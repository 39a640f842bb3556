"""Programs that the user wrote."""

import shutil
import subprocess

import pytest

from crosskern.elf import read_elf_file
from tests.support.cli import UserProject
from tests.support.toolchains import Builds, library, output_of

PLATFORMS = """
    #include <CL/cl.h>
    #include <stdio.h>
    int main(void) {
        cl_uint count = 0;
        int status = clGetPlatformIDs(0, NULL, &count);
        printf("%d %d %d", status, count > 0, CL_TARGET_OPENCL_VERSION);
    }
"""
CALLS_VALUE = '#include <stdio.h>\nint value(void);\nint main(void) { printf("%d", value()); }'


def test_opencl_needs_no_manifest_and_reaches_the_real_driver(project, builds):
    project.write("host_src/count/main.c", PLATFORMS)
    built = builds.build("local", "count")
    assert (built.api, output_of(built.executable)) == ("opencl", "0 1 120")
    assert builds.target("x86-nvidia").api_for(builds.target("local").program("count")) == "opencl"


def test_a_plain_program_needs_no_driver_and_keeps_its_asserts(project, builds):
    project.write(
        "host_src/plain/MAIN.C",
        b'\xef\xbb\xbf#include <assert.h>\r\nint main(void) { assert(!"kept"); }\r\n',
    )
    project.write("host_src/plain/.#MAIN.c", "an editor's lock")
    built = builds.build("local", "plain")
    assert built.api is None and "libOpenCL.so.1" not in read_elf_file(built.executable).needed
    assert b"kept" in subprocess.run([built.executable], capture_output=True).stderr


def test_gcc_s_cpu_flags_do_not_stop_zig(project, builds):
    project.write("host_src/neon/main.c", "#include <arm_neon.h>\nint main(void) { return 0; }")
    project.write("host_src/neon/program.toml", 'cflags = ["-march=armv7-a", "-mfpu=neon"]')
    assert output_of(builds.build("rk3288", "neon").executable) == ""


def test_templates_see_the_profile(project, builds):
    project.write("host_src/limits/limit.h.j2", "#define MOST {{ board.opencl.max_work_group }}")
    project.write("host_src/limits/plain.h", '#define FORMAT "%s %d"')
    project.write(
        "host_src/limits/main.c.j2",
        """
        #include <stdio.h>
        #include "limit.h"
        #include "plain.h"
        int main(void) { printf(FORMAT, "{{ board.name }}", MOST); }
        """,
    )
    assert output_of(builds.build("rk3288", "limits").executable) == "rk3288 256"
    project.write("host_src/limits/limit.h.j2", "//\n{{ board.nothing }}")
    assert builds.error("rk3288", "limits", code=2).where.endswith("limit.h.j2:2")


def test_sources_can_become_a_library_that_travels_with_the_program(project, builds, tmp_path):
    project.write("host_src/split/main.c", CALLS_VALUE)
    project.write("host_src/split/part/value.c", "int value(void) { return 42; }")
    project.write("host_src/split/program.toml", '[shared]\npart = ["part/*.c"]')
    built = builds.build("rk3288", "split")
    assert "libpart.so" in read_elf_file(built.executable).needed
    for name, path in {"split": built.executable, **built.files}.items():
        (tmp_path / "release" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, tmp_path / "release" / name)
    shutil.rmtree(project.root / "build")
    assert output_of(tmp_path / "release/split") == "42"


@pytest.mark.parametrize("kind", ["zig", "gcc"])
@pytest.mark.parametrize("spelling", ["outer", "-louter", "libouter.so", "lib/libouter.so"])
def test_prebuilt_libraries_travel_with_what_they_need(project, builds, kind, spelling):
    lib = project.root / "host_src/app/lib"
    inner = library(lib / "libinner.so.2", "int inner(void) { return 7; }", compiler="gcc")
    source = "int inner(void); int value(void) { return inner(); }"
    library(lib / "libouter.so", source, inner, compiler="gcc", soname=False)
    project.write("host_src/app/main.c", CALLS_VALUE)
    project.write("host_src/app/program.toml", f'libraries = ["{spelling}", "m", "OpenCL"]')
    built = builds.build(builds.board("pc", "local", kind=kind), "app")
    assert set(built.files) == {"lib/libouter.so", "lib/libinner.so.2"}
    shutil.rmtree(lib)
    assert output_of(built.executable) == "7"


def test_packages_come_from_the_sysroot_s_pkg_config(project, builds):
    root = project.root / "my sysroot"
    library(root / "usr/lib/extra/libvalue.so", "int value(void) { return 5; }")
    project.write("my sysroot/usr/include/value-1/value.h", "int value(void);")
    project.write(
        "my sysroot/usr/lib/pkgconfig/value.pc",
        "Name: v\nDescription: v\nVersion: 1\n"
        "Cflags: -I/usr/include/value-1\nLibs: -L/usr/lib/extra -lvalue\n",
    )
    project.write("host_src/app/main.c", "#include <value.h>\nint main(void) { return value(); }")
    project.write("host_src/app/program.toml", 'packages = ["value"]')
    built = builds.build(builds.board("mine", sysroot=root), "app")
    assert "libvalue.so" in read_elf_file(built.executable).needed and not built.files
    project.write("host_src/app/program.toml", 'packages = ["absent"]')
    assert builds.error("mine", "app").where.endswith("program.toml:1")


@pytest.mark.parametrize("kind", ["zig", "gcc", "clang"])
def test_odd_paths_just_work(tmp_path, kind):
    project = UserProject(tmp_path / "a b, é日本 $x:'y' (#1|2)")
    builds = Builds(project)
    project.write(
        "host_src/app/my main.c",
        PLATFORMS.replace("count > 0", "value()").replace("int main", '#include "é.h"\nint main'),
    )
    project.write("host_src/app/é.h", "int value(void);")
    project.write("host_src/app/value.c", "int value(void) { return 3; }")
    board = builds.board("pc", "local", kind=kind)
    assert output_of(builds.build(board, "app").executable) == "0 3 120"
    assert not builds.build(board, "app").rebuilt


@pytest.mark.slow
def test_many_sources_link_through_a_list(tmp_path):
    project = UserProject(tmp_path / "a 'b'")
    for number in range(55):
        project.write(f"host_src/many/f{number}.c", f"int f{number} = {number};")
    project.write("host_src/many/main.c", "extern int f54;\nint main(void) { return f54 - 54; }")
    assert output_of(Builds(project).build("local", "many").executable) == ""


def test_warnings_are_shown_and_do_not_fail_the_build(project):
    project.write("host_src/app/main.c", "int main(void) { int idle; return 0; }")
    assert "unused variable" in project.invoke("build", "--board", "local").stderr


@pytest.mark.parametrize(
    ("manifest", "code", "words"),
    [
        ('sources = ["mian.c"]', 2, "did you mean 'main.c'?"),
        ('[shared]\n"../x" = ["main.c"]', 2, "program.toml:1"),
        ('libraries = ["absent"]', 3, "there is no library 'absent'"),
        ('libraries = ["lib/libabsent.so"]', 2, "there is no library"),
        ('cflags = ["-Da\\nb"]', 2, "line break"),
        ('cflags = ["-include", "absent.h"]', 3, "the header absent.h was not found"),
        ("", 3, "nothing defines value"),
    ],
)
def test_mistakes_are_named(project, builds, manifest, code, words):
    project.write("host_src/app/main.c", CALLS_VALUE)
    project.write("host_src/app/program.toml", manifest)
    error = builds.error("local", "app", code=code)
    error.detail = ""
    assert words in str(error)
