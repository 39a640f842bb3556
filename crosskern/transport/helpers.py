"""Threads and script files, as the transports use them."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import copy_context
from functools import cache
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")


def in_background(work: Callable[[], T]) -> Future[T]:
    """Unlike an executor's threads, this one never keeps the program from ending.

    It has the caller's context, so what it logs in a fleet carries the board's name.
    """
    future: Future[T] = Future()

    def settle() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=copy_context().run, args=[settle], daemon=True).start()
    return future


@cache
def shell_script(name: str) -> str:
    return Path(__file__).with_name(name).read_text()
