"""Cut connections and power in the middle of deploys, on an emulated board of its own.

    python -m scripts.soak [--cuts 200] [--kills 30] [--seed 0]

After each, the old or the new release must run, whole, and the next deploy must succeed.
"""

import argparse
import os
import random
import shutil
import threading
import time
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from crosskern.emulator import Emulator
from crosskern.errors import Unreachable
from crosskern.pipeline.building import build
from crosskern.pipeline.custom import run_custom
from crosskern.pipeline.deploying import deploy
from crosskern.pipeline.target import Target
from crosskern.pipeline.workspace import Workspace
from crosskern.program.custom import CustomProgram
from crosskern.project import Project
from tests.support.ssh import Proxy, proxy

_CHECK_ALL = (
    "for sums in .crosskern/*/*/programs/soak/releases/*/.sums; do "
    '(cd "${sums%/*}" && sha256sum -c .sums) || exit; done'
)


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
        self._on_board = self._edit(everything=True)
        with self._link() as link, self._target(link) as (target, program):
            deploy(target, program, explicit=True)
            self._edit()
            self._recover(target, program)

    def _edit(self, everything: bool = False) -> str:
        """Change some files, now and then to a size that is stored by hash. Returns the checksum."""
        for index in range(4) if everything else self._random.sample(range(4), 2):
            large = index == 0 and self._random.random() < 0.2
            size = 1_100_000 if large else self._random.randrange(1, 60_000)
            self._files[index] = self._random.randbytes(size)
            (self._sources / "data" / str(index)).write_bytes(self._files[index])
        return self._checksum()

    def _checksum(self) -> str:
        return f"{zlib.adler32(b''.join(self._files))}\n"

    @contextmanager
    def _link(self) -> Iterator[Proxy]:
        endpoint = self._emulator.start()
        os.environ["CROSSKERN_SSH_CONFIG"] = str(endpoint.ssh_config)
        with proxy(int(endpoint.at.rpartition(":")[2]), user="root") as link:
            yield link

    @contextmanager
    def _target(self, link: Proxy) -> Iterator[tuple[Target, CustomProgram]]:
        with closing(Workspace(self._project)) as workspace:
            target = workspace.target("rk3288", at=link.at)
            program = target.program("soak")
            assert isinstance(program, CustomProgram)
            build(target, program)
            target.transport.run("true")
            yield target, program

    def _interrupted(self, link: Proxy, fault: Callable[[], None], delay: float) -> bool:
        """Deploy while `fault` strikes. True if the deploy reported success all the same."""
        with self._target(link) as (target, program):
            timer = threading.Timer(delay, fault)
            timer.start()
            try:
                deploy(target, program, explicit=True)
            except Unreachable:
                return False
            finally:
                timer.join()
            return True

    def cut(self) -> None:
        """Half of the cuts come after a number of bytes, and half at a moment."""
        before = list(self._files)
        self._edit()
        size = sum(len(new) for new, old in zip(self._files, before, strict=True) if new != old)
        allowed = self._random.randrange(1, size + 12_000)
        with self._link() as link:
            if self._random.random() < 0.5:
                finished = self._interrupted(link, lambda: link.cut_after(allowed), 0)
            else:
                finished = self._interrupted(link, link.cut, self._moment())
            link.restore()
            self._judge("cut", link, finished)

    def kill(self) -> None:
        self._edit()
        with self._link() as link:
            finished = self._interrupted(link, self._emulator.cut_power, self._moment())
        with self._link() as link:
            self._judge("power", link, finished)

    def _moment(self) -> float:
        return self._random.uniform(0.15, 1.1) * self._seconds

    def _judge(self, fault: str, link: Proxy, finished: bool) -> None:
        new = self._checksum()
        with self._target(link) as (target, program):
            said = self._run(target, program)
            assert said in (self._on_board, new), f"after a {fault}, a mixed release ran"
            assert said == new or not finished, f"a {fault} undid a deploy that had succeeded"
            checked = target.transport.run(_CHECK_ALL, timeout=600)
            # What a power cut stops while it is being pruned is never anyone's release again.
            assert not checked.status or fault == "power", checked.stdout + checked.stderr
            self._recover(target, program)
        how = "after the end" if finished else "new release" if said == new else "old release"
        self.outcomes[f"{fault}: {how}"] += 1

    def _recover(self, target: Target, program: CustomProgram) -> None:
        began = time.monotonic()
        if deploy(target, program, explicit=True).changed:
            self._seconds = time.monotonic() - began
        self._on_board = self._checksum()
        assert self._run(target, program) == self._on_board, "the next deploy did not take"

    def _run(self, target: Target, program: CustomProgram) -> str:
        folder = self._project.root / "out"
        return run_custom(target, program, folder, timeout=600, deployed=True).stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("cuts", 200), ("kills", 30), ("seed", 0)):
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    emulator = Emulator("arm", f"soak-{os.getpid()}")
    try:
        with TemporaryDirectory() as folder:
            soak = Soak(Path(folder), emulator, options.seed)
            faults = [soak.cut] * options.cuts + [soak.kill] * options.kills
            random.Random(options.seed).shuffle(faults)
            for count, fault in enumerate(faults, 1):
                fault()
                print(f"{count}/{len(faults)}", dict(sorted(soak.outcomes.items())), flush=True)
    finally:
        emulator.stop()


if __name__ == "__main__":
    main()
