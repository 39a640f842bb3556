"""Deploy and run on many boards at a 5 ms round trip, beside parallel scp, ssh, scp.

Each side sends a new binary to every board, runs it and brings its output file back. crosskern's
time is a whole `invoke deploy run` process, logins included. The binary is built beforehand, and
uses no GPU. The boards are folders behind servers on this machine, so they share its cores.
"""

import argparse
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from benchmarks.network import RTT_MS, ssh_options
from tests.support.cli import UserProject
from tests.support.ssh import proxy, ssh_server

FLEETS = {"openssh": [16, 64], "dropbear": [16]}
PROGRAM = """
#include <stdio.h>

int main(void)
{
    FILE *out = fopen("out.txt", "w");
    return !out || fputs("VERSION", out) < 0 || fclose(out);
}
"""


class Lab:
    def __init__(self, name: str, most: int, stack: ExitStack) -> None:
        self._top = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self._project = project = UserProject(self._top)
        self._links = []
        self._version = 0
        # dropbear lets only five connections from one address log in at once.
        for number in range(most):
            like = self._links[0][0] if self._links else None
            if name == "dropbear" or not like:
                server = stack.enter_context(ssh_server(name, like=like))
                link = stack.enter_context(proxy(server, rtt_ms=RTT_MS))
            self._links.append((server, link))
            (server.home / f"scp-{number}").mkdir()
            project.write(
                f"boards/lab-{number}.toml",
                f'extends = "local"\nat = "{link.at}"\n[deploy]\nfolder = "lab-{number}"\n'
                f'gpu_lock = "{self._top}/lock-{number}"\n',
            )
        project.env["CROSSKERN_SSH_CONFIG"] = str(server.ssh_config)
        project.write("host_src/hello/program.toml", 'collect = ["out.txt"]\n')

    def _invoke(self, count: int, *words: str) -> None:
        boards = "".join(f"lab-{number}," for number in range(count))
        self._project.invoke(*words, "--board", boards)

    def edit(self, count: int) -> None:
        self._version += 1
        self._project.write("host_src/hello/main.c", PROGRAM.replace("VERSION", str(self._version)))
        self._invoke(count, "build")

    def ours(self, count: int) -> None:
        self._invoke(count, "deploy", "run", "--out", str(self._top / "out"))

    def by_hand(self, count: int, shared: bool = False) -> None:
        def one(number: int) -> None:
            server, link = self._links[number]
            options, folder = ssh_options(server, link.port), f"scp-{number}"
            if shared:
                options += ["-oControlMaster=auto", "-oControlPersist=5"]
                options.append(f"-oControlPath={self._top}/{self._version}-{number}")
            (out := self._top / "out" / f"lab-{number}").mkdir(parents=True)
            for argv in (
                ["scp", "-qO", *options, binary, f"board:{folder}/"],
                ["ssh", *options, "board", f"cd {folder} && ./hello"],
                ["scp", "-qO", *options, f"board:{folder}/out.txt", out],
            ):
                subprocess.run(argv, check=True, stdin=subprocess.DEVNULL)

        binary = self._project.root / "build/lab-0/hello/hello"
        with ThreadPoolExecutor(count) as pool:
            list(pool.map(one, range(count)))

    def timed(self, action: Callable[[int], None], count: int) -> float:
        began = time.perf_counter()
        action(count)
        seconds = time.perf_counter() - began
        outputs = [path.read_text() for path in self._top.glob("out/*/out.txt")]
        assert outputs == [str(self._version)] * count
        shutil.rmtree(self._top / "out")
        return seconds


def compare(name: str, counts: list[int], repeats: int) -> None:
    with ExitStack() as stack:
        lab = Lab(name, max(counts), stack)
        lab.edit(max(counts))
        first = lab.timed(lab.ours, max(counts))  # The doctor examines each board once.
        print(f"| {name} | {max(counts)}, first contact | | | {first:.2f} | | |", flush=True)
        actions = (lab.by_hand, lambda count: lab.by_hand(count, shared=True), lab.ours)
        for count in counts:
            rounds = []
            for _ in range(repeats if count <= 16 else 1):
                lab.edit(count)
                rounds.append([lab.timed(action, count) for action in actions])
            plain, shared, ours = map(statistics.median, zip(*rounds, strict=True))
            cells = f"{plain:.2f} | {shared:.2f} | {ours:.2f} | {plain / ours:.2f}x"
            print(f"| {name} | {count} | {cells} | {1000 * ours / count:.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--boards", type=int, nargs="+", help="sizes of fleet, for both servers")
    parser.add_argument("--repeats", type=int, default=3, help="of fleets of up to 16")
    options = parser.parse_args()
    print(
        "| server | boards | scp, ssh, scp, s | with a ControlMaster, s | crosskern, s "
        f"| speed-up | ms a board |\n{'| --- ' * 7}|"
    )
    for name, counts in FLEETS.items():
        compare(name, options.boards or counts, options.repeats)


if __name__ == "__main__":
    main()
