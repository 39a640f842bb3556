import numpy as np
import pytest


@pytest.mark.gpu
@pytest.mark.parametrize("api", ["cuda", "opencl"])
def test_bench_and_tune(project, api):
    where = ["--board", "x86-nvidia", "--at", "local", "--api", api, "--program", "vector_add"]
    np.save(project.root / "a.npy", np.arange(1 << 24, dtype="f4"))
    job = [*where, "--input", "a=a.npy", "--input", "b=a.npy", "--json"]

    [timed] = project.invoke("bench", *job, "--seconds", 1, "--save", "times.json").records
    assert (timed["api"], timed["emulated"]) == (api, False)
    assert 0 < timed["kernel"]["median"] < timed["transfer"]["median"] < timed["total"]["median"]
    assert 0.3 < timed["bandwidth"] / timed["copy_rate"] < 1.5
    assert timed["sensors"][0]["megahertz"] > 100
    assert timed["sensors"][0]["celsius"] > 0

    [tuned] = project.invoke("tune", *job).records
    assert [each["status"] for each in tuned["tried"]] == ["fine"] * tuned["size"]
    assert tuned["device"] in (project.root / "tuned/vector_add.toml").read_text()

    [again] = project.invoke("bench", *job, "--baseline", "times.json", "--tolerance", 200).records
    assert again["tune"] == tuned["best"]["values"]
    assert again["regressions"] == []
