"""One command from an edit of `equalize` to its verdict on a 1080p photograph, beside scp."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path

from benchmarks.build import invoke
from benchmarks.by_hand import ByHand, edit, equalize_project, start_lab
from benchmarks.network import KINDS, medians
from tests.support.ssh import proxy

ROWS = {5: {"a comment": 7, "new code": 3}, 40: {"a comment": 3}}  # repeats, by round trip


def loop(root: Path, at: str, kind: str) -> None:
    edit(root / "kernels/equalize/kernel.cl", kind)
    invoke(root, "run", "--at", at, "--input", "src=src.npy", "validate")


def main() -> None:
    print(
        "| round trip, ms | edit | plain scp, ms | tuned scp, ms | fabric, ms | ratios |"
        f" openssh, ms | ratios |\n{'| --- ' * 8}|"
    )
    with ExitStack() as stack:
        top, server = start_lab(stack)
        own = equalize_project(top / "by-hand")
        roots = [equalize_project(top / kind, kind) for kind in KINDS]
        for rtt, edits in ROWS.items():
            link = stack.enter_context(proxy(server, rtt_ms=rtt))
            peers = [ByHand(stack, own, server, link.port, way) for way in ("plain scp", "scp")]
            peers[1].warm_up()
            for root in roots:
                loop(root, link.at, "a comment")
            loops = [*(peer.loop for peer in peers), *(partial(loop, r, link.at) for r in roots)]
            for kind, repeats in edits.items():
                plain, tuned, *ours = medians([partial(each, kind) for each in loops], repeats)
                cells = [f"{plain:,.0f}", f"{tuned:,.0f}"]
                cells += (f"{ms:,.0f} | {plain / ms:.1f}x, {tuned / ms:.1f}x" for ms in ours)
                print(f"| {rtt} | {kind} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
