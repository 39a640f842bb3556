"""The `board` fixture: a connection chosen by `--board` and `--at`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

import pytest

from crosskern.errors import CrosskernError

if TYPE_CHECKING:
    from crosskern.api import Connection

_OPTIONS = {
    "board": "the profile for the `board` fixture; default: the one last used in this project",
    "at": "its address: user@address:port, an ssh_config alias, local or emulator",
    "api": "opencl or cuda, where the board has both",
    "device": "a device by part of its name or by index",
}


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("crosskern")
    for name in ("board", "at"):
        with suppress(ValueError):  # another plugin has it; the long name still works
            group.addoption(f"--{name}", dest=f"crosskern_{name}", help=_OPTIONS[name])
    for name, text in _OPTIONS.items():
        group.addoption(f"--crosskern-{name}", dest=f"crosskern_{name}", help=text)


@pytest.fixture(scope="session")
def crosskern_connection(pytestconfig: pytest.Config) -> Iterator[Connection]:
    """One connection for the whole run."""
    from crosskern.api import connect

    name, at, api, device = (pytestconfig.getoption(f"crosskern_{o}") or "" for o in _OPTIONS)
    try:
        connection = connect(name, at=at, api=api, device=device)
    except CrosskernError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None
    with connection:
        yield connection


@pytest.fixture
def board(crosskern_connection: Connection) -> Connection:
    """A connection to the chosen board, with every program's state fresh."""
    crosskern_connection.reset()
    return crosskern_connection
