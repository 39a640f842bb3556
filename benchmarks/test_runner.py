"""What the ctest runner adds to a test at a 5 ms round trip, beside a script of scp and ssh."""

import os
import shutil
import subprocess
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from benchmarks.network import RTT_MS, medians, on_each_server, shared_connection
from tests.support.ssh import proxy, ssh_server


def compare(name: str, root: Path, stack: ExitStack) -> None:
    server = stack.enter_context(ssh_server(name))
    link = stack.enter_context(proxy(server, rtt_ms=RTT_MS))
    shared = stack.enter_context(shared_connection(server, link.port))
    env = os.environ | {"CROSSKERN_SSH_CONFIG": str(server.ssh_config)}
    run = partial(subprocess.run, check=True, env=env, stdin=subprocess.DEVNULL)
    test = Path(shutil.copy("/bin/true", root / "test"))
    options = ["--project", root, "--board", "local", "--at", link.at]
    runner = partial(run, [sys.executable, "-m", "crosskern.runner", *options, "--", test])

    def script() -> None:
        run(["scp", "-Oq", *shared, test, "board:test"])
        run(["ssh", *shared, "board", "./test"])

    def relink() -> None:
        with test.open("ab") as binary:
            binary.write(b"\0")

    runner()
    for work, before, repeats in (("unchanged", int, 21), ("just relinked", relink, 7)):
        _, alone, *times = medians([before, partial(run, [test]), script, runner], repeats, 0.02)
        print(f"| {name} | {work} | " + " | ".join(f"{ms - alone:.0f}" for ms in times) + " |")


def main() -> None:
    print("| server | test binary | scp and ssh, multiplexed, add, ms | the runner adds, ms |")
    print(f"{'| --- ' * 4}|")
    on_each_server(compare)


if __name__ == "__main__":
    main()
