"""How lower layers tell of their work without printing.

Notes go to `log` at INFO, and every command that is run at DEBUG. The top layer shows them.
"""

import logging
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar

log = logging.getLogger("crosskern")

Advance = Callable[[int], None]
Display = Callable[[str, int | None, str], AbstractContextManager[Advance]]

displays: list[Display] = []  # like log handlers, installed by whoever owns the terminal

# Python's own work, to be done once a compiler has been started. A thread would delay that start.
while_compiling: ContextVar[Callable[[], object] | None] = ContextVar("chore", default=None)


def working(what: str, total: int | None = None, unit: str = "") -> AbstractContextManager[Advance]:
    """Announce work that may take a while; call the yielded function with each amount done."""
    return displays[-1](what, total, unit) if displays else nullcontext(lambda amount: None)
