"""Write one file on the board, whole or not at all."""

import os
import posixpath
import threading
from collections.abc import Callable
from concurrent.futures import Future, as_completed
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

from crosskern.errors import BadInput, ProgramFailed
from crosskern.places import shown
from crosskern.progress import Advance, working
from crosskern.text import printable
from crosskern.transport.base import Process, Transport
from crosskern.transport.helpers import in_background, shell_script

_BLOCK = 1 << 16  # As in upload.sh.
_PIECE = 1 << 18
_WORTH_SHOWING = 1 << 20

_Reader = Callable[[int, int], bytes | memoryview]


def upload(
    board: Transport,
    data: bytes | memoryview | Path,
    path: str,
    stripes_for: Callable[[int], int],
    title: str = "",
) -> None:
    with ExitStack() as stack:
        read, size = _open(data, stack)
        advance = None
        if size >= _WORTH_SHOWING:
            what = f"sending {printable(title or posixpath.basename(path))}"
            advance = stack.enter_context(working(what, size, "bytes"))
        sending = _Upload(board, read, size, path, advance or (lambda amount: None))
        if (stripes := stripes_for(size)) > 1:
            sending.in_stripes(stripes)
        else:
            sending.whole()


def size_of(data: bytes | memoryview | Path) -> int:
    with ExitStack() as stack:
        return _open(data, stack)[1]


def _open(data: bytes | memoryview | Path, stack: ExitStack) -> tuple[_Reader, int]:
    if not isinstance(data, Path):
        view = memoryview(data)
        return lambda start, most: view.cast("B")[start : start + most], view.nbytes
    try:
        file = stack.enter_context(data.open("rb"))
    except OSError as error:
        raise BadInput(f"cannot read {shown(data)}: {error.strerror}") from None
    return lambda start, most: os.pread(file.fileno(), most, start), file.seek(0, os.SEEK_END)


class _Upload:
    def __init__(
        self, board: Transport, read: _Reader, size: int, path: str, advance: Advance
    ) -> None:
        self._board = board
        self._read = read
        self._size = size
        self._path = path
        self._advance = advance
        self._counting = threading.Lock()
        target = posixpath.join(".", path)  # So that no name is taken for an option.
        draft = posixpath.join(posixpath.dirname(target), f".upload-{os.urandom(6).hex()}")
        self._args = (target, draft, str(size))

    def whole(self) -> None:
        with self._start("whole") as process:
            self._send(process, 0, self._size)

    def in_stripes(self, stripes: int) -> None:
        length = -(-self._size // (_BLOCK * stripes)) * _BLOCK
        starts = range(0, self._size, length)
        with ExitStack() as stack:
            keeper = stack.enter_context(self._start("keep"))
            opening = [in_background(partial(self._start, str(at // _BLOCK))) for at in starts]
            for future in opening:
                stack.callback(future.add_done_callback, _close)
            # No stripe may end before the last has begun, nor begin before the draft is there.
            processes = [future.result() for future in opening]
            if not keeper.read(1):
                self._check(keeper)
            sending = [
                in_background(partial(self._send, process, at, min(at + length, self._size), b"\n"))
                for process, at in zip(processes, starts, strict=True)
            ]
            for stripe in as_completed(sending):
                stripe.result()
            self._send(keeper, 0, 0, b"\n")

    def _start(self, how: str) -> Process:
        return self._board.start(shell_script("upload.sh"), *self._args, how)

    def _send(self, process: Process, start: int, end: int, signal: bytes = b"") -> None:
        with suppress(BrokenPipeError):  # The status says why.
            process.write(signal)
            for offset in range(start, end, _PIECE):
                wanted = min(_PIECE, end - offset)
                if len(piece := self._read(offset, wanted)) != wanted:
                    raise BadInput("a file shrank while it was being sent", "try again")
                process.write(piece)
                with self._counting:
                    self._advance(wanted)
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


def _close(opened: Future[Process]) -> None:
    if not opened.exception():
        opened.result().close()
