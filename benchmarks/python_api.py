"""The Python API: new 1080p frames beside rsync and ssh, and a tiny job beside the round trip."""

from contextlib import ExitStack
from functools import partial
from itertools import cycle, islice

import cv2
import numpy as np

import crosskern
from benchmarks.by_hand import ByHand, equalize_project, photograph, start_lab
from benchmarks.network import KINDS, bare_echo, medians
from tests.support.ssh import proxy

STREAMED = 12


def frame_by_hand(by_hand: ByHand, frames) -> None:
    np.save(by_hand.root / "src.npy", next(frames))
    by_hand.copy("src.npy", "board:")
    by_hand.run_and_fetch()
    np.load(by_hand.root / "dst.npy")


def one_frame(board, frames) -> None:
    board.run("equalize", src=next(frames))


def many_frames(board, frames) -> None:
    for _ in board.stream("equalize", ({"src": frame} for frame in islice(frames, STREAMED))):
        pass


def tiny_job(board, numbers) -> None:
    board.run("vector_add", a=next(numbers), b=next(numbers))


def main() -> None:
    print("| round trip, ms | work | beside | ms | fabric, ms | | openssh, ms | |")
    print(f"{'| --- ' * 8}|")
    pictures = [np.roll(photograph(), shift, axis=1) for shift in range(7)]
    frames, numbers = cycle(pictures), cycle(np.arange(20, dtype="f4").reshape(5, 4))
    with ExitStack() as stack:
        top, server = start_lab(stack)
        own = equalize_project(top / "by-hand")
        roots = [equalize_project(top / kind, kind) for kind in KINDS]
        for rtt in (0, 5):
            link = stack.enter_context(proxy(server, rtt_ms=rtt))
            by_hand = ByHand(stack, own, server, link.port, "rsync")
            by_hand.warm_up()
            connect = partial(crosskern.connect, "local", at=link.at)
            boards = [stack.enter_context(connect(project=root)) for root in roots]
            for board in boards:
                result = board.run("equalize", src=pictures[3])
                assert np.array_equal(result["dst"], cv2.equalizeHist(pictures[3]))
                tiny_job(board, numbers)

            turns = [partial(work, b, frames) for work in (one_frame, many_frames) for b in boards]
            peer, *ours = medians([partial(frame_by_hand, by_hand, frames), *turns], 9)
            streamed = [ms / STREAMED for ms in ours[2:]]
            for work, times in {"a call": ours[:2], "in a stream": streamed}.items():
                cells = " | ".join(f"{ms:.1f} | {peer / ms:.1f}x" for ms in times)
                print(f"| {rtt} | a 1080p frame, {work} | rsync and ssh | {peer:.1f} | {cells} |")

            turns = [partial(tiny_job, board, numbers) for board in boards]
            peer, *ours = medians([bare_echo(stack, rtt), *turns], 301)
            cells = " | ".join(f"{ms:.2f} | {ms - peer:+.2f} ms" for ms in ours)
            print(f"| {rtt} | a tiny job | TCP alone | {peer:.2f} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
