"""GCC, Clang, SDKs and musl, and sysroots that really take effect."""

import os
import shutil
import subprocess

import pytest

from crosskern.elf import newest_version, read_elf_file
from tests.support.toolchains import ARM_GCC, OLD_GLIBC, library, output_of

# Each number would differ if the compiler's own headers, start files or libc slipped in.
REPORT = """
    #include <gnu/libc-version.h>
    #include <stdio.h>
    static int constructed;
    __attribute__((constructor)) static void construct(void) { constructed = 1; }
    int main(void) {
        printf("headers 2.%d, libc %s, constructed %d",
               __GLIBC_MINOR__, gnu_get_libc_version(), constructed);
    }
"""
ON_OLD_SYSTEM = f"headers {OLD_GLIBC}, libc {OLD_GLIBC}, constructed 1"
THROWS = """
    #include <cstdio>
    #include <stdexcept>
    static struct Early { std::string word{"constructed"}; } early;
    int main() {
        try { throw std::runtime_error(early.word + " and caught"); }
        catch (const std::exception &e) { std::printf("%s %d", e.what(), _GLIBCXX_RELEASE); }
    }
"""


@pytest.fixture
def app(project):
    project.write("host_src/app/main.c", REPORT)
    return "app"


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["gcc", "clang"])
def test_c_and_cxx_run_on_the_older_system_of_the_sysroot(project, builds, app, old_sysroot, kind):
    project.write("host_src/throws/main.cpp", THROWS)
    (project.root / "sys root é").symlink_to(old_sysroot)
    board = builds.board("old", kind=kind, sysroot="sys root é")
    built = builds.build(board, app)
    assert output_of(built.executable, old_sysroot) == ON_OLD_SYSTEM
    assert (b"clang version" in built.executable.read_bytes()) == (kind == "clang")
    built = builds.build(board, "throws")
    assert output_of(built.executable, old_sysroot) == "constructed and caught 10"


@pytest.mark.slow
def test_gcc_builds_a_kernel_program_against_the_sysroot(builds, old_sysroot):
    board = builds.board("old", kind="gcc", prefix="arm-linux-gnueabihf-", sysroot=old_sysroot)
    elf = read_elf_file(builds.build(board, "vector_add").executable, symbols=True)
    assert newest_version(symbol.version for symbol in elf.imports) <= (2, 31)
    assert (elf.rpath, elf.runpath) == ("$ORIGIN/lib", None)


@pytest.mark.slow
def test_a_floor_that_the_user_states_holds_against_the_sysroot(project, builds, old_sysroot):
    project.write("host_src/app/main.c", "#include <fcntl.h>\nint main(void) { fcntl(0, 1); }")
    builds.build(builds.board("old", kind="gcc", sysroot=old_sysroot), "app")
    builds.board("old", kind="gcc", sysroot=old_sysroot, more='[libc]\nversion = "2.24"')
    assert "needs GLIBC_2.28 (for fcntl64)" in builds.error("old", "app").message


def test_the_audit_stops_a_compiler_with_a_newer_libc(builds, app):
    error = builds.error(builds.board("new", kind="gcc"), app)
    assert "needs GLIBC_2.34" in error.message and "2.19" in error.message
    builds.board("new", kind="gcc", more='[libc]\nversion = "2.36"')
    assert output_of(builds.build("new", app).executable).endswith("constructed 1")


def test_the_audit_checks_the_loader(builds, app):
    board = builds.board("odd", "local", kind="gcc", ldflags=["-Wl,--dynamic-linker=/lib/ld.so"])
    assert "asks for the loader /lib/ld.so" in builds.error(board, app).message


def test_the_audit_checks_opencl_calls_that_got_past_the_stub(project, builds):
    project.write("host_src/app/main.c", "int value(void);\nint main(void) { return value(); }")
    project.write("host_src/app/program.toml", 'libraries = ["value"]')
    source = "int clSVMAlloc(void); int value(void) { return clSVMAlloc(); }"
    library(project.root / "host_src/app/lib/libvalue.so", source)
    assert "libvalue.so calls clSVMAlloc" in builds.error("rk3288", "app").message


def write_tools(folder, prefix, flags=""):
    folder.mkdir(parents=True)
    for tool in ("gcc", "g++", "ar"):
        own = flags if tool != "ar" else ""
        script = folder / f"{prefix}{tool}"
        script.write_text(f'#!/bin/sh\nexec arm-linux-gnueabihf-{tool} {own} "$@"\n')
        script.chmod(0o755)


@pytest.mark.slow
def test_an_sdk_folder_brings_its_compiler_and_sysroot(project, builds, app, old_sysroot):
    bin_folder = project.root / "vendor sdk/host/bin"
    write_tools(bin_folder, "arm-buildroot-linux-gnueabihf-", f"--sysroot='{old_sysroot}'")
    for other in ("aarch64-buildroot-linux-gnu-gcc", "arm-none-eabi-gcc"):
        (bin_folder / other).touch()
    built = builds.build(builds.board("vendor", kind="sdk", sdk="vendor sdk"), app)
    assert output_of(built.executable, old_sysroot) == ON_OLD_SYSTEM


