"""Objects that are made once, shared between threads, and closed together."""

import threading
from collections.abc import Callable, Hashable
from contextlib import ExitStack
from typing import Any, TypeVar

T = TypeVar("T")


class Keeper:
    def __init__(self) -> None:
        self._kept: dict[Hashable, Any] = {}
        self._making: dict[Hashable, threading.RLock] = {}

    def keep(self, key: Hashable, make: Callable[[], T]) -> T:
        """What `make` first returned for `key`. A `make` that raises is tried again next time."""
        with self._making.setdefault(key, threading.RLock()):
            if key not in self._kept:
                self._kept[key] = make()
            kept: T = self._kept[key]
            return kept

    def get(self, key: Hashable) -> Any:
        return self._kept.get(key)

    def drop(self, key: Hashable) -> None:
        """Forget an object, and close it if it can be closed."""
        if close := getattr(self._kept.pop(key, None), "close", None):
            close()

    def close(self) -> None:
        with ExitStack() as newest_first:
            for key in list(self._kept):
                newest_first.callback(self.drop, key)
