import numpy as np
import pytest

from tests.support.programs import SCALE, add


@pytest.mark.slow
def test_a_stored_input_is_checked_by_the_command_that_starts_the_program(project):
    add(project, "scale", SCALE)
    np.save(project.root / "in.npy", np.ones((600, 600), "u1"))
    words = ("run", "--board", "local", "--input", "src=in.npy", "--verbose", "validate")
    project.invoke(*words)
    [stored] = project.home.glob(".crosskern/*/*/files/*")
    first = stored.stat().st_ino
    [hashing] = [line for line in project.invoke(*words).stderr.splitlines() if "rehash" in line]
    assert "; start " in hashing
    assert stored.stat().st_ino == first
    stored.write_bytes(bytes(stored.stat().st_size))
    project.invoke(*words)
    assert stored.read_bytes()[:1] == b"\1"
