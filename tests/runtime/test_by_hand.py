"""The executable in a board's own shell."""

import numpy as np
import pytest

from tests.runtime.hosts import MIDGARD, NO_LEAK_CHECK

INPUTS = ["--input", "src=src.npy", "--input", "sums=sums.npy"]


@pytest.fixture
def run(sampler, tmp_path):
    np.save(tmp_path / "src.npy", np.array([1, -2, 3], ">i4"))
    np.save(tmp_path / "sums.npy", np.array([10, 20, 30], "<i4"))
    np.save(tmp_path / "short.npy", np.array([5], "i4"))
    np.save(tmp_path / "floats.npy", np.zeros(3, "f4"))
    np.save(tmp_path / "pickle.npy", np.array([{}, {}, {}]))
    (tmp_path / "cut.npy").write_bytes((tmp_path / "sums.npy").read_bytes()[:-1])
    return lambda *words: sampler.run(*words, cwd=tmp_path, text=True, env=NO_LEAK_CHECK)


def test_help_lists_the_programs_own_names(run):
    done = run("--help")
    assert done.returncode == 0
    assert all(text in done.stdout for text in ("--input", "picked", "i32[most, 2]", "gain"))


def test_npy_files_in_and_out(run, tmp_path):
    settings = ["--set", "gain=1.5", "--set", "wide=-0x10", "--input", "weights=short.npy"]
    done = run(*INPUTS, *settings, "--out", "out", "--timing", "--lock", "lock")
    assert (done.returncode, done.stderr) == (0, "")
    assert "kernel work" in done.stdout
    out = {path.stem: np.load(path) for path in (tmp_path / "out").iterdir()}
    assert out["dst"].tolist() == [5, -10, 15]
    assert out["picked"].tolist() == [[1, -2]]
    assert out["notes"][3:5].tolist() == [150, 184]
    assert (out["sevens"].shape, out["sevens"].dtype) == ((0,), np.uint16)


def test_fortran_order_is_undone(host_of, tmp_path):
    host, src = host_of("pictures", MIDGARD), np.arange(24, dtype="u1").reshape(2, 3, 4)
    np.save(tmp_path / "src.npy", np.asfortranarray(src))
    np.save(tmp_path / "one.npy", np.ones(1, "i4"))
    words = ["--input", "src=src.npy", "--input", "victim=one.npy"]
    done = host.run(*words, executable=host.executable, cwd=tmp_path, env=NO_LEAK_CHECK)
    assert done.returncode == 5  # this profile wants a GPU
    host.run(*words, "--allow-cpu", executable=host.executable, cwd=tmp_path, env=NO_LEAK_CHECK)
    np.testing.assert_allclose(np.load(tmp_path / "dst.npy")[0, :2], src[0, 1:], atol=0.01)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (INPUTS[:2], "add --input sums=FILE.npy"),
        ([*INPUTS[:3], "sums=short.npy"], "short.npy has a size of 1 where 'sums' needs n = 3"),
        ([*INPUTS[:3], "sums=floats.npy"], "floats.npy holds f32, and 'sums' is i32"),
        ([*INPUTS[:3], "sums=pickle.npy"], "not an .npy file of plain numbers"),
        ([*INPUTS[:3], "sums=cut.npy"], "cut.npy is cut short"),
        ([*INPUTS, "--set", "tiny=256"], "tiny is of type u8, and cannot be '256'"),
        ([*INPUTS, "--set", "gain=1e60"], "cannot be '1e60'"),
        ([*INPUTS, "--set", "gian=1"], "'gian=1' does not set a param"),
        (["src.npy"], "see sampler --help"),
    ],
)
def test_bad_input_is_named(run, words, message):
    done = run(*words)
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr
