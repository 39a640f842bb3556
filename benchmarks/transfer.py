"""100 MB up and down, beside scp.

Both sides are already logged in: scp has a ControlMaster. Speed-ups are over scp with the cipher
that is quickest with each server, which crosskern is given too; scp with its default cipher is
shown beside it. Every copy is compared with its source. crosskern runs in a process of its own,
whose peak memory is shown.
"""

import filecmp
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from benchmarks.network import KINDS, shared_connection
from tests.support.ssh import proxy, ssh_server

SIZE = 100_000_000
DEFAULT_CIPHER = "chacha20-poly1305@openssh.com"
CIPHERS = {
    "openssh": "aes128-gcm@openssh.com",
    "dropbear": f"{DEFAULT_CIPHER},aes128-ctr",  # paramiko has only the second.
}
# Server, round trip in ms, repeats. One scp upload to dropbear takes 20 s at 5 ms, so 1 ms there.
LINKS = [("openssh", 0, 3), ("openssh", 5, 2), ("dropbear", 0, 2), ("dropbear", 1, 1)]


def ours(kind: str, at: str, config: Path, direction: str, source: Path, copy: Path):
    """Seconds and peak megabytes."""
    argv = [
        sys.executable,
        "-m",
        "benchmarks.transfer_child",
        kind,
        direction,
        at,
        config,
        source,
        copy,
    ]
    seconds, peak = subprocess.check_output(argv).split()
    return float(seconds), int(peak) / 1000


def scp(options: list[str], direction: str, source: Path, copy: Path):
    ends = [source, f"board:{copy}"] if direction == "up" else [f"board:{source}", copy]
    began = time.perf_counter()
    subprocess.run(["scp", "-qO", *options, *ends], check=True)
    return time.perf_counter() - began, 0


def compare(name: str, rtt_ms: int, repeats: int, source: Path, copy: Path) -> None:
    with ExitStack() as stack:
        server = stack.enter_context(ssh_server(name))
        end = stack.enter_context(proxy(server, rtt_ms=rtt_ms)) if rtt_ms else server
        config = server.ssh_config
        config.write_text(f"Ciphers {CIPHERS[name]}\n{config.read_text()}")
        shared = stack.enter_context(shared_connection(server, end.port))
        movers = {kind: partial(ours, kind, end.at, config) for kind in KINDS}
        movers["scp"] = partial(scp, shared)
        if not CIPHERS[name].startswith(DEFAULT_CIPHER):
            plain = shared_connection(server, end.port, [f"-oCiphers={DEFAULT_CIPHER}"])
            movers["plain"] = partial(scp, stack.enter_context(plain))
        for direction in ("up", "down"):
            results = {who: [] for who in movers}
            for who in [*movers] * repeats:
                results[who].append(movers[who](direction, source, copy))
                assert filecmp.cmp(source, copy, shallow=False)
                copy.unlink()
            peer = min(results["scp"])[0]
            cells = [
                f"{min(runs)[0]:.2f} | {peer / min(runs)[0]:.2f}x | {max(m for _, m in runs):.0f}"
                for runs in map(results.get, KINDS)
            ]
            cells[:0] = f"{min(results.get('plain', results['scp']))[0]:.2f}", f"{peer:.2f}"
            print(f"| {name} | {rtt_ms} ms | {direction} | {' | '.join(cells)} |")


def main() -> None:
    ours_columns = "".join(f" {kind}, s | speed-up | peak MB |" for kind in KINDS)
    peers = "scp, s | scp, best cipher, s"
    print(f"| server | round trip | 100 MB | {peers} |{ours_columns}\n{'| --- ' * 11}|")
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "source")
        source.write_bytes(os.urandom(SIZE))
        for link in LINKS:
            compare(*link, source, Path(folder, "copy"))


if __name__ == "__main__":
    main()
