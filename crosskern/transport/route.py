"""From what the user typed to the machines to pass through, as `ssh` itself reads its config."""

import getpass
import hashlib
import ipaddress
import os
import re
import socket
import subprocess
from collections.abc import Callable
from pathlib import Path

from msgspec import Struct

from crosskern.errors import BadInput
from crosskern.text import printable

_ADDRESS = re.compile(
    r"(?:ssh://)?(?:(?P<user>\w[\w.@+-]*)@)?"
    r"(?:\[(?P<bracketed>\w[\w.:%-]*|:[\w.:%-]+)\]|(?P<name>\w[\w.+-]*))(?::(?P<port>[0-9]{1,5}))?"
    r"|(?:(?P<user6>\w[\w.@+-]*)@)?(?P<bare6>[0-9a-fA-F:.]+(?:%[\w.-]+)?)"
)
_MOST_HOPS = 8
# With start-up, a board that never answers is reported within 10 s.
CONNECT_SECONDS = 7


class Address(Struct, frozen=True):
    name: str
    user: str | None = None
    port: int | None = None


class Hop(Struct, frozen=True):
    """One machine on the way, with its settings from `ssh -G`."""

    at: str
    address: Address
    config: Path | None
    settings: dict[str, list[str]]
    leads_to: str | None = None
    borrowed: bool = False
    """From a lab, so no connection to it may outlast ours."""
    password: Callable[[], str] | None = None
    """One that a lab supplies. As a function, it shows in no repr."""

    def __getitem__(self, key: str) -> str:
        """A setting, empty if it is unset or `none`."""
        value = self.settings.get(key, [""])[0]
        return "" if value == "none" else value

    @property
    def title(self) -> str:
        return (
            f"the jump host {self.at} on the way to {self.leads_to}" if self.leads_to else self.at
        )

    @property
    def endpoint(self) -> str:
        return f"{self['hostname']} port {self['port']}"

    @property
    def connect_seconds(self) -> int:
        """A very slow board can be given longer with ConnectTimeout."""
        return max(CONNECT_SECONDS, int(self["connecttimeout"] or 0))

    @property
    def ssh_arguments(self) -> list[str]:
        """What names this machine to `ssh`; only a command may follow."""
        return _ssh_arguments(self.address, self.config)

    def expand(self, text: str) -> str:
        """Fill in ssh_config's % tokens, which `ssh -G` leaves in most settings."""
        here = socket.gethostname()
        tokens = {
            "%": "%",
            "d": str(Path.home()),
            "h": self["hostname"],
            "i": str(os.getuid()),
            "k": self["hostkeyalias"] or self.address.name,
            "L": here.partition(".")[0],
            "l": here,
            "n": self.address.name,
            "p": self["port"],
            "r": self["user"],
        }
        if "%u" in text:
            tokens["u"] = getpass.getuser()
        tokens["C"] = hashlib.sha1("".join(tokens[key] for key in "lhpr").encode()).hexdigest()
        return re.sub(r"%(.)", lambda found: tokens.get(found[1], found[0]), text)

    def path(self, text: str) -> Path:
        return Path(os.path.expanduser(os.path.expandvars(self.expand(text))))


def parse_address(at: str) -> Address:
    """Only names pass, so nothing in an address can become an option or reach a ProxyCommand."""
    found = _ADDRESS.fullmatch(at.strip())
    if found and found["bare6"]:
        try:
            ipaddress.IPv6Address(found["bare6"])
            return Address(found["bare6"], found["user6"])
        except ValueError:
            pass
    elif found and 0 < int(found["port"] or 22) < 65536:
        port = int(found["port"]) if found["port"] else None
        return Address(found["name"] or found["bracketed"], found["user"], port)
    # What stands between a colon and an @ may be a password.
    shown = re.sub(r":(?!//).*@", ":...@", at, flags=re.DOTALL)
    raise BadInput(
        f"'{printable(shown)}' is not an address",
        "write [user@]address[:port], as in root@192.168.1.20 or root@[fd00::20]:2222, "
        "or an ssh_config alias; a password is asked for when it is needed",
    )


def find_route(at: str, config: Path | None, jump: str = "") -> list[Hop]:
    """The jump hosts in order, then the board. `jump` stands in for a missing ProxyJump."""
    if config and not config.exists():
        raise BadInput(
            f"the SSH configuration {config} does not exist", "correct CROSSKERN_SSH_CONFIG"
        )
    route = [_resolve(at, config, None)]
    # As in ssh, only the first jump host of a list may have jump hosts of its own.
    while jumps := route[0]["proxyjump"] or jump:
        route[:0] = [_resolve(name, config, at) for name in jumps.split(",")]
        jump = ""
        if len(route) > _MOST_HOPS:
            raise BadInput(
                f"the way to {at} has more than {_MOST_HOPS} hops",
                "look for a ProxyJump in your ssh_config that also matches its own jump host",
            )
    return route


def run_tool(*argv: str) -> subprocess.CompletedProcess[str]:
    """One of OpenSSH's programs, for an answer that needs no network."""
    try:
        return subprocess.run(
            argv, stdin=subprocess.DEVNULL, capture_output=True, errors="surrogateescape"
        )
    except FileNotFoundError:
        raise BadInput(
            f"{argv[0]} is not installed", "install it with: sudo apt-get install openssh-client"
        ) from None


def _ssh_arguments(address: Address, config: Path | None) -> list[str]:
    return [
        *(["-F", str(config.absolute())] if config else []),
        *(["-l", address.user] if address.user else []),
        *(["-p", str(address.port)] if address.port else []),
        "--",
        address.name,
    ]


def _resolve(at: str, config: Path | None, leads_to: str | None) -> Hop:
    address = parse_address(at)
    answer = run_tool("ssh", "-G", "-T", *_ssh_arguments(address, config))
    if answer.returncode:
        raise BadInput(
            "ssh cannot use its configuration",
            "correct the line that it names",
            detail=printable(answer.stderr),
        )
    settings: dict[str, list[str]] = {}
    for line in answer.stdout.splitlines():
        key, _, value = line.partition(" ")
        settings.setdefault(key.lower(), []).append(value)
    if leads_to:  # ssh -G puts even an IPv4 jump host in brackets.
        at = re.sub(r"\[([\d.]+)\]", r"\1", at)
    return Hop(at.strip(), address, config, settings, leads_to)
