"""Keep the start of one command apart from the end of another, on one connection."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from crosskern.transport.wire import Deadline, Wire

# A command that outlasts this is at real work, and unlikely to end in the next round trip.
_PATIENCE = 2


class Traffic:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._opening = 0
        self._ending: set[Wire] = set()

    @contextmanager
    def opening(self) -> Iterator[None]:
        """Wait for the commands that were let go, and hold back the release of others."""
        deadline = Deadline(_PATIENCE)
        while True:
            with self._changed:
                if (wire := next(iter(self._ending), None)) is None:
                    self._opening += 1
                    break
            wire.await_end(deadline.left())
            with self._changed:
                self._ending.discard(wire)
        try:
            yield
        finally:
            with self._changed:
                self._opening -= 1
                self._changed.notify_all()

    def let_go(self, wire: Wire) -> None:
        """Call before the command is told to end."""
        with self._changed:
            self._changed.wait_for(lambda: not self._opening, _PATIENCE)
            self._ending.add(wire)
