"""Commands on several boards: the table, the odd ones out, and progress."""

import os
import re
from contextvars import copy_context

import pytest

from crosskern.tasks.fleet import summary
from crosskern.tasks.outcome import Outcome, Record
from crosskern.tasks.terminal import Terminal, lane_name
from tests.support.ssh import proxy

SAY = '#include <stdio.h>\n#include <stdlib.h>\nint main(void) { puts(getenv("WORD")); }\n'


def record(task, board, program="", code=0, **fields):
    return Record(task, board, Outcome("", {"program": program, **fields}, code))


def rows(text):
    return [re.split(r"  +", line) for line in text.strip().splitlines()]


def read_until(screen, pattern):
    seen = ""
    while not re.search(pattern, seen):
        seen += os.read(screen, 1 << 16).decode(errors="replace")
    return seen


def test_a_program_that_never_ran_is_not_ok():
    records = [
        *(record("build", "a", name) for name in "pq"),
        record("run", "a", "p", emulated=True),
        record("run", "a", "q", 6),
        record("build", "b", "p", 3),
        record("build", "b", "q"),
        record("build", "c", "p"),
        record("run", "c", code=2),
        *(record(task, "d", "p") for task in ("build", "run")),
    ]
    assert rows(summary(records, "run")) == [
        ["board", "p", "q"],
        ["a", "ok (emulated)", "timed out"],
        ["b", "no build", "stopped after build"],
        ["c", "refused", "refused"],
        ["d", "ok", "-"],
    ]


@pytest.mark.parametrize(
    ("digests", "notes"),
    [
        ("111", []),
        ("211", ["the result of run p differs on a: digest 2, where 2 boards have digest 1"]),
        ("12", ["the result of run p differs on b: digest 2, where a has digest 1"]),
        ("123", ["the result of run p is different on every board"]),
    ],
)
def test_the_odd_result_out(digests, notes):
    records = [record("run", "abc"[at], "p", digest=each) for at, each in enumerate(digests)]
    assert summary(records, "run").splitlines()[2 + len(digests) :] == notes


@pytest.mark.slow
def test_a_silent_board_shows_live_and_holds_up_no_other(project, dropbear, tmp_path):
    project.write("host_src/say/main.c", SAY)
    with proxy(dropbear) as link:
        link.go_silent()
        config = project.write("config", f"ConnectTimeout 600\n{dropbear.ssh_config.read_text()}")
        project.env |= {"CROSSKERN_SSH_CONFIG": str(config), "TERM": "xterm"}
        for name, word in {"a": "x", "b": "y", "c": "x", "slow": "x"}.items():
            project.write(
                f"boards/lab-{name}.toml",
                f'extends = "local"\nat = "{link.at if name == "slow" else "local"}"\n[deploy]\n'
                f'folder = "{tmp_path}/{name}"\nenv.WORD = "{word}"\ngpu_lock = "{tmp_path}/l"',
            )
        screen, terminal = os.openpty()
        with project.start("run", "--board", "lab-*", stdout=terminal, stderr=terminal) as invoke:
            os.close(terminal)
            try:
                read_until(screen, r"boards: 3 of 4.*\n.*\[lab-slow\] run \.\.\. ")
            finally:
                link.refuse()
            end = read_until(screen, "the result of run say differs on lab-b")
        os.close(screen)
    assert invoke.returncode == 4
    assert re.search(r"lab-c +ok\s+lab-slow +unreachable", end)
    assert "\x1b[?25h" in end.rpartition("\x1b[?25l")[2]  # The cursor is back.


def test_boards_output_is_passed_on_in_whole_lines(capsys):
    def on(board, action, *arguments):
        context = copy_context()
        context.run(lane_name.set, board)
        context.run(action, *arguments)

    terminal = Terminal()
    for board, data in [("a", b"caf\xc3"), ("b", b"one\ntw"), ("a", b"\xa9\n"), ("b", b"o")]:
        on(board, terminal.pass_on, data)
    on("b", terminal.show, record("run", "b"))
    assert capsys.readouterr().out == "[b] one\n[a] café\n[b] two\n"


def test_junit_never_stays_from_an_earlier_run(project):
    report = project.write("j.xml", "<testsuites/>")
    project.invoke("test", "--board", "lab-*", "--junit", "j.xml", code=2)
    assert "no board matches" in report.read_text()
