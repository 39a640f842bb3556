import os
import subprocess
import sys

import numpy as np
import pytest

import crosskern
from tests.support.programs import SCALE, TOTAL, add, edit
from tests.support.ssh import proxy

IMAGE = np.arange(35, dtype="u1").reshape(5, 7)


@pytest.fixture
def board(project, monkeypatch):
    add(add(project, "scale", SCALE), "total", TOTAL)
    for name, value in project.env.items():
        monkeypatch.setenv(name, value)
    with crosskern.connect("local", project=project.root) as board:
        yield board


def test_numpy_in_and_out_and_the_connection_outlives_errors(board):
    result = board.run("scale", src=IMAGE.T, gain=0.5, GROUP=8)
    assert (result["dst"] == IMAGE.T / 2).all()
    assert 0 < result.timing.kernel < result.timing.total
    with pytest.raises(crosskern.BadInput, match="did you mean 'gain'"):
        board.run("scale", src=IMAGE, gian=1)
    with pytest.raises(crosskern.BadInput, match="u8"):
        board.run("scale", src=[[1, 300]])
    with pytest.raises(crosskern.CrosskernError, match="work-group"):
        board.run("scale", src=IMAGE, GROUP=100000)
    image = IMAGE.copy()
    for _ in range(2):
        image += 1
        assert (board.validate("scale", src=image)["dst"] == image * 2.0).all()
    board.close()
    with pytest.raises(crosskern.BadInput, match="closed"):
        board.run("scale", src=IMAGE)


def test_a_stream_keeps_order_and_state_and_may_be_left(board):
    step = np.zeros(3, "i4")

    def camera():
        for value in range(1, 6):
            step[:] = value  # one buffer for every frame
            yield {"step": step}

    assert [result["sum"][0] for result in board.stream("total", camera())] == [1, 3, 6, 10, 15]
    assert board.run("total", step=[1, 1, 1])["sum"][0] == 16
    for _ in board.stream("total", camera()):
        with pytest.raises(crosskern.BadInput, match="still open"):
            board.run("total", step=step)
        break
    board.reset("total")
    assert board.run("total", step=[7, 7, 7])["sum"][0] == 7


@pytest.mark.slow
def test_state_that_a_timeout_destroyed_is_never_passed_over(board):
    board.run("total", step=[1])
    board.timeout = 0.5
    with pytest.raises(crosskern.TimedOut, match="total"):
        board.run("total", step=[-1])
    board.timeout = 60
    with pytest.raises(crosskern.ProgramFailed, match="state is lost"):
        board.run("total", step=[1])
    board.reset()
    assert board.run("total", step=[2])["sum"][0] == 2


@pytest.mark.slow
def test_an_edit_between_calls_is_seen(board, project):
    board.test("scale")
    edit(project, "kernels/scale/kernel.cl", "* g;", "* g + oops;")
    with pytest.raises(crosskern.BuildFailed, match=r"kernel\.cl:6"):
        board.run("scale", src=IMAGE)
    edit(project, "kernels/scale/kernel.cl", "oops", "1")
    assert board.run("scale", src=IMAGE)["dst"][0, 0] == 1
    with pytest.raises(crosskern.WrongResult, match="case 1"):
        board.test("scale")


@pytest.mark.slow
def test_a_lost_connection_is_made_again(board, project, dropbear, monkeypatch):
    monkeypatch.setenv("CROSSKERN_SSH_CONFIG", str(dropbear.ssh_config))
    with (
        proxy(dropbear) as line,
        crosskern.connect("local", at=line.at, project=project.root) as far,
    ):
        far.run("scale", src=IMAGE)
        line.cut()
        with pytest.raises(crosskern.Unreachable):
            far.run("scale", src=IMAGE + 1)
        line.restore()
        assert far.run("scale", src=IMAGE + 2)["dst"][0, 0] == 4


@pytest.mark.slow
def test_the_pytest_fixture(project):
    add(project, "total", TOTAL)
    test = 'def test_{}(board):\n    assert board.run("total", step=[3])["sum"][0] == 3\n'
    project.write("test_mine.py", test.format("one") + test.format("two"))

    def pytest_says(*words):
        command, env = [sys.executable, "-m", "pytest", *words], os.environ | project.env
        return subprocess.run(
            command, cwd=project.root, env=env, capture_output=True, text=True
        ).stdout

    assert "2 passed" in pytest_says("--board", "local", "--at", "local")
    assert "did you mean 'local'" in pytest_says("--board", "locl")
