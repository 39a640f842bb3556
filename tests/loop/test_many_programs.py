import pytest

import crosskern
from tests.support.programs import SCALE, TOTAL, add, servers
from tests.support.ssh import wait_until


@pytest.mark.slow
def test_python_ends_the_programs_used_longest_ago_but_none_with_state(project, monkeypatch):
    add(add(add(project, "total", TOTAL), "one", SCALE), "two", SCALE)
    for name, value in project.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr("crosskern.api.MOST_RUNNING", 1)
    with crosskern.connect("local", project=project.root) as board:
        board.run("total", step=[5])
        for name in ("one", "two", "one"):
            assert board.run(name, src=[[3]])["dst"][0, 0] == 6
        wait_until(lambda: len(servers(project.home)) == 2, "'two' has ended")
        assert board.run("total", step=[1])["sum"][0] == 6
