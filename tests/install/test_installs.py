"""Installed outside the checkout, with only the dependencies that it declares."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
import pytest
import skimage.data

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
UV = Path(sys.executable).with_name("uv")
NOBODY = 65534


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """What a user can give to pip, made from the checkout as it stands."""
    copy = tmp_path_factory.mktemp("sources") / "crosskern"
    local = shutil.ignore_patterns(".*", "__pycache__", "results", "tests")
    shutil.copytree(ROOT, copy, symlinks=True, ignore=local)
    shutil.copy(ROOT / ".gitignore", copy)
    git = ["git", "-C", copy, "-c", "user.name=test", "-c", "user.email=test@localhost"]
    for words in (["init"], ["add", "."], ["commit", "-m", "All"]):
        run(*git, *words)
    run(UV, "build", "--offline", "--python", sys.executable, "--sdist", "--wheel", cwd=copy)
    return {
        "wheel": next(copy.glob("dist/*.whl")),
        "sdist": next(copy.glob("dist/*.tar.gz")),
        "git": f"git+{copy.as_uri()}",
    }


def install(source, folder, python=sys.executable):
    """From the packages that setting up the checkout left in uv's cache."""
    run(UV, "venv", "--python", python, folder)
    run(UV, "pip", "install", "--offline", "--python", folder, source)
    return folder / "bin"


@pytest.mark.emulator
@pytest.mark.parametrize("kind", ["wheel", "sdist", "git"])
def test_the_main_job_needs_no_opencl_on_the_workstation(sources, kind, project, tmp_path):
    invoke = install(sources[kind], tmp_path / "venv") / "invoke"
    photo = skimage.data.camera()
    cv2.imwrite(project.root / "photo.png", photo)
    (tmp_path / "no-vendors").mkdir()
    env = os.environ | project.env | {"OCL_ICD_VENDORS": f"{tmp_path}/no-vendors/"}
    words = "build --board rk3288 deploy --at emulator run --program equalize --input src=photo.png"
    run(invoke, *words.split(), "validate", "undeploy", cwd=project.root, env=env)
    result = np.load(project.root / "results/rk3288/equalize/dst.npy")
    assert np.array_equal(result, cv2.equalizeHist(photo))


def test_an_ordinary_user_starts_from_nothing(sources):
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        user, python = {}, sys.executable
        if os.getuid() == 0:
            os.chown(home, NOBODY, NOBODY)
            user = {"user": NOBODY, "group": NOBODY, "extra_groups": []}
            # Root's own Python may lie where no one else can read it.
            python = shutil.which(f"python3.{sys.version_info.minor}", path=os.defpath) or python
        commands = install(sources["wheel"], home / "venv", python)
        options = {"cwd": home, "env": {"HOME": name, "PATH": os.defpath}, **user}
        run(commands / "crosskern", "init", **options)
        record = json.loads(run(commands / "invoke", "test", "--board=local", "--json", **options))
    assert (record["program"], record["ok"]) == ("scale", True)
