"""Faults that people meet when they link for a board: each is mended, or explained first."""

import os
import struct
import subprocess

import pytest

from crosskern.elf import read_elf_file
from tests.support.toolchains import ARM_GCC, OLD_GLIBC, library, output_of

LIB = "usr/lib/arm-linux-gnueabihf"
VALUE = "int value(void) { return 42; }"
CALLS_VALUE = '#include <stdio.h>\nint value(void);\nint main(void) { printf("%d", value()); }'
CALLS_OPENCL = "#include <CL/cl.h>\nint main(void) { return clGetPlatformIDs(0, 0, 0); }"
DRIVER = "int drmOpen(void); int clGetPlatformIDs(void) { return drmOpen(); }"


@pytest.fixture
def sysroot(project):
    (project.root / "sysroot" / LIB).mkdir(parents=True)
    return project.root / "sysroot"


@pytest.fixture
def app(project):
    def write(source, manifest="", name="main.c"):
        project.write(f"host_src/app/{name}", source)
        project.write("host_src/app/program.toml", manifest)
        return "app"

    return write


def snapshot(root):
    paths = (
        os.path.join(top, name) for top, *names in os.walk(root) for name in names[0] + names[1]
    )
    return {path: os.lstat(path).st_ctime_ns for path in paths}


def break_symbol_table(path):
    data = bytearray(path.read_bytes())
    (table,), (count,) = struct.unpack_from("<I", data, 0x20), struct.unpack_from("<H", data, 0x30)
    for at in range(table, table + 40 * count, 40):
        if struct.unpack_from("<I", data, at + 4) == (11,):  # SHT_DYNSYM
            struct.pack_into("<I", data, at + 28, 1)  # sh_info
    path.write_bytes(data)


@pytest.mark.parametrize("name", ["libmali.so", "libOpenCL.so.1"])
@pytest.mark.parametrize("asked", ["OpenCL", "mali"])
def test_l1_l3_l4_the_driver_is_never_linked_to(builds, app, sysroot, name, asked):
    break_symbol_table(library(sysroot / LIB / name, DRIVER))
    before = snapshot(sysroot)
    built = builds.build(
        builds.board("mine", sysroot=sysroot), app(CALLS_OPENCL, f'libraries = ["{asked}"]')
    )
    assert read_elf_file(built.executable).needed[0] == "libOpenCL.so.1" and not built.files
    assert snapshot(sysroot) == before


@pytest.mark.parametrize("name", ["libvalue.so", "libvalue.a"])
def test_l2_a_library_for_another_cpu(project, builds, app, name):
    lib = project.root / "host_src/app/lib"
    library(lib / name, VALUE, compiler="aarch64-linux-gnu-gcc")
    error = builds.error("rk3288", app(CALLS_VALUE, 'libraries = ["value"]'))
    assert f"{name} is for 64-bit aarch64, and rk3288 is 32-bit arm" in error.message
    library(lib / "arm" / name, VALUE)
    assert output_of(builds.build("rk3288", "app").executable) == "42"


@pytest.mark.parametrize("kind", ["zig", "gcc"])
def test_l3_a_library_s_own_needs_may_be_absent(project, builds, app, kind):
    library(project.root / "host_src/app/lib/libvalue.so", DRIVER + VALUE)
    board = builds.board("mine", kind=kind, more='[libc]\nversion = "2.36"' * (kind == "gcc"))
    assert builds.build(board, app(CALLS_VALUE, 'libraries = ["value"]')).files


def test_l4_a_malformed_library_that_is_no_driver(project, builds, app):
    break_symbol_table(library(project.root / "host_src/app/lib/libvalue.so", VALUE))
    assert "malformed" in builds.error("rk3288", app(CALLS_VALUE, 'libraries = ["value"]')).message


@pytest.mark.slow
def test_l5_absolute_links_lead_into_the_sysroot(builds, app, old_sysroot):
    assert os.readlink(old_sysroot / LIB / "libpthread.so").startswith("/")
    source = """
        #include <math.h>
        #include <pthread.h>
        #include <stdio.h>
        static void *work(void *x) { printf("%g", cbrt(*(double *)x)); return x; }
        int main(void) {
            double x = 27;
            pthread_t thread;
            pthread_create(&thread, NULL, work, &x);
            return pthread_join(thread, NULL);
        }
    """
    before = snapshot(old_sysroot / LIB)
    built = builds.build(builds.board("old", kind="gcc", sysroot=old_sysroot), app(source))
    assert {"libm.so.6", "libpthread.so.0"} <= set(read_elf_file(built.executable).needed)
    assert output_of(built.executable, old_sysroot) == "3"
    assert snapshot(old_sysroot / LIB) == before


