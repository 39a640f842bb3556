"""Open a fabric Connection to one hop, under the user's ssh_config rather than fabric's reading."""

import logging
import socket
import subprocess
import tempfile
from contextlib import ExitStack
from functools import partial

import fabric
import paramiko

from crosskern.transport import failures
from crosskern.transport.base import Ask
from crosskern.transport.helpers import in_background
from crosskern.transport.hostkeys import KnownKeys
from crosskern.transport.link import Link, Stream, WatchedStream
from crosskern.transport.login import Login
from crosskern.transport.route import Hop
from crosskern.transport.wire import Deadline

# Without a handler, paramiko's thread prints a traceback for every failed connection.
logging.getLogger("paramiko").addHandler(logging.NullHandler())

_SYSTEM_SSH_SETTINGS = {
    "bindaddress": "BindAddress",
    "bindinterface": "BindInterface",
    "certificatefile": "CertificateFile",
    "knownhostscommand": "KnownHostsCommand",
    "nohostauthenticationforlocalhost": "NoHostAuthenticationForLocalhost",
    "pkcs11provider": "PKCS11Provider",
    "proxyusefdpass": "ProxyUseFdpass",
    "revokedhostkeys": "RevokedHostKeys",
    "setenv": "SetEnv",
    "verifyhostkeydns": "VerifyHostKeyDNS",
}
_ALGORITHM_SETTINGS = {
    "ciphers": "ciphers",
    "kex": "kexalgorithms",
    "keys": "hostkeyalgorithms",
    "macs": "macs",
}
_FAMILIES = {"inet": socket.AF_INET, "inet6": socket.AF_INET6}


class _KeyPolicy(paramiko.MissingHostKeyPolicy):
    """The client is given no keys of its own, so every key comes here."""

    def __init__(self, known: KnownKeys, ask: Ask | None) -> None:
        self._known = known
        self._ask = ask

    def missing_host_key(self, client: object, hostname: str, key: paramiko.PKey) -> None:
        self._known.check(key.get_name(), key.get_base64(), self._ask)


def dial(hop: Hop, through: Link | None, ask: Ask | None, held: ExitStack) -> Link:
    """Log in to `hop`, leaving in `held` what must be closed."""
    for setting, name in _SYSTEM_SSH_SETTINGS.items():
        if hop[setting] not in ("", "no", "false"):
            raise failures.NeedsSystemSsh(f"paramiko does not follow {name}")
    known = KnownKeys(hop)
    if any(entry.marker == "@cert-authority" for entry in known.entries):
        raise failures.NeedsSystemSsh("paramiko cannot check host certificates")
    deadline = Deadline(hop.connect_seconds)
    complaints = None
    if through:
        stream: Stream = _tunnel(hop, through)
    elif hop["proxycommand"]:
        complaints = held.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        stream = _proxy_command(hop, complaints.fileno(), held)
    else:
        stream = _socket(hop, deadline)
    login = Login(hop, ask)
    held.callback(stream.close)
    connection = _connection(hop, stream, known, login, deadline)
    connection.client.set_missing_host_key_policy(_KeyPolicy(known, ask))
    held.callback(connection.client.close)
    try:
        connection.open()
    except paramiko.ssh_exception.IncompatiblePeer:
        raise failures.NeedsSystemSsh("it offers no algorithm that paramiko has") from None
    except (paramiko.SSHException, EOFError, OSError, ValueError):
        if deadline.passed and not login.begun:
            raise failures.no_answer(hop) from None
        said = b""
        if complaints:
            complaints.seek(0)
            said = complaints.read(2000)
        direct = not (complaints or login.begun)
        raise failures.closed_early(hop, said.decode(errors="replace"), by_server=direct) from None
    link: Link = connection.transport
    link.keep_watch()
    return link


def _connection(
    hop: Hop, stream: Stream, known: KnownKeys, login: Login, deadline: Deadline
) -> fabric.Connection:
    disabled = {
        group: set(getattr(Link, f"_preferred_{group}")) - set(hop[setting].split(","))
        for group, setting in _ALGORITHM_SETTINGS.items()
    }
    connection = fabric.Connection(
        "board",
        user=hop["user"],
        config=fabric.Config(lazy=True, ssh_config=paramiko.SSHConfig()),
        forward_agent=False,
    )
    # Set afterwards, because fabric would copy them deeply.
    connection.host, connection.port = hop["hostname"], int(hop["port"])
    connection.connect_kwargs = {
        "sock": WatchedStream(stream),
        "transport_factory": partial(Link, key_kinds=[entry.kind for entry in known.entries]),
        "auth_strategy": login,
        "disabled_algorithms": disabled,
        "timeout": max(deadline.left() or 0, 0.1),
        "auth_timeout": hop.connect_seconds + 1,
    }
    return connection


def _socket(hop: Hop, deadline: Deadline) -> socket.socket:
    family = _FAMILIES.get(hop["addressfamily"], socket.AF_UNSPEC)
    # The resolver takes no timeout of its own.
    lookup = partial(socket.getaddrinfo, hop["hostname"], hop["port"], family, socket.SOCK_STREAM)
    try:
        found = in_background(lookup).result(deadline.left())
    except (OSError, UnicodeError):
        raise failures.unknown_name(hop) from None
    failure = failures.no_answer(hop)
    for tried, (family, kind, _, _, address) in enumerate(found):
        with ExitStack() as unless_connected:
            try:
                stream = unless_connected.enter_context(socket.socket(family, kind))
                stream.settimeout(max((deadline.left() or 0) / (len(found) - tried), 0.1))
                stream.connect(address)
            except OSError as error:
                failure = failures.no_connection(hop, error.strerror or "no answer in time")
                continue
            stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            unless_connected.pop_all()
            return stream
    raise failure


def _tunnel(hop: Hop, through: Link) -> paramiko.Channel:
    target = (hop["hostname"], int(hop["port"]))
    try:
        return through.open_channel(
            "direct-tcpip", target, ("127.0.0.1", 0), timeout=hop.connect_seconds
        )
    except (paramiko.SSHException, EOFError, OSError) as error:
        cause = getattr(error, "text", "no answer in time")
        raise failures.no_connection(hop, f"the jump host says: {cause}") from None


def _proxy_command(hop: Hop, complaints: int, held: ExitStack) -> socket.socket:
    ours, theirs = socket.socketpair()
    with theirs:
        # Its own process group spares it Ctrl-C, after which we still need the connection.
        proxy = subprocess.Popen(
            ["/bin/sh", "-c", f"exec {hop.expand(hop['proxycommand'])}"],
            stdin=theirs.fileno(),
            stdout=theirs.fileno(),
            stderr=complaints,
            process_group=0,
        )
    held.callback(proxy.wait)
    held.callback(proxy.kill)
    return ours
