"""Log in through paramiko in the order that `ssh` would: nothing, keys, then a password."""

import os
import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from itertools import chain, islice
from pathlib import Path

import paramiko
from paramiko.agent import AgentSSH

from crosskern.text import printable
from crosskern.transport import failures
from crosskern.transport.base import Ask
from crosskern.transport.hostkeys import one_question
from crosskern.transport.route import Hop

_SWITCHES = {
    "publickey": "pubkeyauthentication",
    "keyboard-interactive": "kbdinteractiveauthentication",
    "password": "passwordauthentication",
}


class _Agent(AgentSSH):
    """paramiko's own can only use $SSH_AUTH_SOCK, and not ssh_config's IdentityAgent."""

    def __init__(self, connection: socket.socket) -> None:
        super().__init__()
        self._connect(connection)  # type: ignore[attr-defined]


class Login:
    """An authentication strategy for `SSHClient.connect`."""

    def __init__(self, hop: Hop, ask: Ask | None) -> None:
        self._hop = hop
        self._user = hop["user"]
        self._ask = ask
        self._offered = list(_SWITCHES)
        self._out_of_reach = ""
        self.begun = False

    def authenticate(self, transport: paramiko.Transport) -> None:
        self.begun = True
        with ExitStack() as stack:
            for attempt in self._attempts(transport, stack):
                try:
                    self._offered = attempt() or self._offered
                except paramiko.BadAuthenticationType as refusal:
                    self._offered = list(refusal.allowed_types)
                except paramiko.SSHException as refusal:
                    if "timeout" in str(refusal):
                        raise failures.no_answer(self._hop) from None
                if transport.is_authenticated():
                    return
                if not transport.is_active():
                    break
        methods = ", ".join(self._offered)
        raise failures.login_refused(self._hop, methods, could_ask=bool(self._ask))

    def _allowed(self, method: str) -> bool:
        preferred = self._hop["preferredauthentications"] or method
        wanted = self._hop[_SWITCHES[method]] not in ("no", "false") and method in preferred
        return wanted and method in self._offered

    def _attempts(
        self, transport: paramiko.Transport, stack: ExitStack
    ) -> Iterator[Callable[[], list[str]]]:
        keys = self._keys(stack)
        # The first key is usually the right one. An RSA key needs the server's list of signature
        # algorithms, which is sure to have come only after some other attempt.
        first = list(islice(keys, 1))
        if first and first[0].get_name() != "ssh-rsa" and self._allowed("publickey"):
            yield partial(transport.auth_publickey, self._user, first.pop())
        # This lets in dropbear's root without a password, and otherwise tells what is taken.
        yield partial(transport.auth_none, self._user)
        for key in chain(first, keys) if self._allowed("publickey") else ():
            if key.get_name() == "ssh-rsa" and not transport.server_extensions:  # type: ignore[attr-defined]
                self._out_of_reach = "the server is too old for paramiko's RSA signatures"
            else:
                yield partial(transport.auth_publickey, self._user, key)
        if self._out_of_reach and self._allowed("publickey"):
            raise failures.NeedsSystemSsh(self._out_of_reach)
        if self._hop.password and self._allowed("password"):
            yield partial(transport.auth_password, self._user, self._hop.password())
        if not self._ask or self._hop["batchmode"] == "yes":
            return
        for _ in range(int(self._hop["numberofpasswordprompts"])):
            if self._allowed("password"):
                password = self._question(f"{self._user}@{self._hop['hostname']}'s password: ")
                yield partial(transport.auth_password, self._user, password, fallback=False)
            elif self._allowed("keyboard-interactive"):
                raise failures.NeedsSystemSsh("the server has questions of its own")

    def _question(self, prompt: str) -> str:
        assert self._ask
        with one_question:
            return self._ask(printable(prompt), True)

    def _keys(self, stack: ExitStack) -> Iterator[paramiko.PKey]:
        """Named keys that the agent holds, its other keys, key files, and last the locked ones."""
        files = [self._hop.path(name) for name in self._hop.settings.get("identityfile", [])]
        named = {_public_half(file): file for file in files}
        held = self._agent_keys(stack)
        yield from (key for key in held if key.get_base64() in named)
        if self._hop["identitiesonly"] != "yes":
            yield from (key for key in held if key.get_base64() not in named)
        tried = {named.get(key.get_base64()) for key in held}
        locked = []
        for file in files:
            if file in tried or not os.path.isfile(file):
                continue
            try:
                yield paramiko.PKey.from_path(file)
            except (TypeError, paramiko.PasswordRequiredException):
                locked.append(file)
            except Exception:  # paramiko and cryptography have many names for "not supported".
                self._out_of_reach = f"paramiko cannot use the key {file}"
        if locked and self._ask and self._hop["batchmode"] != "yes":
            # Only ssh can learn whether the board takes a key before it asks for the passphrase,
            # and its lasting connection then spares the user the question for a while.
            self._out_of_reach = f"the key {locked[0]} has a passphrase"

    def _agent_keys(self, stack: ExitStack) -> tuple[paramiko.AgentKey, ...]:
        setting = self._hop.settings.get("identityagent", ["SSH_AUTH_SOCK"])[0]
        path = os.environ.get(setting) if setting == "SSH_AUTH_SOCK" else self._hop.path(setting)
        if path and setting != "none":
            connection = stack.enter_context(socket.socket(socket.AF_UNIX))
            with suppress(OSError, paramiko.SSHException):
                connection.connect(str(path))
                return _Agent(connection).get_keys()
        return ()


def _public_half(file: Path) -> str:
    public = file if file.suffix == ".pub" else Path(f"{file}.pub")
    try:
        return public.read_text().split()[1]
    except (OSError, IndexError, ValueError):
        return str(file)
