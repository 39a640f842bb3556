"""Why a board cannot be reached, in the same words for both SSH transports."""

import shlex

from crosskern.errors import Unreachable
from crosskern.text import printable
from crosskern.transport.route import Hop

# A quiet board is asked for a sign of life this often, and is lost when so many go unanswered.
PING_SECONDS = 3
MISSED_PINGS = 3


class NeedsSystemSsh(Exception):
    """paramiko lacks something that this board or this configuration calls for."""


class TurnedAway(Unreachable):
    """The server hung up before a word, as one does that has too many logins under way."""


def unknown_name(hop: Hop) -> Unreachable:
    return Unreachable(
        f"cannot reach {hop.title}: the name {hop['hostname']} does not resolve",
        "check its spelling, use the IP address, or add a Host entry to your ssh_config",
    )


def no_connection(hop: Hop, cause: str, detail: str = "") -> Unreachable:
    refused = "refused" in cause.lower()
    return Unreachable(
        f"cannot reach {hop.title}: the connection to {hop.endpoint} failed ({printable(cause)})",
        "check the port, and that an SSH server runs there"
        if refused
        else "check that it is powered, on the network and at this address",
        detail=printable(detail),
    )


def closed_early(hop: Hop, detail: str, *, by_server: bool) -> Unreachable:
    error = no_connection(hop, "it was closed before an SSH login", detail)
    return TurnedAway(error.message, error.hint, detail=error.detail) if by_server else error


def no_answer(hop: Hop) -> Unreachable:
    return no_connection(hop, "no answer in time")


def no_common_algorithm(hop: Hop, option: str, offer: str) -> Unreachable:
    offer = printable(offer)
    return Unreachable(
        f"cannot reach {hop.title}: the connection needs an algorithm that ssh does not allow here",
        f"add one of {offer} to {option} for this host in your ssh_config",
    )


def unknown_key(hop: Hop, fingerprint: str = "") -> Unreachable:
    words = [word for word in hop.ssh_arguments if word != "--"]
    login = shlex.join(["ssh", "-o", "StrictHostKeyChecking=ask", *words, "true"])
    return Unreachable(
        f"cannot reach {hop.title}: its host key is not known{fingerprint and f' ({fingerprint})'}",
        f"check and accept it once with: {login}",
    )


def changed_key(hop: Hop, name: str, file: str, fingerprint: str) -> Unreachable:
    forget = shlex.join(["ssh-keygen", "-f", file, "-R", name])
    return Unreachable(
        f"cannot reach {hop.title}: its host key has changed (it is now {fingerprint})",
        "reflashing a board does this, but so does another machine that answers in its place. "
        f"If you know why it changed, forget the old key and connect again: {forget}",
    )


def revoked_key(hop: Hop) -> Unreachable:
    return Unreachable(
        f"cannot reach {hop.title}: its host key is marked as revoked",
        "give the board a new host key",
    )


def login_refused(hop: Hop, methods: str, *, could_ask: bool) -> Unreachable:
    hint = "check the user name, and add your public key to that user's ~/.ssh/authorized_keys"
    if not could_ask:
        hint += "; a password or passphrase can be typed only at a terminal"
    takes = f" (it takes {printable(methods)})" if methods else ""
    return Unreachable(
        f"cannot reach {hop.title}: the login as {hop['user']} was refused{takes}", hint
    )


def lost(address: str) -> Unreachable:
    return Unreachable(
        f"the connection to {address} was lost",
        "check the board's power and network, and whether it has crashed or rebooted",
    )
