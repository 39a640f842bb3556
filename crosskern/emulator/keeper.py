"""The small process beside each emulated board that powers it off when it has long been idle.

Run as `python -m crosskern.emulator.keeper FOLDER PID SECONDS`.
"""

import os
import sys
import time
from contextlib import suppress
from pathlib import Path

from crosskern.emulator import monitor
from crosskern.emulator.instance import power_off_if_unused


def keep(folder: Path, pid: int, idle_limit: float) -> None:
    """Counts only time that the board ran, so its disk has all its writes when the power goes."""
    last_start, idle_since = 0, 0.0
    while monitor.running_pid(folder) == pid:
        started = (folder / "used").stat().st_mtime_ns
        if started != last_start or monitor.has_connections(folder):
            last_start, idle_since = started, time.monotonic()
        elif time.monotonic() - idle_since > idle_limit:
            power_off_if_unused(folder, pid, last_start)
        time.sleep(min(idle_limit / 4, 2))


if __name__ == "__main__":
    if os.fork() == 0:  # outlive the command that started the board
        os.chdir("/")
        with suppress(OSError):  # the board ended while it was being asked
            keep(Path(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3]))
