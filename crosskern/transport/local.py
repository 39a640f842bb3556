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
        return ChildWire(self.launcher_command()[0], _home())

    def launcher_command(self) -> tuple[list[str], None]:
        return ["/bin/sh", "-c", LAUNCHER], None

    def _terminal(self) -> int:
        return subprocess.call([os.environ.get("SHELL", "/bin/sh"), "-l"], cwd=_home())


def _home() -> Path:
    """Where an SSH server would start a command."""
    return Path.home() if Path.home().is_dir() else Path("/")
