"""This workstation as a board."""

import os
import subprocess
from pathlib import Path

from crosskern.transport.child import ChildWire
from crosskern.transport.launch import LAUNCHER
from crosskern.transport.shell import ShellTransport
from crosskern.transport.wire import Wire


class LocalTransport(ShellTransport):
    keeps_a_spare = False

    def __init__(self) -> None:
        super().__init__("local")

    def _open_wire(self) -> Wire:
        return ChildWire(["/bin/sh", "-c", LAUNCHER], _home())

    def _terminal(self) -> int:
        return subprocess.call([os.environ.get("SHELL", "/bin/sh"), "-l"], cwd=_home())


def _home() -> Path:
    """Where an SSH server would start a command."""
    return Path.home() if Path.home().is_dir() else Path("/")
