"""`sysroot` from a live ARM board, and builds that then use it."""

import subprocess

import pytest

pytestmark = pytest.mark.emulator

# To be quick: all but libc and the vendor's library.
SKIP = ["llvm*", "gcc", "pocl", "c++", "linux", "lib[!cv]*", "libc[lort]*", "*[!d].a"]
USES_VENDOR = (
    '#include <stdio.h>\nint answer(void);\nint main(void) { printf("%d\\n", answer()); }\n'
)


def pull(project, board, at, *words):
    skips = [word for name in SKIP for word in ("--skip", name)]
    words = ("sysroot", "--board", "lab", "--at", at, *skips, *words)
    return project.invoke(*words, env=board.env)


@pytest.fixture
def vendor_board(project, fresh_board, tmp_path):
    """It has a library that only an absolute link in /usr/lib leads to."""
    subprocess.run(
        ["arm-linux-gnueabihf-gcc", "-shared", "-xc", "-", "-Wl,-soname,libvendor.so.1", "-o", "v"],
        input=b"int answer(void) { return 42; }",
        cwd=tmp_path,
        check=True,
    )
    fresh_board.put({"/opt/vendor/libvendor.so.1": tmp_path / "v"})
    fresh_board.run("for n in so so.1; do ln -s /opt/vendor/*.1 /usr/lib/libvendor.$n; done")
    project.write("host_src/ask/main.c", USES_VENDOR)
    project.write("host_src/ask/program.toml", 'libraries = ["vendor"]\n')
    return fresh_board


def test_gcc_and_zig_build_against_what_was_pulled(project, vendor_board):
    project.write("boards/lab.toml", 'extends = "rk3288"\n[toolchain]\nkind = "gcc"\n')
    first = pull(project, vendor_board, vendor_board.at, "run")
    assert "\n42\n" in first.stdout
    assert "the board has no" not in first.stdout

    vendor_board.run("rm -r /usr/include /usr/lib/*/*crt*.o /usr/lib/*/libc.so")
    vendor_board.run("echo >/usr/lib/libvault.so; chmod 600 /usr/lib/libvault.so")
    project.write("boards/lab.toml", 'extends = "rk3288"\n')
    second = pull(project, vendor_board, vendor_board.user_at, "run").stdout
    assert "fetched 0 " in second
    assert "no libc headers and no start files" in second
    assert "may not read 1 of the board's files, such as /usr/lib/libvault.so" in second
    assert "\n42\n" in second


def test_another_kind_of_board_is_refused(project, emulated_board):
    words = ("sysroot", "--board", "rk3399", "--at", emulated_board.at)
    refused = project.invoke(*words, env=emulated_board.env, code=2)
    assert "is no rk3399" in refused.output
    assert not (project.root / ".crosskern/sysroots/rk3399").exists()
