"""A logged-in connection of the system's ssh that later commands share: a ControlMaster."""

import fcntl
import hashlib
import os
import re
import shlex
import socket
import stat
import tempfile
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path

from crosskern.errors import BadInput
from crosskern.progress import log
from crosskern.transport import failures
from crosskern.transport.base import Ask
from crosskern.transport.route import Hop, find_route, run_tool
from crosskern.transport.ssh_login import explain, log_in

IDLE_SECONDS = 600

# Whatever the user's ssh_config has for their own logins, we forward nothing and run only ours.
_PLAIN = {
    "ClearAllForwardings": "yes",
    "ForkAfterAuthentication": "no",
    "ForwardAgent": "no",
    "ForwardX11": "no",
    "PermitLocalCommand": "no",
    "RemoteCommand": "none",
    "SessionType": "default",
    "StdinNull": "no",
    "Tunnel": "no",
}
_ALWAYS = {
    "ConnectionAttempts": "1",
    "ServerAliveCountMax": str(failures.MISSED_PINGS),
    "ServerAliveInterval": str(failures.PING_SECONDS),
}

# What ssh still has but no longer offers unasked, by the words in its complaint.
_OLD_ALGORITHMS = {
    "host key type": ("HostKeyAlgorithms", ["ssh-rsa", "ssh-dss"]),
    "key exchange method": (
        "KexAlgorithms",
        [f"diffie-hellman-group{group}-sha1" for group in ("14", "-exchange", "1")],
    ),
    "cipher": ("Ciphers", ["aes128-cbc", "aes256-cbc", "3des-cbc"]),
    "MAC": ("MACs", ["hmac-sha1"]),
}
_MISMATCH = re.compile(rf"no matching ({'|'.join(_OLD_ALGORITHMS)}) found. Their offer: (\S+)")


class Master:
    def __init__(self, hop: Hop, through: "Master | None") -> None:
        self.hop = hop
        self.through = through
        # Any change of settings, such as another key or known_hosts file, makes a new connection.
        identity = repr((hop.settings, hop.borrowed, through and through.socket.name))
        self.socket: Path = _private_folder() / hashlib.sha256(identity.encode()).hexdigest()[:20]

    def command(self, *flags: str, **options: str) -> list[str]:
        """An ssh command line that uses this connection; a remote command may follow."""
        # Naming an option that this version of ssh does not know would be an error.
        plain = {name: value for name, value in _PLAIN.items() if name.lower() in self.hop.settings}
        options = {"ControlMaster": "no", "LogLevel": "ERROR"} | plain | _ALWAYS | options
        options["ConnectTimeout"] = str(self.hop.connect_seconds)
        if self.through:
            target = f"[{self.hop['hostname']}]:{self.hop['port']}"
            tunnel = self.through.command("-W", target, BatchMode="yes", LogLevel="INFO")
            options.setdefault("ProxyCommand", shlex.join(tunnel).replace("%", "%%"))
        settings = [f"-o{name}={value}" for name, value in options.items()]
        return ["ssh", "-S", str(self.socket), *flags, *settings, *self.hop.ssh_arguments]

    def is_listening(self) -> bool:
        with suppress(OSError), socket.socket(socket.AF_UNIX) as probe:
            probe.connect(str(self.socket))
            return True
        return False

    def is_alive(self) -> bool:
        """Unlike `is_listening`, this is false for a master that is on its way out."""
        return run_tool(*self.command("-O", "check")).returncode == 0

    def retire(self) -> None:
        """Take no new commands, and end with the last of the present ones."""
        run_tool(*self.command("-O", "stop"))

    def open(self, ask: Ask | None, spent: float) -> None:
        """Log in unless another process has. `spent` seconds of the allowance are gone already."""
        if self.through:
            self.through.open(ask, spent)
        turn = self.socket.with_suffix(".lock")
        with turn.open("w") as lock, ExitStack() as afterwards:
            afterwards.callback(turn.unlink, missing_ok=True)
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not self.is_listening():
                self.socket.unlink(missing_ok=True)
                self._log_in(ask, self.hop.connect_seconds - spent)

    def _log_in(self, ask: Ask | None, seconds: float) -> None:
        options = {"ControlMaster": "yes", "ControlPersist": str(IDLE_SECONDS), "LogLevel": "INFO"}
        if self.hop["stricthostkeychecking"] == "false":  # Which would let a changed key pass.
            options["StrictHostKeyChecking"] = "accept-new"
        if self._is_default("PubkeyAcceptedAlgorithms"):  # Used only if the server has no better.
            options["PubkeyAcceptedKeyTypes"] = "+ssh-rsa"
        # Unless it is verbose, a lasting ssh discards what a proxy has to say.
        flags = "-Nv" if self.through or self.hop["proxycommand"] else "-N"
        while True:
            argv = self.command(flags, **options)
            complaint = log_in(self.hop, argv, self.socket.parent, ask, seconds)
            if complaint is None:
                return
            if not (mismatch := _MISMATCH.search(complaint)):
                raise explain(self.hop, complaint, could_ask=bool(ask))
            option, old = _OLD_ALGORITHMS[mismatch[1]]
            usable = [name for name in old if name in mismatch[2].split(",")]
            # A list that the user chose is not ours to widen.
            if not usable or option in options or not self._is_default(option):
                raise failures.no_common_algorithm(self.hop, option, mismatch[2])
            log.info("%s offers only old algorithms; allowing %s for it", self.hop.at, usable[0])
            options[option] = f"+{usable[0]}"

    def _is_default(self, option: str) -> bool:
        return self.hop[option.lower()] == _defaults()[option.lower()]


@cache
def _defaults() -> Hop:
    return find_route("board", Path(os.devnull))[0]


def _private_folder() -> Path:
    """Whoever can open a socket in here is logged in to the board."""
    name = f"crosskern-ssh-{os.getuid()}"
    for parent in (os.environ.get("XDG_RUNTIME_DIR", ""), tempfile.gettempdir(), "/tmp"):
        folder = Path(parent, name)
        # A socket's whole path has to fit in about 100 bytes, and ssh expands some characters.
        if re.fullmatch(r"/[\w./-]{,62}", str(folder), re.ASCII):
            with suppress(OSError):
                folder.mkdir(mode=0o700, exist_ok=True)
                found = folder.lstat()
                if found.st_uid == os.getuid() and found.st_mode & 0o170077 == stat.S_IFDIR:
                    return folder
    raise BadInput(
        f"/tmp/{name} is not a folder that only you can use",
        "remove it, or set XDG_RUNTIME_DIR to a private folder",
    )
