"""The tutorial, followed to the letter."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import skimage.data
from PIL import Image

TUTORIAL = Path(__file__).parents[2] / "docs" / "tutorial.md"
BLOCK = re.compile(r"(?:`(\S+)`[^`]*:\n\n)?```(\w+)\n(.*?)```", re.DOTALL)


@pytest.mark.emulator
def test_every_command_works_and_prints_what_is_shown(project):
    (project.root / "tasks.py").unlink()
    Image.fromarray(skimage.data.cat()).save(project.root / "photo.png")
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"

    def shell(command, fails=False):
        done = subprocess.run(
            ["sh", "-c", command],
            cwd=project.root,
            env=os.environ | project.env | {"PATH": path},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert done.returncode == fails, f"{command}\n{done.stdout}"
        return done.stdout

    for name, language, text in BLOCK.findall(TUTORIAL.read_text()):
        if language == "sh":
            for command in text.splitlines():
                shell(command)
        elif language == "console":
            for command, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", text, re.MULTILINE):
                assert shown in shell(command, fails="error" in shown)
        else:
            project.write(name, text.encode())
    assert (project.root / "tuned/sobel.toml").is_file()
    assert (project.root / "call").is_file()
