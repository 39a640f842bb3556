"""The system's ssh, over a connection that outlasts this process."""

import subprocess
from pathlib import Path

from crosskern.errors import Unreachable
from crosskern.transport import failures
from crosskern.transport.base import Ask
from crosskern.transport.child import ChildWire
from crosskern.transport.launch import LOGIN_COMMAND
from crosskern.transport.master import Master
from crosskern.transport.route import Hop
from crosskern.transport.shell import ShellTransport
from crosskern.transport.wire import SSH_FAILED, Wire

_STALE_SECONDS = 2


class OpenSshTransport(ShellTransport):
    def __init__(self, route: list[Hop], ask: Ask | None) -> None:
        super().__init__(route[-1].at)
        masters = [Master(route[0], None)]
        for hop in route[1:]:
            masters.append(Master(hop, masters[-1]))
        self._master = masters[-1]
        self._lost = False
        if route[-1].borrowed:
            self.held.callback(self._master.retire)
        spent = 0
        if self._master.is_listening():
            if self._still_answers():
                return
            for master in masters:
                master.retire()
            spent = _STALE_SECONDS // 2
        self._master.open(ask, spent)
        self._lost, self._unfinished = False, 0
        self._prepare_spare()

    def _still_answers(self) -> bool:
        """The board may have been rebooted or unplugged since the connection was last used."""
        try:
            self._prepare_spare().result(_STALE_SECONDS)
        except (TimeoutError, Unreachable):
            self._spare = None
            return False
        return True

    def _open_wire(self) -> Wire:
        if self._lost or not self._master.is_listening():
            raise failures.lost(self.address)
        return ChildWire(self._launcher(), judge=self._judge)

    def _launcher(self) -> list[str]:
        # Past the server's limit of sessions on one connection, ssh opens another by itself.
        return [*self._master.command("-T", BatchMode="yes"), LOGIN_COMMAND]

    def launcher_command(self) -> tuple[list[str], Path] | None:
        return None if self._master.hop.borrowed else (self._launcher(), self._master.socket)

    def overlaps_safely(self) -> bool:
        if self._server is None:
            self._prepare_spare().result()
        return not self._on_dropbear

    def _judge(self, status: int) -> None:
        if status == SSH_FAILED and (self._lost or not self._master.is_alive()):
            self._lost = True
            raise failures.lost(self.address)

    def _terminal(self) -> int:
        status = subprocess.call(self._master.command("-t"))
        self._judge(status)
        return status
