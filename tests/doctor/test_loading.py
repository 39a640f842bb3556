"""Why a program does not load. Each fault is staged with real files and has one finding."""

import os
import subprocess

import pytest

from crosskern.doctor.applying import install_launcher
from crosskern.doctor.diagnosis import helpful_launcher
from crosskern.doctor.system_plan import plan_system
from crosskern.doctor.tree import library_tree, tree_text
from tests.support import mali
from tests.support.doctor import LOADER, faults, only

ARM = "arm-linux-gnueabihf-gcc"
ONE = "int one(void) { return 0; }"
CALLS_ONE = "int main(void) { return one(); }"
LISTS = "int main(void) { unsigned n = 0; clGetPlatformIDs(0, 0, &n); return n == 0; }"
OPENS = """#include <dlfcn.h>
int main(void) { return !(dlopen("%s", RTLD_NOW) || dlopen("/system/lib/libOpenCL.so", RTLD_NOW)); }
"""


def runs_through_a_launcher(bench, case, **env):
    """It must fail as it is, and work with the private fix and no variables."""
    assert subprocess.run(["/bin/sh", "-c", '"$0"', case.subject.binary], env=env).returncode
    launcher = helpful_launcher(case)
    install_launcher(bench.transport, launcher)
    return subprocess.run([launcher.path], env=env).returncode == 0


def test_a_sound_program_has_no_findings(bench):
    library = bench.library("lib/libone.so.1", source=ONE)
    program = bench.program("app", library, "-Wl,-rpath,$ORIGIN/lib", source=CALLS_ONE)
    assert faults(bench.examine(program)) == []
    assert faults(bench.examine(bench.program("static", "-static"))) == []


def test_another_machine(bench):
    said = only(bench.examine(bench.program("app", cc=ARM)), "wrong-machine")
    assert "32-bit arm, hard-float" in said and "Exec format error" in said


def test_a_newer_libc_than_the_boards(bench):
    program = bench.program("app")
    program.write_bytes(program.read_bytes().replace(b"GLIBC_2.34", b"GLIBC_2.99"))
    assert "needs glibc 2.99, and the board has 2." in only(bench.examine(program), "libc-too-old")


def test_a_missing_interpreter(bench):
    case = bench.examine(bench.program("app", "-Wl,--dynamic-linker=/lib/ld-lsb.so.3"))
    assert "/lib/ld-lsb.so.3" in only(case, "interpreter-missing")
    assert runs_through_a_launcher(bench, case)


def test_a_library_of_the_other_word_size(bench):
    program = bench.program("app", bench.library("gone/libone.so"), "-Wl,-rpath,$ORIGIN/other")
    bench.library("other/libone.so", cc=ARM)
    assert "other/libone.so is 32-bit arm" in only(bench.examine(program), "wrong-class")


def test_libmali_in_place_of_the_icd_loader(bench):
    program = bench.program("app", LOADER, source=LISTS)
    bench.link("mali/libOpenCL.so.1", bench.put("mali/libmali.so.1", mali.blob()))
    env = {"LD_LIBRARY_PATH": f"{bench.root}/mali"}
    case = bench.examine(program, env=env)
    assert "version `OPENCL_1.0' not found" in only(case, "driver-as-loader")
    links = {step.path: step.content for step in plan_system(case)}
    assert os.path.samefile(links[f"{bench.root}/mali/libOpenCL.so.1"], LOADER)
    assert runs_through_a_launcher(bench, case, **env)


@pytest.mark.parametrize("tags", ["--disable-new-dtags", "--enable-new-dtags"])
def test_a_link_stub_on_the_run_path(bench, tags):
    stub = bench.library("libOpenCL.so.1", source="int clGetPlatformIDs(void) { return -1001; }")
    program = bench.program("app", stub, f"-Wl,{tags},-rpath,$ORIGIN", source=LISTS)
    case = bench.examine(program, env=bench.vendors(mali=mali.blob()))
    assert f"{stub} is a stub" in only(case, "stub-library")
    assert str(stub) in [step.path for step in plan_system(case) if step.replaces]
    assert runs_through_a_launcher(bench, case, **case.env)


def test_a_name_that_only_dlopen_asks_for(bench):
    program = bench.program("app", source=OPENS % "libOpenCL.so.7")
    case = bench.examine(program, env=bench.vendors(mali=mali.blob()))
    assert "opens it with dlopen" in only(case, "link-missing")
    assert "libOpenCL.so.7 (dlopen)  NOT FOUND" in tree_text(library_tree(case))
    assert runs_through_a_launcher(bench, case, **case.env)
    fine = bench.program("fine", source=OPENS % "libOpenCL.so.1")
    assert faults(bench.examine(fine, env=case.env, depth="devices")) == []


def test_a_library_that_only_a_variable_finds(bench):
    library = bench.library("far/away/libone.so", source=ONE)
    program = bench.program("app", library, source=CALLS_ONE)
    case = bench.examine(program, env={"LD_LIBRARY_PATH": library.parent})
    assert "sudo" in only(case, "needs-variable", "warning")
    assert [step.kind for step in plan_system(case)] == ["link"]  # anyone may write to /tmp
    assert runs_through_a_launcher(bench, case)
    assert "--search" in only(bench.examine(program), "library-missing")


