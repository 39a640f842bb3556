"""An emulated ARM board under qemu, reached over SSH like any other."""

from crosskern.emulator.instance import Emulator, Endpoint, State

__all__ = ["Emulator", "Endpoint", "State"]
