"""Join a command on the board to this process's own standard streams."""

import codecs
import os
import select
import threading
from contextlib import suppress

from crosskern.errors import CrosskernError
from crosskern.text import printable
from crosskern.transport.base import Process, Sink, Transport
from crosskern.transport.helpers import in_background


def relay(board: Transport, script: str) -> int:
    """Run `script` with no terminal. Ctrl-C, or the loss of our own reader, stops it."""
    done = threading.Event()
    show = _writer(1)
    with board.start(script, on_stderr=_writer(2)) as process:
        in_background(lambda: _feed(process, done))
        try:
            while piece := process.read(1 << 20):
                show(piece)
            return process.wait()
        except BrokenPipeError:
            process.kill()
            return 141
        except KeyboardInterrupt:
            process.kill()
            raise
        finally:
            done.set()


def typed(done: threading.Event) -> bytes:
    """The next input; nothing at its end or once `done`, so that no later keys are swallowed."""
    with suppress(OSError):
        while not done.is_set():
            if select.select([0], [], [], 0.1)[0] and not done.is_set():
                return os.read(0, 1 << 16)
    return b""


def write_all(descriptor: int, data: bytes) -> None:
    while data:
        data = data[os.write(descriptor, data) :]


def _feed(process: Process, done: threading.Event) -> None:
    with suppress(BrokenPipeError, CrosskernError):
        while data := typed(done):
            process.write(data)
        process.close_input()


def _writer(descriptor: int) -> Sink:
    """Files and pipes get the exact bytes; a terminal gets no control codes."""
    if not os.isatty(descriptor):
        return lambda data: write_all(descriptor, data)
    decode = codecs.getincrementaldecoder("utf-8")("replace").decode
    return lambda data: write_all(descriptor, printable(decode(data)).encode())