@pytest.mark.slow
@pytest.mark.parametrize("named", ["poky", "poky/environment-setup-cortexa17hf-poky-linux-gnueabi"])
def test_a_yocto_setup_file_is_read(project, builds, app, old_sysroot, named):
    tools = project.root / "poky/sysroots/x86_64-pokysdk-linux/usr/bin"
    write_tools(tools, "arm-poky-linux-gnueabi-")
    flags = "-mfpu=neon -mfloat-abi=hard -mcpu=cortex-a17 --sysroot=$SDKTARGETSYSROOT"
    project.write("poky/environment-setup-cortexa53-poky-linux", "exit 1")
    project.write(
        "poky/environment-setup-cortexa17hf-poky-linux-gnueabi",
        f"""
        echo "a greeting"
        export SDKTARGETSYSROOT='{old_sysroot}'
        export PATH='{tools}':$PATH
        export CC="arm-poky-linux-gnueabi-gcc {flags}"
        export CXX="arm-poky-linux-gnueabi-g++ {flags}"
        export AR=arm-poky-linux-gnueabi-ar
        """,
    )
    built = builds.build(builds.board("yocto", sdk=named), app)
    assert output_of(built.executable, old_sysroot) == ON_OLD_SYSTEM


@pytest.mark.slow
def test_a_musl_board_gets_a_dynamic_musl_program(project, builds, old_sysroot):
    project.write("boards/alpine.toml", 'extends = "rk3288"\n[libc]\nkind = "musl"')
    elf = read_elf_file(builds.build("alpine", "vector_add").executable)
    assert (elf.interpreter, elf.rpath) == ("/lib/ld-musl-armhf.so.1", "$ORIGIN/lib")
    assert set(elf.needed) == {"libOpenCL.so.1", "libc.so"} and not elf.versions_needed
    project.write("host_src/app/main.c", '#include <stdio.h>\nint main(void) { puts("musl"); }')
    assert output_of(builds.build("alpine", "app").executable, old_sysroot) == "musl\n"


def test_ccache_is_used_when_present(project, builds, app, monkeypatch, tmp_path):
    monkeypatch.setenv("CCACHE_DIR", str(tmp_path / "ccache"))
    board = builds.board("pc", "local", kind="gcc")
    for _ in range(2):
        shutil.rmtree(project.root / "build", ignore_errors=True)
        builds.build(board, app)
    lines = subprocess.check_output(["ccache", "--print-stats"], text=True).splitlines()
    assert sum(int(line.split()[1]) for line in lines if "_cache_hit" in line) == 1


def test_the_workstation_s_include_path_does_not_leak_in(project, builds, app, monkeypatch):
    monkeypatch.setenv("CPATH", str(project.write("leak/stdio.h", "#error leaked").parent))
    assert builds.build("rk3288", app).executable.is_file()


@pytest.mark.parametrize(
    "prefix", [ARM_GCC, "arm-linux-gnueabihf", "/usr/bin/arm-linux-gnueabihf-"]
)
def test_a_prefix_may_be_written_as_people_do(builds, prefix):
    from crosskern.pipeline import building

    toolchain = building.builder(builds.target(builds.board("mine", prefix=prefix))).toolchain()
    assert os.path.basename(toolchain.cxx[0]) == "arm-linux-gnueabihf-g++"


@pytest.mark.parametrize(
    ("toolchain", "problem", "remedy"),
    [
        (
            {"prefix": "aarch64-linux-gnu-"},
            "is 32-bit arm",
            "apt-get install g++-arm-linux-gnueabihf",
        ),
        ({"prefix": "absent-"}, "absent-gcc is not installed", "toolchain.prefix"),
        (
            {"prefix": ARM_GCC, "more": '[cpu]\nfloat_abi = "soft"'},
            "hard-float code",
            "toolchain.prefix",
        ),
        ({"prefix": ARM_GCC, "more": '[libc]\nkind = "musl"'}, "has musl", "toolchain.prefix"),
        ({"sysroot": "absent"}, "does not exist", "toolchain.sysroot"),
        ({"sysroot": "empty"}, "is empty", "toolchain.sysroot"),
        ({"sysroot": "hollow"}, "no libraries or headers", "toolchain.sysroot"),
        ({"sysroot": "outer"}, "no libraries or headers", "outer/rootfs"),
        ({"sysroot": "/usr/aarch64-linux-gnu"}, "is for 64-bit aarch64", "toolchain.sysroot"),
        ({"kind": "gcc", "sysroot": "outer/rootfs"}, "no stdio.h and no crt1.o", '"zig"'),
        ({"kind": "sdk"}, "names no SDK", "toolchain.sdk"),
        ({"sdk": "absent"}, "does not exist", "toolchain.sdk"),
        ({"sdk": "empty"}, "has no bin/*-gcc", "toolchain.sdk"),
        ({"sdk": "boards/mine.toml"}, "does not set CC", "toolchain.sdk"),
    ],
)
def test_a_toolchain_that_cannot_work_is_refused_before_compiling(
    project, builds, app, toolchain, problem, remedy
):
    for folder in ("empty", "hollow/usr/lib"):
        (project.root / folder).mkdir(parents=True)
    project.write("outer/rootfs/usr/lib/libz.so.1", "")
    error = builds.error(builds.board("mine", **toolchain), app, code=2)
    assert problem in error.message and remedy in error.hint
    assert not list(project.root.rglob("*.o"))


@pytest.mark.parametrize("kind", ["zig", "gcc", "clang"])
def test_an_unknown_cpu_names_its_key(builds, app, kind):
    error = builds.error(builds.board("mine", kind=kind, more='[cpu]\nmodel = "rk3288"'), app)
    assert "does not know the CPU 'rk3288'" in error.message and "cpu.model" in error.hint


@pytest.mark.parametrize(
    ("kind", "package"), [("gcc", "g++-arm-linux-gnueabihf"), ("clang", "clang")]
)
def test_a_missing_compiler_gives_the_install_command(builds, app, monkeypatch, kind, package):
    monkeypatch.setenv("PATH", str(builds.root))
    assert (
        f"apt-get install {package}" in builds.error(builds.board("b", kind=kind), app, code=2).hint
    )
