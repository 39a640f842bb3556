"""The runtime as it is built for an RK3288, on the emulated board."""

import shutil

import numpy as np
import pytest

from crosskern.data.jobs import make_job
from crosskern.errors import BadInput, ProgramFailed
from crosskern.pipeline import building
from crosskern.pipeline.workspace import Workspace
from crosskern.project import Project
from crosskern.remote.session import Session
from tests.runtime.hosts import PROJECT


@pytest.mark.emulator
def test_wide_values_fills_lengths_and_guards(emulated_board, tmp_path):
    shutil.copytree(PROJECT.root / "kernels/sampler", tmp_path / "kernels/sampler")
    target = Workspace(Project(tmp_path)).target("rk3288")
    program = target.program("sampler")
    executable = building.build(target, program).executable
    path = f"/tmp/sampler-{tmp_path.parent.name}"
    emulated_board.transport.upload(executable.read_bytes(), path)
    script = 'chmod +x "$1"; "$1" --serve --allow-cpu; rm "$1"'
    process = emulated_board.transport.start(script, path)
    with Session(process, program.manifest, target.board, "opencl") as session:

        def run(**given):
            job = make_job(program.manifest, {"src": [1, -2, 3], "sums": [5, 5, 5], **given})
            return session.run(job, guard=True, timing=True, timeout=600)

        result = run(wide=2**40, padding=700_001)
        assert result["sums"].tolist() == [6, 3, 8]
        assert result["picked"].tolist() == [[1, -2]]
        assert result["notes"][[3, 4, 7]].tolist() == [50, 2**40 + 200, -5000000000]
        assert np.array_equal(result["sevens"], np.full(700_001, 7))
        assert 0 < result.timing.kernel <= result.timing.board
        with pytest.raises(BadInput, match="address space of a 32-bit board"):
            run(padding=2**31 - 1)
        with pytest.raises(ProgramFailed, match="has room for 0 rows"):
            run(most=0)
