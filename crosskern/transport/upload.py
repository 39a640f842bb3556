"""Write one file on the board, whole or not at all."""

import os
import posixpath
import threading
from concurrent.futures import Future, as_completed, wait
from contextlib import ExitStack, nullcontext, suppress
from functools import partial
from math import isqrt

from crosskern.errors import ProgramFailed
from crosskern.progress import Advance, working
from crosskern.text import printable
from crosskern.transport.base import Process, Transport
from crosskern.transport.helpers import in_background, shell_script

_BLOCK = 1 << 16  # As in upload.sh.
_PIECE = 1 << 18
_MOST_STRIPES = 16
_WORTH_SHOWING = 1 << 20


def upload(board: Transport, data: bytes | memoryview, path: str, *, small_window: bool) -> None:
    """dropbear lets only 24 KB travel on a channel at a time, so there several share the work."""
    view = memoryview(data)
    view = view.cast("B") if view.nbytes else memoryview(b"")
    # Each stripe costs a shell and divides the waiting, so the best number grows as a square root.
    stripes = min(isqrt(len(view) // 32768), _MOST_STRIPES) if small_window else 1
    showing = working(f"sending {posixpath.basename(path)}", len(view), "bytes")
    with showing if len(view) >= _WORTH_SHOWING else nullcontext(lambda amount: None) as advance:
        sending = _Upload(board, view, path, advance)
        if stripes > 1:
            sending.in_stripes(stripes)
        else:
            sending.whole()


class _Upload:
    def __init__(self, board: Transport, data: memoryview, path: str, advance: Advance) -> None:
        self._board = board
        self._data = data
        self._path = path
        self._advance = advance
        self._counting = threading.Lock()
        self._abandoned = False
        self._draft_made = threading.Event()
        target = posixpath.join(".", path)  # So that no name is taken for an option.
        draft = posixpath.join(posixpath.dirname(target), f".upload-{os.urandom(6).hex()}")
        self._args = (target, draft, str(len(data)))

    def whole(self) -> None:
        self._send("whole", self._data)

    def in_stripes(self, stripes: int) -> None:
        blocks = -(-len(self._data) // (_BLOCK * stripes))
        with ExitStack() as stack:
            keeper = stack.enter_context(self._start("keep"))
            parts: list[Future[None]] = []
            # However this ends, the stripes stop before the keeper clears the draft away.
            stack.callback(wait, parts, 2)
            stack.callback(self._draft_made.set)
            stack.callback(setattr, self, "_abandoned", True)
            for start in range(0, len(self._data), blocks * _BLOCK):
                stripe = self._data[start : start + blocks * _BLOCK]
                parts.append(in_background(partial(self._send, str(start // _BLOCK), stripe)))
            if not keeper.read(1):
                self._check(keeper)
            self._draft_made.set()
            for part in as_completed(parts):
                part.result()
            with suppress(BrokenPipeError):
                keeper.write(b"\n")
            self._check(keeper)

    def _start(self, how: str) -> Process:
        return self._board.start(shell_script("upload.sh"), *self._args, how)

    def _send(self, how: str, data: memoryview) -> None:
        with self._start(how) as process:
            with suppress(BrokenPipeError):  # The status says why.
                if how != "whole":  # Its shell starts while the keeper makes the draft.
                    self._draft_made.wait()
                    process.write(b"\n")
                for start in range(0, len(data), _PIECE):
                    if self._abandoned:
                        break
                    piece = data[start : start + _PIECE]
                    process.write(piece)
                    with self._counting:
                        self._advance(len(piece))
            process.close_input()
            self._check(process)

    def _check(self, process: Process) -> None:
        if process.wait():
            said = printable(process.stderr.decode(errors="replace")).strip()
            cause = said.partition("\n")[0].rpartition(": ")[2] or "it did not arrive whole"
            raise ProgramFailed(
                f"cannot write {printable(self._path)} on {self._board.address}: {cause}",
                "check that the folder can be written and that its disk has room",
            )
