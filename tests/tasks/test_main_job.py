"""From source to a checked picture, in a project outside the checkout."""

import cv2
import numpy as np
import pytest
import skimage.data

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("board", "at"),
    [("local", "local"), pytest.param("rk3288", "emulator", marks=pytest.mark.emulator)],
)
def test_a_photograph_is_equalized_as_opencv_does_it(project, board, at):
    photo = cv2.resize(skimage.data.camera(), (1920, 1080), interpolation=cv2.INTER_CUBIC)
    cv2.imwrite(project.root / "photo.png", photo)
    project.invoke("build", "--board", board)
    run = ["run", "--program", "equalize", "--input", "src=photo.png"]
    records = project.invoke("deploy", "--at", at, *run, "validate", "--json").records
    assert [(record["task"], record["ok"], record["emulated"]) for record in records] == [
        (task, True, at == "emulator") for task in ("deploy", "run", "validate")
    ]
    results = project.root / "results" / board / "equalize"
    assert np.array_equal(np.load(results / "dst.npy"), cv2.equalizeHist(photo))
    assert np.array_equal(cv2.imread(results / "dst.png", 0), cv2.equalizeHist(photo))
    again = project.invoke("deploy", "run").stdout
    assert "nothing sent" in again
    assert ("emulated" in again) == (at == "emulator")