@pytest.mark.slow
def test_l6_start_files_are_found_in_a_multiarch_sysroot(project, builds, app, old_sysroot):
    # Clang, told of a machine that Debian has no folder for, stands for a vendor's compiler.
    target = "--target=armv7a-vendor-linux-gnueabi -mfloat-abi=hard"
    libgcc = os.path.dirname(subprocess.getoutput(f"{ARM_GCC} -print-libgcc-file-name"))
    target += f" -B{libgcc} -L{libgcc} -Qunused-arguments"
    project.write("vendor/cc-gcc", f'#!/bin/sh\nexec clang {target} "$@"\n').chmod(0o755)
    board = builds.board("old", prefix="vendor/cc-", sysroot=old_sysroot)
    source = '#include <stdio.h>\nint main(void) { printf("2.%d", __GLIBC_MINOR__); }'
    assert output_of(builds.build(board, app(source)).executable, old_sysroot) == OLD_GLIBC


def test_l7_a_library_that_needs_a_newer_libc(project, builds, app, sysroot):
    source = "int fcntl64(int, int); int value(void) { return fcntl64(0, 1); }"
    private = library(project.root / "host_src/app/lib/libvalue.so", source)
    error = builds.error("rk3288", app(CALLS_VALUE, 'libraries = ["value"]'))
    assert "libvalue.so needs GLIBC_2.28 (for fcntl64)" in error.message
    # In the sysroot it is the board's own, and so suits the board's libc.
    private.replace(sysroot / LIB / "libvalue.so")
    assert not builds.build(builds.board("mine", sysroot=sysroot), "app").files


@pytest.mark.parametrize("kind", ["zig", "gcc"])
@pytest.mark.parametrize("name", ["libvalue.a", "libvalue.so"])
def test_l8_soft_and_hard_float(project, builds, app, kind, name):
    source = "float half(float x) { return x / 2; }" + VALUE
    library(
        project.root / "host_src/app/lib" / name,
        source,
        "-mfloat-abi=softfp",
        "-mfpu=vfpv3",
        "-nostdlib",
    )
    error = builds.error(builds.board("mine", kind=kind), app(CALLS_VALUE, 'libraries = ["value"]'))
    assert "soft-float" in error.message and "hard-float" in error.message


def test_l8_one_soft_float_object_among_others_or_a_flag(project, builds, app):
    lib = project.root / "host_src/app/lib"
    archive = library(lib / "libvalue.a", VALUE)
    assert output_of(builds.build("rk3288", app(CALLS_VALUE, 'libraries = ["value"]')).executable)
    soft = library(lib / "soft.o", "float same(float x) { return x; }", "-mfloat-abi=soft")
    subprocess.run(["ar", "r", archive, soft], check=True)
    assert "libvalue.a is for 32-bit arm, soft-float" in builds.error("rk3288", "app").message
    error = builds.error("rk3288", app(CALLS_VALUE, 'cflags = ["-mfloat-abi=softfp"]'))
    assert "would mix" in error.message


@pytest.mark.parametrize("text", ["libvalue.so.1", f"/{LIB}/libvalue.so.1\r\n", "", None])
def test_l9_links_that_became_text_or_were_lost(builds, app, sysroot, text):
    real = library(sysroot / LIB / "libvalue.so.1", VALUE)
    real.rename(real.with_suffix(".1.0"))
    real.write_text("libvalue.so.1.0")
    (sysroot / LIB / "libOpenCL.so").write_text("libmali.so")
    if text is not None:
        (sysroot / LIB / "libvalue.so").write_text(text)
    board = builds.board("mine", sysroot=sysroot)
    built = builds.build(board, app(CALLS_VALUE, 'libraries = ["value", "OpenCL"]'))
    assert "libvalue.so.1" in read_elf_file(built.executable).needed and not built.files


def test_l9_in_the_program_s_own_folder(project, builds, app):
    library(project.root / "host_src/app/lib/libvalue.so.1", VALUE)
    project.write("host_src/app/lib/libvalue.so", "libvalue.so.1")
    built = builds.build("rk3288", app(CALLS_VALUE, 'libraries = ["value"]'))
    assert output_of(built.executable) == "42"


@pytest.mark.parametrize("kind", ["zig", "gcc"])
@pytest.mark.parametrize("first", ["", "#define CL_TARGET_OPENCL_VERSION 300\n"])
def test_l10_a_call_that_the_board_s_opencl_lacks(builds, app, kind, first):
    source = CALLS_OPENCL.replace("clGetPlatformIDs(", "!clCreateCommandQueueWithProperties(0, ")
    error = builds.error(builds.board("mine", kind=kind), app(first + source))
    assert "came with OpenCL 2.0, and mine has OpenCL 1.1" in error.message
    assert error.hint.startswith("use clCreateCommandQueue,")


