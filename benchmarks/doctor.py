"""A full diagnosis of this machine over SSH at a 5 ms round trip, beside a session by hand."""

import os
import subprocess
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from benchmarks.network import RTT_MS, medians, on_each_server, ssh_options
from tests.support.ssh import proxy, ssh_server

REPEATS = 5
# What people run instead, in one login. It needs these tools on the board, and runs no kernel.
BY_HAND = "clinfo; ldd /usr/bin/clinfo; ldconfig -p; cat /etc/OpenCL/vendors/*; ls -l /dev; dmesg"


def compare(name: str, root: Path, stack: ExitStack) -> None:
    server = stack.enter_context(ssh_server(name))
    link = stack.enter_context(proxy(server, rtt_ms=RTT_MS))
    env = {key: value for key, value in os.environ.items() if key != "PYTHONDONTWRITEBYTECODE"}
    env["CROSSKERN_SSH_CONFIG"] = str(server.ssh_config)
    run = partial(subprocess.run, cwd=root, env=env, capture_output=True, input=b"")
    (root / "tasks.py").write_text("from crosskern.tasks import ns\n")

    def task(*words: str):
        return partial(run, [sys.executable, "-m", "invoke", *words, "--at", link.at], check=True)

    by_hand = partial(run, ["ssh", *ssh_options(server, link.port), "board", BY_HAND])
    (first,) = medians([task("doctor")], 1)
    before = link.received
    calls = task("doctor", "--verbose")().stderr
    trips = calls.count(b"[Survey the board]") + calls.count(b"[Run the probe tool]")
    received = (link.received - before) / 1024
    tasks = [task("doctor"), task("probe"), task("ldd", "--binary", "/usr/bin/clinfo")]
    times = " | ".join(f"{ms:.0f}" for ms in (first, *medians([*tasks, by_hand], REPEATS)))
    print(f"| {name} | {trips} | {received:.0f} | {times} |")


def main() -> None:
    print(
        "| server | round trips | received, KiB | first doctor, ms | doctor, ms | probe, ms "
        f"| ldd, ms | ssh with clinfo, ldd and dmesg, ms |\n{'| --- ' * 8}|"
    )
    on_each_server(compare)


if __name__ == "__main__":
    main()
