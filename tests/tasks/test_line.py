"""Shared flags, remembered choices, configuration and output, on tasks that need no build."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from crosskern.tasks import ns

WHERE = ["shell", "--command", "true"]


def boards(ran):
    return [record["board"] for record in ran.records]


def console(project, *words, folder="."):
    command = [Path(sys.executable).with_name("crosskern"), *words]
    env = os.environ | project.env
    return subprocess.run(
        command, cwd=project.root / folder, env=env, capture_output=True, text=True
    )


def test_a_flag_holds_for_the_line_and_again_from_its_task_on(project):
    line = [*WHERE, *WHERE, "--board", "RK3288", *WHERE, "--at", "local", "--json"]
    ran = project.invoke(*line, *WHERE, "--board", "rk3399", *WHERE)
    assert boards(ran) == ["rk3288"] * 3 + ["rk3399"] * 2
    assert "rk3288 at local" in ran.stderr


def test_one_board_and_its_address_are_remembered_but_not_a_list_or_a_dead_address(project):
    assert "--board" in project.invoke("run", code=2).stderr
    assert "--at" in project.invoke(*WHERE, "--board", "rk3288", code=2).stderr
    project.invoke(*WHERE, "--at", "local")
    project.invoke(*WHERE, "--board", "rk33*,rk3588", "--at", "local")
    project.invoke(*WHERE, "--at", "127.0.0.1:1", code=4)
    assert boards(project.invoke(*WHERE, "--json")) == ["rk3288"]
    project.invoke(*WHERE, "--board", "rk3399", code=2)
    assert (project.root / ".crosskern/.gitignore").read_text() == "*\n"


def test_shell_passes_on_output_and_status_and_stops_the_line(project):
    ran = project.invoke(
        "shell", "--at", "local", "--command", "cat; exit 7", "boards", stdin="hi", code=7
    )
    assert ran.stdout == "hi"


@pytest.mark.parametrize(
    ("words", "told"),
    [
        (["build", "--board", "rk3228"], "did you mean 'rk3288'"),
        (["run", "--board", "local", "--program", "equalise"], "did you mean 'equalize'"),
        (["run", "--board", "local", "--timeout", "soon"], "--timeout needs a number"),
        (["run", "--board", "local", "--set", "a=1"], "for one program"),
        (["run", "--board", "local", "--api", "cuda"], "has no API 'cuda'"),
        (["run", "--board", "local", "--program", "equalize", "--input", "x.png"], "NAME=VALUE"),
        (
            ["run", "--board", "x86-nvidia", "--at", "emulator", "--api", "opencl"],
            "no emulator",
        ),
    ],
)
def test_bad_words_exit_2_with_the_cause_in_json_too(project, words, told):
    ran = project.invoke(*words, "--json", code=2)
    assert told in ran.stderr
    assert all(told in record["error"] and record["ok"] is False for record in ran.records)
    assert {record["task"] for record in ran.records} == {words[0]}


def test_tasks_stand_beside_the_users_own_and_follow_invokes_configuration(project):
    project.write(
        "tasks.py",
        """
        from invoke import Collection, task
        from crosskern.tasks import ns as ck

        @task
        def mine(c):
            ck["shell"](c, command="echo from mine")

        ns = Collection(mine, ck=ck)
        """,
    )
    project.write("invoke.yaml", "crosskern:\n  board: rk3399\n  at: local\n")
    line = ["ck.shell", "--command", "true", "--json"]
    assert boards(project.invoke(*line)) == ["rk3399"]
    assert boards(project.invoke(*line, env={"INVOKE_CROSSKERN_BOARD": "rk3588"})) == ["rk3588"]
    assert boards(project.invoke(*line, "--board", "local")) == ["local"]
    assert project.invoke("mine").stdout == "from mine\n"
    assert '"board":"rk3399"' in console(project, *WHERE, "--json").stdout


def test_the_console_script_finds_the_project_and_suggests(project):
    project.write("boards/mine.toml", 'extends = "rk3288"')
    assert "mine" in console(project, "boards", folder="boards").stdout
    wrong = console(project, "run", "--bord", "x")
    assert wrong.returncode == 2
    assert "did you mean '--board'" in wrong.stderr
    assert "--timeout" in console(project, "--complete", "--", "crosskern", "run", "-").stdout


def test_every_task_and_flag_has_help():
    assert {"init", "build", "deploy", "run", "validate", "test", "doctor"} <= set(ns.tasks)
    for name, task in ns.tasks.items():
        assert name in task.__doc__.partition("Example: ")[2]
        assert all(len(argument.help) > 15 for argument in task.get_arguments()), name


def test_listing_tasks_imports_nothing_heavy():
    code = "import sys, crosskern.tasks; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "msgspec", "jinja2", "paramiko", "rich", "PIL"} & set(loaded)


def test_what_a_board_prints_cannot_drive_the_terminal(project):
    line = [
        "shell",
        "--board",
        "rk3288,rk3399",
        "--at",
        "local",
        "--command",
        r"printf 'a\033[2J\302\233'",
    ]
    assert "[rk3288] a\\x1b[2J\\x9b" in project.invoke(*line).stdout
    ran = project.invoke(*line, "--json")
    assert ran.stdout.isascii()
    assert ran.records[0]["stdout"] == "a\x1b[2J\x9b"


@pytest.mark.parametrize("no_color", ["", "1"])
def test_colour_is_for_terminals_without_no_color(project, no_color):
    ours, theirs = os.openpty()
    project.env["NO_COLOR"] = no_color
    project.start("boards", "--board", "nothing", stdout=theirs, stderr=theirs).wait()
    shown = os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
    assert b"error: there is no board" in shown
    assert (b"\x1b[" in shown) == (not no_color)
