"""A deploy of 300 small files beside rsync, both already logged in, at a 5 ms round trip.

A deploy also verifies by hash, syncs and switches atomically. Plain rsync does none of that, so
it is timed with --checksum --fsync too.
"""

import filecmp
import os
import random
import subprocess
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from benchmarks.network import KINDS, RTT_MS, medians, on_each_server, shared_connection
from crosskern.pipeline.deploying import deploy
from crosskern.pipeline.workspace import Workspace
from crosskern.project import Project
from tests.support.ssh import proxy, ssh_server

FILES = 300


def compare(name: str, root: Path, stack: ExitStack) -> None:
    server = stack.enter_context(ssh_server(name))
    link = stack.enter_context(proxy(server, rtt_ms=RTT_MS))
    shared = stack.enter_context(shared_connection(server, link.port))
    os.environ["CROSSKERN_SSH_CONFIG"] = str(server.ssh_config)
    (data := root / "host_src/many/data").mkdir(parents=True)
    (data.parent / "main.c").write_text("int main(void) { return 0; }\n")
    (data.parent / "program.toml").write_text('send = ["data"]\n')
    (root / "boards").mkdir()
    for kind in KINDS:
        settings = f'extends = "local"\ndeploy = {{ transport = "{kind}", folder = "{kind}" }}\n'
        (root / f"boards/{kind}.toml").write_text(settings)
    workspace = stack.enter_context(closing(Workspace(Project(root))))
    rng, sizes = random.Random(0), [2000] * FILES

    def edit(count: int) -> None:
        for index in range(count):
            sizes[index] += 1  # rsync goes by size and by whole seconds
            (data / f"{index}.bin").write_bytes(rng.randbytes(sizes[index]))

    def rsync(folder: str, *flags: str):
        command = ["rsync", "-aW", *flags, "-e", " ".join(["ssh", *shared])]
        return partial(subprocess.run, [*command, f"{data}/", f"board:{folder}/"], check=True)

    targets = [workspace.target(kind, at=link.at) for kind in KINDS]
    ours = [partial(deploy, target, target.program("many"), explicit=True) for target in targets]
    actions = [rsync("plain"), rsync("careful", "--checksum", "--fsync"), *ours]
    edit(FILES)
    medians(actions, 1)
    for work, count in (("all 300 new", FILES), ("one changed", 1), ("unchanged", 0)):
        _, *times = medians([partial(edit, count), *actions], 7, pause=0.02)
        print(f"| {name} | {work} | " + " | ".join(f"{ms:.0f}" for ms in times) + " |")
    names = sorted(path.name for path in data.iterdir())
    for folder in (server.home / "plain", *(Path(each().folder, ".send/data") for each in ours)):
        assert filecmp.cmpfiles(data, folder, names, shallow=False)[0] == names


def main() -> None:
    columns = ("rsync", "rsync, hashed and synced", *KINDS)
    print("| server | files | " + " | ".join(f"{name}, ms" for name in columns) + " |")
    print(f"{'| --- ' * 6}|")
    on_each_server(compare)


if __name__ == "__main__":
    main()
