"""`watch`, from a save of `equalize` to its verdict on a 1080p photograph, beside rsync and ssh."""

import json
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from benchmarks.by_hand import EDITS, ByHand, edit, equalize_project, start_lab
from benchmarks.network import medians
from tests.support.ssh import proxy

REPEATS = dict(zip(EDITS, (9, 3), strict=True))


@contextmanager
def watching(root: Path, *words: str):
    """Yields a function that waits for the next verdict. The first has come by then."""
    command = [sys.executable, "-m", "invoke", "watch", "--json", *words]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(command, cwd=root, stdout=subprocess.PIPE, stderr=quiet) as process:

        def verdict() -> None:
            record = json.loads(process.stdout.readline())
            assert record["ok"], record

        try:
            verdict()
            yield verdict
        finally:
            process.terminate()


def save(root: Path, verdict, kind: str) -> None:
    edit(root / "kernels/equalize/kernel.cl", kind)
    verdict()


def main() -> None:
    print(f"| round trip, ms | edit | by hand, ms | watch, ms | ratio |\n{'| --- ' * 5}|")
    with ExitStack() as stack:
        top, server = start_lab(stack)
        own, root = equalize_project(top / "by-hand"), equalize_project(top / "watched")
        for rtt in (5, 40):
            link = stack.enter_context(proxy(server, rtt_ms=rtt))
            by_hand = ByHand(stack, own, server, link.port, "rsync")
            by_hand.warm_up()
            with watching(root, "--at", link.at, "--input", "src=src.npy") as verdict:
                for kind, repeats in REPEATS.items():
                    turns = [partial(by_hand.loop, kind), partial(save, root, verdict, kind)]
                    peer, ours = medians(turns, repeats)
                    cells = f"{peer:,.0f} | {ours:,.0f} | {peer / ours:.1f}x"
                    print(f"| {rtt} | {kind} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