def test_an_export_below_the_early_return_of_bashrc(bench, monkeypatch):
    library = bench.library("far/away/libone.so", source=ONE)
    bench.put("home/.profile", ". ~/.bashrc\n")
    early_return = "case $- in *i*) ;; *) return;; esac\necho Welcome\n"
    bench.put(
        "home/.bashrc", f"{early_return}export LD_LIBRARY_PATH={library.parent} API_KEY=s3cret"
    )
    monkeypatch.setenv("SHELL", "/bin/bash")
    case = bench.examine(bench.program("app", library, source=CALLS_ONE), seconds=300)
    assert f"LD_LIBRARY_PATH={library.parent}" in only(case, "login-only")
    assert f"in a login shell, libone.so is {library}" in tree_text(library_tree(case))
    assert "s3cret" not in repr(case.facts)
    assert runs_through_a_launcher(bench, case)


def test_a_running_process_is_judged_by_its_own_variables(bench):
    library = bench.library("far/away/libone.so")
    source = 'int main(void) { write(1, "\\n", 1); return pause(); }'
    program = bench.program("service", library, source=source)
    env = {"LD_LIBRARY_PATH": str(library.parent), "DB_PASSWORD": "s3cret"}
    with subprocess.Popen([program], env=env, stdout=subprocess.PIPE) as service:
        try:
            service.stdout.readline()
            case = bench.examine(pid=service.pid)
            library.unlink()
            later = bench.examine(pid=service.pid)
        finally:
            service.kill()
    text = tree_text(library_tree(case))
    assert f"{library}  [LD_LIBRARY_PATH]" in text
    assert "in an SSH command, libone.so is not found" in text
    assert "s3cret" not in repr(case.facts)
    assert faults(later) == ["error library-missing", "warning process-stale"]


def test_an_old_copy_that_hides_the_right_one(bench):
    new = bench.library("new/libone.so", source=ONE, version="ONE_2")
    old = bench.library("old/libone.so", source=ONE, version="ONE_1")
    program = bench.program("app", new, source=CALLS_ONE)
    env = {"LD_LIBRARY_PATH": f"{old.parent}:{new.parent}"}
    case = bench.examine(program, env=env)
    assert f"hides {new}" in only(case, "library-shadowed")
    assert f"shadows {new}" in tree_text(library_tree(case))
    assert runs_through_a_launcher(bench, case, **env)
    assert str(old) not in [step.path for step in plan_system(case)]  # others may need that one
    only(bench.examine(program, env={"LD_LIBRARY_PATH": old.parent}), "version-missing")


def test_no_version_information_is_no_fault(bench):
    program = bench.program(
        "app",
        bench.library("libone.so", source=ONE, version="ONE_2"),
        "-Wl,-rpath,$ORIGIN",
        source=CALLS_ONE,
    )
    bench.library("libone.so", source=ONE + "void f(void) { puts(0); }")
    case = bench.examine(program)
    assert "no version information" in case.trial("verdict").output
    assert faults(case) == []


def test_a_symbol_that_no_library_has(bench):
    library = bench.library("libone.so", source=ONE)
    program = bench.program("app", library, "-Wl,-rpath,$ORIGIN", source=CALLS_ONE)
    bench.library("libone.so")
    assert "needs one" in only(bench.examine(program), "symbol-missing")


def test_runpath_does_not_reach_indirect_libraries(bench):
    inner = bench.library("lib/libinner.so")
    outer = bench.library("lib/libouter.so", inner)
    link = f"-Wl,--enable-new-dtags,-rpath,$ORIGIN/lib,-rpath-link,{inner.parent}"
    case = bench.examine(bench.program("app", outer, link))
    assert "RUNPATH serves only its own needs" in only(case, "library-off-path")
    assert f"it is really at {inner}" in tree_text(library_tree(case))
    assert runs_through_a_launcher(bench, case)


@pytest.mark.parametrize(
    ("damage", "code", "words"),
    [
        (lambda path: path.write_bytes(b""), "library-damaged", "empty"),
        (lambda path: path.write_text("libone.so.1.2"), "library-damaged", "ln -sf libone.so.1.2"),
        (lambda path: os.truncate(path, 700), "library-damaged", "damaged ELF"),
        (lambda path: path.rename(f"{path}.2"), "link-missing", "ln -s libone.so.1.2"),
        (lambda path: path.unlink() or path.symlink_to("gone"), "link-broken", "-> gone"),
        (lambda path: path.unlink() or path.symlink_to(path.name), "link-broken", "loop"),
        (lambda path: path.unlink() or path.mkdir(), "library-damaged", "folder"),
    ],
)
def test_a_damaged_library(bench, damage, code, words):
    library = bench.library("lib/libone.so.1")
    program = bench.program("app", library, "-Wl,-rpath,$ORIGIN/lib")
    damage(library)
    assert words in only(bench.examine(program), code)


def test_files_that_are_no_programs(bench):
    whole = bench.program("app")
    os.mkfifo(bench.root / "fifo")
    for path, code in {
        bench.root / "absent": "binary-missing",
        bench.link("loop", "loop"): "binary-missing",
        bench.put("script", "#!/bin/sh\nTOKEN=s3cret\n"): "not-a-binary",
        bench.put("short", whole.read_bytes()[:100]): "binary-damaged",
        bench.root / "fifo": "binary-damaged",
    }.items():
        case = bench.examine(path)
        only(case, code)
        assert "s3cret" not in repr(case.facts)
    whole.chmod(0o644)
    assert "chmod" in only(bench.examine(whole), "not-executable")


def test_names_stay_text(bench):
    folder = "it's $(touch pwned) `a` \u00e9\n*"
    library = bench.library(f"{folder}/lib/libone.so", source=ONE)
    case = bench.examine(bench.program(f"{folder}/@FOLDER@ app", library, source=CALLS_ONE))
    only(case, "library-off-path")
    assert runs_through_a_launcher(bench, case)
    assert not list(bench.root.rglob("pwned"))
