"""Every way in which boards have libmali installed serves the bundled programs as it is."""

import pytest

from tests.support import mali

pytestmark = [pytest.mark.emulator, pytest.mark.slow]


@pytest.mark.parametrize("layout", mali.LAYOUTS)
def test_bundled_programs_pass_with_no_manual_step(project, fresh_board, layout):
    mali.install(fresh_board, layout)
    words = ("--board", "rk3288", "--at", fresh_board.at, "--program", "vector_add", "--json")
    ran = project.invoke("run", *words, "validate", env=fresh_board.env)
    assert [(record["ok"], record["device"]) for record in ran.records] == [(True, "Mali-T760")] * 2
    assert "linked libOpenCL.so.1 to the board's" in ran.stderr
