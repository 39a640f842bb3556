"""Binaries that were built elsewhere: their libraries, `exec`, and the test runner."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from crosskern.board import Board
from crosskern.board.loading import workstation_arch
from crosskern.board.profile import Cpu
from crosskern.build.sysroots import Sysroot
from crosskern.errors import BadInput
from crosskern.pipeline.contents import files_to_send
from crosskern.remote.libraries import belongs_to_board, find_libraries
from tests.support.ssh import proxy

MAIN = r"""
#include <stdio.h>
#include <stdlib.h>
int outer(void);
int main(int argc, char **argv)
{
    char line[300];
    printf("%d %s\n", outer(), getenv("WORD") ? getenv("WORD") : "-");
    for (int i = 2; i < argc; i++)
        printf("[%s]\n", argv[i]);
    for (int byte; (byte = getchar()) != EOF;)
        fputc(byte, stderr);
    for (FILE *maps = fopen("/proc/self/maps", "r"), *copy = fopen("maps.txt", "w");
         fgets(line, sizeof line, maps);)
        fputs(line, copy);
    if (argc > 1 && atoi(argv[1]) < 0)
        abort();
    return argc > 1 ? atoi(argv[1]) : 0;
}
"""


def cc(output, source, *flags):
    output.parent.mkdir(parents=True, exist_ok=True)
    shared = ["-shared", "-fPIC"] if ".so" in output.name else []
    command = ["gcc", *shared, "-o", output, "-xc", "-", "-xnone", *flags]
    subprocess.run(command, input=source, text=True, check=True)
    return output


def library(output, source, *flags):
    return cc(output, source, f"-Wl,-soname,{output.name}", *flags)


def application(top, how="runpath", value=41):
    """main -> libouter -> libinner, the last found only by an absolute run path."""
    inner = library(top / "deep é/libinner.so.1", f"int inner(void) {{ return {value}; }}")
    source, flags = "int inner(void); int outer(void) { return inner() + 1; }", [inner]
    flags.append(f"-Wl,-rpath,{inner.parent}")
    folder = top / ("bin" if how == "beside" else "outer")
    outer = (cc if how == "no soname" else library)(folder / "libouter.so", source, *flags)
    run_path = [f"-Wl,-rpath,{folder}"] if how == "runpath" else []
    return cc(top / "bin/app", MAIN, outer, *run_path)


@pytest.mark.slow
@pytest.mark.parametrize("how", ["runpath", "beside", "no soname"])
def test_exec_runs_with_private_libraries_from_the_release(show, how):
    application(show.root, how)
    words = ["--args", "0 'a b' $HOME", "--env", "WORD=$(x) y", "--collect", "*.txt", "--out", "o"]
    ran = show.invoke("exec", "--board", "here", "--file", "bin/app", *words, stdin="typed\n")
    assert ran.stdout == "42 $(x) y\n[a b]\n[$HOME]\n"
    assert "typed\n" in ran.stderr
    loaded = [line for line in (show.root / "o/maps.txt").open() if "libinner" in line]
    assert loaded
    assert all(str(show.home) in line for line in loaded)
    assert sorted(path.name for path in show.home.rglob("lib*.so*")) == [
        "libinner.so.1",
        "libouter.so",
    ]


@pytest.mark.slow
def test_exec_failures(show):
    app = application(show.root)
    words = ("exec", "--board", "here", "--json", "--file")
    [failed] = show.invoke(*words, app, "--args", "3", code=5).records
    assert (failed["status"], failed["stdout"]) == (3, "42 -\n")
    assert "did you mean 'app'" in show.invoke(*words, "bin/ap", code=2).stderr
    shutil.rmtree(show.root / "deep é")
    missing = show.invoke(*words, app, code=None)
    assert missing.code
    assert "libinner.so.1" in missing.stderr


def test_a_sysroots_library_travels_only_to_a_board_that_lacks_it(tmp_path):
    folder = tmp_path / "sysroot/usr/lib"
    base = library(folder / "libbase.so.1", "int base;")
    driver = library(tmp_path / "libOpenCL.so.1", "int cl;")
    (tmp_path / "libwrapper.so").symlink_to(library(tmp_path / "libmali.so", "int mali;"))
    linked = "-Wl,--no-as-needed"
    tool = library(folder / "libtool.so.2", "int tool;", linked, base)
    app = cc(tmp_path / "app", "int main(void) {}", linked, tool, driver, "-lm", f"-L{folder}",
             f"-Wl,-rpath-link,{folder}", tmp_path / "libwrapper.so")  # fmt: skip
    sysroot = Sysroot(tmp_path / "sysroot", Board(cpu=Cpu(workstation_arch())))
    closure = find_libraries(app, sysroot, [Path("/usr/lib/x86_64-linux-gnu")])
    assert closure.api == "opencl"
    assert list(closure.to_ship([])) == closure.system_names == ["libtool.so.2", "libbase.so.1"]
    assert list(closure.to_ship(["libbase.so.1"])) == ["libtool.so.2"]
    assert not closure.to_ship(["libtool.so.2"])


def test_what_belongs_to_the_board():
    theirs = "libc.so.6 ld-linux-armhf.so.3 libm-2.19.so libcuda.so.1 libmali-midgard-t76x-r14p0.so"
    ours = "libcudart.so.12 libcamera.so libmath.so libmalice.so libstdc++.so.6 libGLEW.so.2"
    assert all(map(belongs_to_board, theirs.split()))
    assert not any(map(belongs_to_board, ours.split()))


def test_files_to_send(tmp_path):
    for name in ("base/a [1].txt", "base/data/x/b.bin", "base/c.txt", "elsewhere/c.txt"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
    base = tmp_path / "base"
    found = files_to_send(["a [1].txt", "data\\x", "../elsewhere", "**/*.bin"], base)
    assert sorted(found) == ["a [1].txt", "data/x/b.bin", "elsewhere/c.txt"]
    with pytest.raises(BadInput, match=r"would both be 'c\.txt'"):
        files_to_send(["c.txt", "../elsewhere/c.txt"], base)
    with pytest.raises(BadInput, match="did you mean 'data'"):
        files_to_send(["dta"], base)


@pytest.mark.slow
def test_the_runner_is_the_same_with_a_ticket_and_notices_changes(show, sshd, tmp_path_factory):
    app = application(show.root)
    env = show.env | {"CROSSKERN_SSH_CONFIG": str(sshd.ssh_config), "WORD": "w"}
    env |= {"CROSSKERN_TEST_ENV": "WORD", "XDG_RUNTIME_DIR": str(tmp_path_factory.mktemp("run"))}

    def run(*arguments):
        """The test's status, output and errors, and whether the pipeline was imported."""
        command = [sys.executable, "-X", "importtime", "-m", "crosskern.runner"]
        command += ["--project", show.root, "--board", "here", "--at", link.at, "--", app]
        done = subprocess.run(
            [*command, *arguments], input=b"\0\xff\n", capture_output=True, env=os.environ | env
        )
        lines = done.stderr.splitlines(keepends=True)
        errors = b"".join(line for line in lines if not line.startswith(b"import time:"))
        return done.returncode, done.stdout.decode(), errors, b"msgspec" in done.stderr

    with proxy(sshd) as link:
        words = ("77", "it's", "", "a\nb", "--", "$x")
        expected = (77, "42 w\n[it's]\n[]\n[a\nb]\n[--]\n[$x]\n", b"\0\xff\n")
        assert run(*words) == (*expected, True)
        assert run(*words) == (*expected, False)
        status, _, errors, _ = run("-1")
        assert status == 134
        assert b"SIGABRT" in errors
        assert b"invoke debug --board here --file" in errors
        library(show.root / "deep é/libinner.so.1", "int inner(void) { return 1; }")
        assert run()[:2] == (0, "2 w\n")
        for path in sshd.home.glob(".crosskern/*/*/exec/app-*/releases/*/lib/libinner.so.1"):
            path.write_bytes(b"damaged")
        assert run() == (0, "2 w\n", b"\0\xff\n", True)
    assert run()[0] == 4
