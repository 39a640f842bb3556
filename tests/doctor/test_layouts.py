"""Every way in which boards have libmali installed serves the bundled programs as it is."""

import pytest

from tests.support import mali

pytestmark = [pytest.mark.emulator, pytest.mark.slow]

NAMES = list(mali.LAYOUTS)


@pytest.mark.parametrize("layouts", [NAMES[:5], NAMES[5:]], ids=" ".join)
def test_bundled_programs_pass_with_no_manual_step(project, fresh_board, layouts):
    """On one board, so each run must also notice that the driver has moved."""
    words = ("--board", "rk3288", "--at", fresh_board.at, "--program", "vector_add", "--json")
    for old, layout in zip([None, *layouts], layouts, strict=False):
        if old:
            mali.change_layout(fresh_board, old, layout)
        else:
            mali.install(fresh_board, layout)
        ran = project.invoke("run", *words, "validate", env=fresh_board.env)
        assert [(each["ok"], each["device"]) for each in ran.records] == [(True, "Mali-T760")] * 2
        assert "linked libOpenCL.so.1 to the board's" in ran.stderr, layout
