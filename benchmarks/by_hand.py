"""The edit-to-verdict loop as one would script it, for the benchmarks that stand beside it.

It has every advantage: only the executable is linked, the input is already on the board, and ssh
uses its quickest key exchange and cipher.
"""

import os
import re
import shutil
import sys
import tempfile
from contextlib import ExitStack
from itertools import count
from pathlib import Path

import numpy as np
from PIL import Image
from skimage.data import camera

from benchmarks.build import TASKS, invoke, run, write
from benchmarks.network import shared_connection, ssh_options
from crosskern.build.ninja import installed_program
from crosskern.places import BUNDLED
from tests.support.ssh import ssh_server

QUICKEST = ["-oKexAlgorithms=curve25519-sha256", "-oCiphers=aes128-gcm@openssh.com"]
COMPARE = """
import sys, numpy as np
sys.path.insert(0, "kernels/equalize")
from reference import reference
assert np.array_equal(np.load("dst.npy"), reference(np.load("src.npy"), 0)["dst"])
"""
# The driver's cache knows a kernel whose comments alone have changed, and not one with new code.
EDITS = {"a comment": r"(?<=EDIT_COMMENT )\d+", "new code": r"(?<=EDIT_CODE = )\d+"}
MARKS = "/* EDIT_COMMENT 0 */ enum { EDIT_CODE = 0 };\n"

_numbers = count(1)


def photograph() -> np.ndarray:
    return np.array(Image.fromarray(camera()).resize((1920, 1080), Image.Resampling.BICUBIC))


def start_lab(stack: ExitStack):
    """A scratch folder, and an SSH server that stands for a board with PoCL."""
    server = stack.enter_context(ssh_server("openssh"))
    os.environ["CROSSKERN_SSH_CONFIG"] = str(server.ssh_config)
    return Path(stack.enter_context(tempfile.TemporaryDirectory())), server


def equalize_project(root: Path, transport: str = "fabric") -> Path:
    write(root / "tasks.py", TASKS)
    write(root / "boards/local.toml", f'extends = "local"\ndeploy.transport = "{transport}"\n')
    kernel = shutil.copytree(BUNDLED / "kernels/equalize", root / "kernels/equalize") / "kernel.cl"
    kernel.write_text(kernel.read_text() + MARKS)
    np.save(root / "src.npy", photograph())
    invoke(root, "build", "--board", "local")
    return root


def edit(path: Path, kind: str) -> None:
    path.write_text(re.sub(EDITS[kind], str(next(_numbers)), path.read_text()))


class ByHand:
    """`way` is "rsync" (over a ControlMaster), "scp", or "plain scp" for ssh's own defaults."""

    def __init__(self, stack: ExitStack, root: Path, server, port: int, way: str) -> None:
        self.root, self._built = root, root / "build/local/equalize"
        if way == "rsync":
            options = stack.enter_context(shared_connection(server, port, QUICKEST))
            self._copy = ["rsync", "--whole-file", "-pI", "-e", " ".join(["ssh", *options])]
        elif way == "scp":
            options = [*ssh_options(server, port), *QUICKEST]
            self._copy = ["scp", "-O", *options]
        else:
            options = ssh_options(server, port)
            self._copy = ["scp", *options]
        self._ssh = ["ssh", "-n", *options, "board"]

    def warm_up(self) -> None:
        self.copy("src.npy", "board:")
        self.loop("a comment")

    def copy(self, source: str, goal: str) -> None:
        run(self.root, *self._copy, source, goal)

    def run_and_fetch(self) -> None:
        run(self.root, *self._ssh, "./equalize --input src=src.npy --cache kernels")
        self.copy("board:dst.npy", ".")

    def loop(self, kind: str) -> None:
        edit(self._built / "equalize_code.inc", kind)
        linked = str(self._built / ".debug/equalize")
        run(self._built.parent, installed_program("ninja"), linked)
        self.copy(linked, "board:")
        self.run_and_fetch()
        run(self.root, sys.executable, "-c", COMPARE)
