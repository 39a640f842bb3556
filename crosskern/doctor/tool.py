"""Put the probe tool on a board and give it orders."""

import hashlib
import os
import posixpath
from collections.abc import Iterable, Mapping
from pathlib import Path

from crosskern.doctor.abi import Abi
from crosskern.doctor.filesystem import View
from crosskern.doctor.records import Fields, decode, parse_records
from crosskern.doctor.scripts import script
from crosskern.doctor.survey import Survey
from crosskern.transport import Transport

Orders = list[tuple[str, str]]


class ToolFailed(Exception):
    """Becomes a finding: what the shell told is still worth a diagnosis."""


def each(order: str, values: Iterable[str]) -> Orders:
    # What a damaged file names can hold anything.
    return [(order, value) for value in values if "\0" not in value and len(value) < 4096]


def trial(name: str, command: Iterable[str], env: Mapping[str, str | None]) -> Orders:
    """A variable whose value is None is unset."""
    variables = (key if value is None else f"{key}={value}" for key, value in env.items())
    return [("trial", name), *(("env", text) for text in variables), *each("arg", command)]


class Tool:
    """It is kept in the doctor's folder. Where that cannot be, it is sent anew for each call."""

    def __init__(self, transport: Transport, survey: Survey, abi: Abi, built: Path) -> None:
        self.transport = transport
        self.image = built.read_bytes()
        self.name = f"probe-{abi.name}-{hashlib.sha256(self.image).hexdigest()[:16]}"
        self.token = os.urandom(6).hex()
        self.own = survey.system.folder
        mounts = View({}, survey.system.mounts)
        self.places = [
            folder
            for folder in dict.fromkeys((self.own, *survey.temporary))
            if folder and not (mounts.mount(folder).noexec or mounts.mount(folder).read_only)
        ]
        if not self.places:
            raise ToolFailed("no folder is both writable and allowed to hold programs")
        self.present = self.name in survey.tools and self.places[0] == self.own

    @property
    def scratch(self) -> str:
        """A folder that lasts for one call."""
        return posixpath.join(self.places[0], f"crosskern-trial-{self.token}")

    @property
    def path(self) -> str:
        return posixpath.join(self.own if self.places[0] == self.own else self.scratch, self.name)

    def obey(self, orders: Orders, timeout: float) -> list[tuple[str, Fields]]:
        sent = b"" if self.present else self.image
        words = (word for order in orders for word in order)
        arguments = (self.scratch, self.path, str(len(sent) or ""), *words)
        done = self.transport.run(script("tool.sh"), *arguments, stdin=sent, timeout=timeout)
        records = list(parse_records(done.stdout))
        if not records or records[-1][0] != "done":
            raise ToolFailed(decode(done.stderr).strip()[-2000:] or f"exit status {done.status}")
        self.present = self.places[0] == self.own
        return records[:-1]

    def move_on(self) -> bool:
        """After a failure: send a kept copy again, or else try the next folder, if there is one."""
        if not self.present:
            del self.places[0]
        self.present = False
        return bool(self.places)
