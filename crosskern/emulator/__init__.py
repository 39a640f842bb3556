"""An emulated ARM board under qemu, reached over SSH like any other."""

from crosskern.emulator.instance import Emulator, Endpoint, State
from crosskern.emulator.machines import MACHINES

__all__ = ["MACHINES", "Emulator", "Endpoint", "State"]
