"""Decide on a host key as `ssh` would, from the same files."""

import base64
import hashlib
import threading
from pathlib import Path

from msgspec import Struct

from crosskern.progress import log
from crosskern.transport import failures
from crosskern.transport.base import Ask
from crosskern.transport.route import Hop, run_tool

# Boards of a fleet connect at once, but the user answers one question at a time.
one_question = threading.Lock()


class Entry(Struct, frozen=True):
    marker: str
    kind: str
    key: str
    file: Path


class KnownKeys:
    """What the known_hosts files say about one hop."""

    def __init__(self, hop: Hop) -> None:
        self._hop = hop
        self.name = known_name(hop)
        self._own_files = _files(hop["userknownhostsfile"])
        self._files = self._own_files + _files(hop["globalknownhostsfile"])
        self.entries = self._look_up(self.name)

    def _look_up(self, name: str) -> list[Entry]:
        entries = []
        for file in filter(Path.is_file, self._files):
            for line in run_tool("ssh-keygen", "-F", name, "-f", str(file)).stdout.splitlines():
                words = line.split()
                marker = words.pop(0) if line.startswith("@") else ""
                if len(words) >= 3 and not line.startswith("#"):
                    entries.append(Entry(marker, words[1], words[2], file))
        return entries

    def check(self, kind: str, key: str, ask: Ask | None) -> None:
        """Raise unless the key may be used."""
        hop = self._hop
        markers = {entry.marker for entry in self.entries if entry.key == key}
        if "@revoked" in markers:
            raise failures.revoked_key(hop)
        if "" in markers:
            return
        digest = hashlib.sha256(base64.b64decode(key)).digest()
        fingerprint = "SHA256:" + base64.b64encode(digest).decode().rstrip("=")
        policy = hop["stricthostkeychecking"]
        if others := [entry for entry in self.entries if not entry.marker]:
            raise failures.changed_key(hop, self.name, str(others[0].file), fingerprint)
        if self.name.startswith("[") and self._known_without_port(key):
            return
        if policy not in ("false", "accept-new") and not (
            policy == "ask" and ask and self._confirmed(kind, fingerprint, ask)
        ):
            raise failures.unknown_key(hop, f"{kind} {fingerprint}")
        self._remember(kind, key)

    def _known_without_port(self, key: str) -> bool:
        entries = self._look_up(self._hop["hostname"])
        return {entry.marker for entry in entries if entry.key == key} == {""}

    def _confirmed(self, kind: str, fingerprint: str, ask: Ask) -> bool:
        question = (
            f"The host key of {self._hop.title} is not known yet: {kind} {fingerprint}\n"
            "Trust it and connect (yes/no)? "
        )
        with one_question:
            answer = ask(question, False).strip()
        return answer.lower() == "yes" or answer == fingerprint

    def _remember(self, kind: str, key: str) -> None:
        from paramiko import HostKeys

        if not self._own_files:
            return
        file = self._own_files[0]
        hashed = self._hop["hashknownhosts"] == "yes"
        line = f"{HostKeys.hash_host(self.name) if hashed else self.name} {kind} {key}\n"
        try:
            file.parent.mkdir(mode=0o700, exist_ok=True)
            unfinished = file.is_file() and file.read_bytes()[-1:] not in (b"", b"\n")
            with file.open("a") as known:
                known.write("\n" * unfinished + line)
        except OSError as error:
            log.info("cannot add the host key of %s to %s: %s", self.name, file, error.strerror)
        else:
            if file.is_file():
                log.info("added the host key of %s to %s", self.name, file)


def known_name(hop: Hop) -> str:
    """The name under which known_hosts lists a machine."""
    host, port = hop["hostname"], hop["port"]
    return hop["hostkeyalias"] or (host if port == "22" else f"[{host}]:{port}")


def _files(setting: str) -> list[Path]:
    """`ssh -G` joins the names with spaces and no quotes, so a space may be part of one."""
    names: list[str] = []
    for word in setting.split(" ") if setting else []:
        if names and names[-1].startswith(("/", "~")) and not word.startswith(("/", "~")):
            names[-1] += f" {word}"
        else:
            names.append(word)
    return [Path(name).expanduser() for name in names]
