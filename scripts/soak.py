"""Cut connections and power in the middle of deploys, on an emulated board of its own.

    python -m scripts.soak [--cuts 200] [--kills 30] [--seed 0]

After each, the old or the new release must run, whole, and the next deploy must succeed. One
reboot falls in the middle of a run.
"""

import argparse
import math
import os
import random
import shutil
import threading
import time
import zlib
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory

from crosskern.emulator import Emulator
from crosskern.errors import Unreachable
from crosskern.pipeline.custom import run_custom
from crosskern.pipeline.deploying import deploy
from crosskern.pipeline.workspace import Workspace
from crosskern.program.custom import CustomProgram
from crosskern.project import Project
from tests.support.ssh import proxy


class Soak:
    """The profile's connection goes through a proxy; $CROSSKERN_SSH_CONFIG is set for it."""

    def __init__(self, folder: Path, emulator: Emulator, seed: int) -> None:
        self.outcomes: Counter[str] = Counter()
        self._project = Project(folder)
        self._emulator = emulator
        self._random = random.Random(seed)
        self._sources = folder / "host_src" / "soak"
        (self._sources / "data").mkdir(parents=True)
        shutil.copy(Path(__file__).with_name("soak.c"), self._sources)
        (self._sources / "program.toml").write_text('send = ["data"]\n')
        self._files = [b""] * 4
        self._seconds = 0.0
        self._board, self._connection = ExitStack(), ExitStack()
        self._power_on()
        # No GPU is used, and loading the emulator's OpenCL would take most of the time.
        self._target.transport.run("rm -f /etc/OpenCL/vendors/*; sync")
        self._edit(range(4))
        self._recover()
        self._edit()
        self._recover()

    def close(self) -> None:
        self._connection.close()
        self._board.close()

    def _power_on(self) -> None:
        self.close()
        endpoint = self._emulator.start()
        port = int(endpoint.at.rpartition(":")[2])
        self._link = self._board.enter_context(proxy(port, user="root"))
        # One name for every boot, as a real board has, so that it is examined only once.
        config = self._project.root / "ssh_config"
        config.write_text(f"Port {self._link.port}\n{endpoint.ssh_config.read_text()}")
        os.environ["CROSSKERN_SSH_CONFIG"] = str(config)
        self._connect()
        # Like a board with no battery, so files from before a power cut come from the future.
        assert self._target.transport.run("date -s @0").status == 0

    def _connect(self) -> None:
        self._connection.close()
        self._link.restore()
        workspace = self._connection.enter_context(closing(Workspace(self._project)))
        self._target = workspace.target("rk3288", at="root@127.0.0.1")
        program = self._target.program("soak")
        assert isinstance(program, CustomProgram)
        self._program = program

    def _edit(self, which: Sequence[int] = ()) -> int:
        """Change files, at times to a size that is stored by hash. Returns the new bytes."""
        which = which or self._random.sample(range(4), 2)
        for index in which:
            large = index == 0 and self._random.random() < 0.1
            size = 1_100_000 if large else self._random.randrange(1, 40_000)
            self._files[index] = self._random.randbytes(size)
            (self._sources / "data" / str(index)).write_bytes(self._files[index])
        return sum(len(self._files[index]) for index in which)

    def _checksum(self) -> str:
        return f"{zlib.adler32(b''.join(self._files))}\n"

    def _interrupted(self, fault: Callable[[], None], delay: float) -> bool:
        """Deploy while `fault` strikes. True if the deploy reported success all the same."""
        timer = threading.Timer(delay, fault)
        timer.start()
        try:
            deploy(self._target, self._program, explicit=True)
        except Unreachable:
            return False
        finally:
            timer.join()
        return True

    def cut(self) -> None:
        """Until one falls within a deploy: a cut that comes after the end proves nothing."""
        while self._cut_once():
            continue

    def _cut_once(self) -> bool:
        """Half of the cuts come after a number of bytes, and half at a moment."""
        allowed = self._random.randrange(1, self._edit() + 4000)
        if self._random.random() < 0.5:
            finished = self._interrupted(lambda: self._link.cut_after(allowed), 0)
        else:
            finished = self._interrupted(self._link.cut, self._moment())
        self._connect()
        self._judge("cut", finished)
        return finished

    def kill(self) -> None:
        self._edit()
        finished = self._interrupted(self._emulator.cut_power, self._moment())
        self._power_on()
        self._judge("power", finished)

    def reboot(self) -> None:
        """In the middle of a run, which must then end as a lost board."""
        board, folder = self._target.transport, self._project.root / "out"
        with board.start("true >/tmp/soak-waits; echo; read -r _; reboot -f") as rebooter:
            rebooter.read_line()
            try:
                run_custom(
                    self._target,
                    self._program,
                    folder,
                    timeout=600,
                    on_output=lambda data, is_stderr: rebooter.write(b"\n"),
                )
            except Unreachable:
                self.outcomes["reboot: noticed"] += 1
            else:
                raise AssertionError("a run outlived a reboot")
        self._power_on()
        self._judge("reboot", finished=True)

    def _moment(self) -> float:
        return self._random.uniform(0.1, 1.1) * self._seconds

    def _judge(self, fault: str, finished: bool) -> None:
        folder, new = self._project.root / "out", self._checksum()
        said = run_custom(self._target, self._program, folder, timeout=600, deployed=True).stdout
        assert said in (self._on_board, new), f"after a {fault}, a mixed release ran"
        assert said == new or not finished, f"a {fault} undid a deploy that had succeeded"
        how = "after the end" if finished else "new release" if said == new else "old release"
        self.outcomes[f"{fault}: {how}"] += 1
        self._recover()

    def _recover(self) -> None:
        began = time.monotonic()
        if deploy(self._target, self._program, explicit=True).changed:
            self._seconds = min(time.monotonic() - began, 2 * self._seconds or math.inf)
        self._on_board = self._checksum()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("cuts", 200), ("kills", 30), ("seed", 0)):
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    emulator = Emulator("arm", f"soak-{os.getpid()}")
    try:
        with TemporaryDirectory() as top, closing(Soak(Path(top), emulator, options.seed)) as soak:
            faults = [soak.cut] * options.cuts + [soak.kill] * options.kills + [soak.reboot]
            random.Random(options.seed).shuffle(faults)
            for count, fault in enumerate(faults, 1):
                fault()
                print(f"{count}/{len(faults)}", dict(sorted(soak.outcomes.items())), flush=True)
    finally:
        emulator.stop()


if __name__ == "__main__":
    main()
