"""crosskern's side of benchmarks.transfer, alone in a process so that its memory can be read."""

import re
import sys
import time
from pathlib import Path

from crosskern.transport import connect


def move(kind: str, direction: str, at: str, config: str, source: str, copy: str) -> None:
    with connect(at, kind=kind, ssh_config=Path(config)) as board:
        board.run("true")
        began = time.perf_counter()
        if direction == "up":
            board.upload(Path(source), copy)
        else:
            with board.start('cat "$1"', source) as process, open(copy, "wb") as file:
                while piece := process.read(1 << 20):
                    file.write(piece)
        seconds = time.perf_counter() - began
    print(seconds, re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


if __name__ == "__main__":
    move(*sys.argv[1:])
