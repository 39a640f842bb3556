"""Join a started test to this process's own streams, and answer with its status."""

from __future__ import annotations

import os
import sys

from crosskern.errors import CrosskernError, Unreachable
from crosskern.remote.supervised import EXITED, NotStarted, Supervised, crash

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from crosskern.remote.supervised import Channel


def see_through(process: Channel, argv: list[str], board: str, at: str, holder: str) -> int | None:
    """None if the binary could not start, which a full run then explains."""

    def waiting(other: str) -> None:
        if other.partition(":")[0] != holder.partition(":")[0]:  # Not for `ctest -j`'s own turns.
            say(f"waiting for the GPU, which is held by {other}")

    try:
        with Supervised(process) as run:
            how, number = run.follow(writer(1), writer(2), waiting, stdin=0 if sys.stdin else None)
    except NotStarted:
        return None
    except BrokenPipeError:
        return 141
    except ConnectionError:
        return report(Unreachable(f"the connection to {at} was lost", "run the test again"))
    except CrosskernError as error:
        return report(error)
    if how == EXITED:
        return number
    import shlex

    flags = ["--file", argv[0], *(["--args", shlex.join(argv[1:])] if argv[1:] else [])]
    report(crash(os.path.basename(argv[0]), number, board, flags))
    return min(128 + number, 255)


def writer(descriptor: int) -> Callable[[bytes], None]:
    terminal = os.isatty(descriptor)

    def write(data: bytes) -> None:
        if terminal:
            from crosskern.text import printable

            data = printable(data.decode(errors="replace")).encode()
        while data:
            data = data[os.write(descriptor, data) :]

    return write


def say(text: str) -> None:
    from crosskern.text import printable

    sys.stderr.write(f"crosskern: {printable(text)}\n")


def report(error: CrosskernError) -> int:
    say(f"error: {error}")
    return error.exit_code