@pytest.mark.parametrize("manifest", ["", '[shared]\npart = ["part.cpp"]'])
def test_l11_c_calls_cxx_without_extern_c(project, builds, app, manifest):
    project.write("host_src/app/part.cpp", "//\nint value() { return 1; }")
    error = builds.error(builds.board("pc", "local", kind="gcc"), app(CALLS_VALUE, manifest))
    assert error.where.endswith("part.cpp:2") and error.hint.endswith('extern "C" int value()')


def test_l11_cxx_calls_c_without_extern_c(project, builds, app):
    project.write("host_src/app/part.c", VALUE)
    error = builds.error(builds.board("pc", "local", kind="gcc"), app(CALLS_VALUE, name="main.cpp"))
    assert error.hint.endswith('extern "C" int value(void);')


def test_l11_libraries_come_after_objects_wherever_they_are_named(project, builds, app):
    library(project.root / "host_src/app/deps/libvalue.a", VALUE, compiler="gcc")
    app(CALLS_VALUE, 'ldflags = ["-l", "value", "-L", "deps"]')
    assert (
        output_of(builds.build(builds.board("pc", "local", kind="gcc"), "app").executable) == "42"
    )


USES_STRING = """
    #include <cstdio>
    #include <string>
    int length(const std::string &);
    int main() { std::printf("%d", length("four")); }
"""
TAKES_STRING = "#include <string>\nint length(const std::string &s) { return (s + s).size() / 2; }"


def test_l12_a_libstdcxx_library_makes_gcc_the_compiler(project, builds, app):
    library(project.root / "host_src/app/lib/libtext.so", TAKES_STRING, compiler="g++")
    app(USES_STRING, 'libraries = ["text"]', "main.cpp")
    assert output_of(builds.build("local", "app").executable) == "4"


def test_l12_where_the_profile_insists_on_zig(project, builds, app):
    library(project.root / "host_src/app/lib/libtext.so", TAKES_STRING, compiler="g++")
    app("int length(int); int main() { return length(0); }", 'libraries = ["text"]', "main.cpp")
    error = builds.error(builds.board("pc", "local", kind="zig"), "app")
    assert "libstdc++" in error.message and 'toolchain.kind = "gcc"' in error.hint


@pytest.mark.parametrize("header", [None, "/* of 2010 */ #error obsolete"])
def test_l13_missing_or_obsolete_headers(project, builds, app, sysroot, header):
    library(sysroot / LIB / "libmali.so", DRIVER)
    if header:
        project.write("sysroot/usr/include/CL/cl.h", header)
    assert builds.build(builds.board("mine", sysroot=sysroot), app(CALLS_OPENCL)).api == "opencl"


def test_a_pulled_sysroot_is_used_and_its_changes_are_seen(project, builds, app):
    lib = project.root / ".crosskern/sysroots/rk3288" / LIB
    app(CALLS_VALUE, 'libraries = ["value"]')
    for version in ("1", "2"):
        for old in lib.glob("*"):
            old.unlink()
        library(lib / f"libvalue.so.{version}", VALUE)
        needed = read_elf_file(builds.build("rk3288", "app").executable).needed
        assert f"libvalue.so.{version}" in needed


def test_gcc_takes_only_libraries_from_a_pulled_sysroot_without_headers(project, builds, app):
    lib = project.root / ".crosskern/sysroots/mine" / LIB
    library(lib / "libvalue.so.1", VALUE)
    library(lib / "libm.so.6", "int not_the_compilers_libm;")
    board = builds.board("mine", kind="gcc", more='[libc]\nversion = "2.36"')
    source = "#include <math.h>\n" + CALLS_VALUE.replace("value())", "(int)cbrt(value()))")
    built = builds.build(board, app(source, 'libraries = ["value"]'))
    assert {"libvalue.so.1", "libm.so.6"} <= set(read_elf_file(built.executable).needed)


def test_no_link_leads_out_of_a_sysroot(project, builds, app, sysroot):
    outside = library(project.root / "outside/libvalue.so", VALUE, compiler=ARM_GCC)
    (sysroot / LIB / "libvalue.so").symlink_to("../" * 30 + str(outside))
    (sysroot / LIB / "libloop.so").symlink_to("libloop.so")
    error = builds.error(
        builds.board("mine", sysroot=sysroot), app(CALLS_VALUE, 'libraries = ["value"]')
    )
    assert "there is no library 'value'" in error.message
