"""Ways to reach a board, all behind the interface in `base`."""

import os
import time
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from crosskern.progress import log
from crosskern.transport.base import Ask, Completed, Process, Sink, Transport

if TYPE_CHECKING:
    from crosskern.transport.route import Hop
    from crosskern.transport.shell import ShellTransport

__all__ = ["Ask", "Completed", "Kind", "Process", "Sink", "Transport", "connect"]

Kind = Literal["fabric", "openssh"]

_BUSY_SECONDS = 3


def connect(
    at: str, *, kind: Kind = "fabric", ssh_config: Path | None = None, ask: Ask | None = None
) -> Transport:
    """Reach `local`, `labgrid:PLACE`, an ssh_config alias or `[user@]address[:port]`.

    `ssh_config` defaults to $CROSSKERN_SSH_CONFIG, then to the user's own. Without `ask`, a
    login that needs an answer fails.
    """
    if at == "local":
        from crosskern.transport.local import LocalTransport

        return LocalTransport()
    if ssh_config is None and (named := os.environ.get("CROSSKERN_SSH_CONFIG")):
        ssh_config = Path(named).expanduser()
    with ExitStack() as held:
        transport = _when_let_in(_route(at, ssh_config, held), kind, ask)
        # The place is released last, once nothing more can be sent to it.
        held.push(transport.held)
        transport.held = held.pop_all()
        return transport


def _route(at: str, ssh_config: Path | None, held: ExitStack) -> "list[Hop]":
    from msgspec.structs import replace

    from crosskern.transport.route import find_route

    if not at.startswith("labgrid:"):
        return find_route(at, ssh_config)
    from crosskern.transport.labgrid import acquire

    address = held.enter_context(acquire(at))
    route = find_route(str(address), ssh_config, jump=address.exporter)
    password = (lambda: address.password) if address.password else None
    route[-1] = replace(route[-1], borrowed=True, password=password)
    return route


def _when_let_in(route: "list[Hop]", kind: Kind, ask: Ask | None) -> "ShellTransport":
    """dropbear takes five logins from one address at a time, and hangs up on a sixth."""
    from crosskern.transport.failures import TurnedAway

    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            return _over_ssh(route, kind, ask)
        except TurnedAway:
            if time.monotonic() > deadline:
                raise
        time.sleep(0.3)


def _over_ssh(route: "list[Hop]", kind: Kind, ask: Ask | None) -> "ShellTransport":
    from crosskern.transport.failures import NeedsSystemSsh

    if kind == "fabric":
        from crosskern.transport.fabric import FabricTransport

        try:
            return FabricTransport(route, ask)
        except NeedsSystemSsh as reason:
            log.info("using the system's ssh for %s: %s", route[-1].at, reason)
    from crosskern.transport.openssh import OpenSshTransport

    return OpenSshTransport(route, ask)
