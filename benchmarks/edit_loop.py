"""One command from an edit of `equalize` to its verdict on a 1080p photograph, beside scp."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path

from benchmarks.build import invoke
from benchmarks.by_hand import ByHand, edit, equalize_project, start_lab
from benchmarks.network import KINDS, medians
from tests.support.ssh import proxy

ROWS = {5: {"a comment": 7, "new code": 3}, 40: {"a comment": 5}}  # repeats, by round trip


def loop(root: Path, at: str, kind: str) -> None:
    edit(root / "kernels/equalize/kernel.cl", kind)
    invoke(root, "run", "--at", at, "--input", "src=src.npy", "validate")


def main() -> None:
    print("| round trip, ms | edit | by hand, ms | fabric, ms | ratio | openssh, ms | ratio |")
    print(f"{'| --- ' * 7}|")
    with ExitStack() as stack:
        top, server = start_lab(stack)
        own = equalize_project(top / "by-hand")
        roots = [equalize_project(top / kind, kind) for kind in KINDS]
        for rtt, edits in ROWS.items():
            link = stack.enter_context(proxy(server, rtt_ms=rtt))
            loops = [ByHand(stack, own, server, link.port, shared=False).loop]
            loops += (partial(loop, root, link.at) for root in roots)
            for each in loops[1:]:
                each("a comment")
            for kind, repeats in edits.items():
                peer, *ours = medians([partial(each, kind) for each in loops], repeats)
                cells = " | ".join(f"{ms:,.0f} | {peer / ms:.1f}x" for ms in ours)
                print(f"| {rtt} | {kind} | {peer:,.0f} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
