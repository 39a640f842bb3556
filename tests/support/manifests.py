"""Manifests and programs from a few lines, for tests that launch no kernel."""

from textwrap import dedent

import pytest

from crosskern.program.kinds import KernelProgram

IDLE_STEP = '\n[[steps]]\nkernel = "idle"\nargs = []\nglobal = [1]\n'


@pytest.fixture
def program_of(tmp_path):
    def make(tables, reference=None, name="sample"):
        folder = tmp_path / "project" / "kernels" / name
        folder.mkdir(parents=True, exist_ok=True)
        text = dedent(tables)
        text += "" if "[outputs]" in text else '\n[outputs]\nout = "u8[1]"\n'
        (folder / "program.toml").write_text(text + IDLE_STEP)
        if reference is not None:
            (folder / "reference.py").write_text(dedent(reference).lstrip("\n"))
        return KernelProgram(folder)

    return make


@pytest.fixture
def read_as(program_of):
    """The array that a file or value gives for an input of some type."""
    from crosskern.data.jobs import make_job

    def read(kind, content, **settings):
        manifest = program_of(f'[inputs]\nsrc = "{kind}"\n').manifest
        return make_job(manifest, {"src": content, **settings}).arrays["src"]

    return read
