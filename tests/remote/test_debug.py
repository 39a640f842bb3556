"""gdb against a real gdbserver."""

import shutil

import pytest

from crosskern.places import BUNDLED


def debug(show, commands, *words, **options):
    flags = [word for command in commands for word in ("--command", command)]
    return show.invoke("debug", *words, *flags, **options)


@pytest.mark.emulator
def test_a_breakpoint_on_the_emulated_board(show, emulated_board):
    commands = ["break main", "continue", "list", "continue"]
    said = debug(show, commands, "--board", "rk3288", "--at", "emulator").stdout
    assert "Remote debugging using stdio" in said
    assert "Breakpoint 1, main () at" in said
    assert 'fopen("word.txt"' in said
    assert "word: one" in said
    assert "no release was deployed" in show.invoke("undeploy").stdout


@pytest.mark.slow
def test_a_kernel_program_gets_its_first_case(show):
    shutil.copytree(BUNDLED / "kernels/vector_add", show.root / "kernels/add")
    assert "takes one program" in show.invoke("debug", "--board", "here", code=2).stderr
    commands = ["break ck_main", "continue", "print *argv@argc", "continue"]
    said = debug(show, commands, "--board", "here", "--program", "add").stdout
    assert '"a=a.npy"' in said
    assert "add ran on" in said


@pytest.mark.slow
def test_a_file_crashes_in_view_of_a_gdbserver_that_was_sent(show):
    words = ["--board", "here", "--file", "build/here/show/show", "--send", show.say("crash")]
    show.invoke("build", "--board", "here")
    ran = debug(show, ["continue"], *words, "--gdbserver", shutil.which("gdbserver"))
    assert "received signal SIGSEGV" in ran.stdout
