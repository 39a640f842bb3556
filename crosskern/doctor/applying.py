"""Carry out plans on a board, and take them back."""

import os
from collections.abc import Sequence

from crosskern.doctor.launcher import Launcher
from crosskern.doctor.records import decode
from crosskern.doctor.scripts import script
from crosskern.doctor.system_plan import Step
from crosskern.errors import BadInput, CrosskernError, ProgramFailed
from crosskern.text import printable
from crosskern.transport import Ask, Transport

SECONDS = 300
_UNDONE = {
    "@removed": "removed {}",
    "@restored": "restored {}",
    "@rebuilt": "ran ldconfig, because {} had been rebuilt since the fix",
    "@left": "left {} alone: someone has changed it since the fix",
    "@lost": "left {} as it is: the copy from before the fix is no longer beside it",
    "@kept": "what the fix had replaced there is still in {}",
}


class CacheWouldChange(ProgramFailed):
    """ldconfig would also change what other programs load."""


def install_launcher(transport: Transport, launcher: Launcher) -> None:
    entries = [("link", *link) for link in launcher.links.items()]
    entries += [("file", *file) for file in launcher.files.items()]
    words = (word for entry in entries for word in entry)
    done = transport.run(script("install.sh"), launcher.folder, *words)
    if done.status:
        raise ProgramFailed(
            f"cannot write the launcher in {printable(launcher.folder)}",
            "set another `folder` under [deploy] in the board's profile",
            detail=printable(decode(done.stderr)),
        )


def remove_launchers(transport: Transport, folder: str) -> list[str]:
    done = transport.run('[ -d "$1" ] && rm -r "$1"', f"{folder}/launch")
    return [] if done.status else [f"removed the launchers in {folder}/launch"]


class Journal:
    """The system fixes of one account on one board."""

    def __init__(self, transport: Transport, folder: str, ask: Ask | None) -> None:
        self.transport = transport
        self.folder = f"{folder}/system"
        self.ask = ask
        self._password = b""

    def apply(self, steps: Sequence[Step]) -> str:
        """All of the steps or none. Returns the batch's name, for `undo`."""
        batch = os.urandom(4).hex()
        try:
            self.begin(steps, batch)
        except ProgramFailed:
            self.undo(batch)
            raise
        return batch

    def begin(self, steps: Sequence[Step], batch: str = "only") -> None:
        """As much of the steps as succeeds."""
        words = (word for step in steps for word in (step.kind, step.path, step.content))
        self._run("apply", batch, *words)

    def undo(self, batch: str = "") -> list[str]:
        lines = (line.partition(" ") for line in self._run("undo", batch))
        return [_UNDONE[word].format(path) for word, _, path in lines if word in _UNDONE]

    def _run(self, action: str, *words: str) -> list[str]:
        text = script("system.sh")
        done = self.transport.run(
            text, text, action, self.folder, *words, stdin=self._password, timeout=SECONDS
        )
        lines = printable(decode(done.stdout)).splitlines()
        last = lines[-1] if lines else ""
        if last == "@done":
            return lines
        if last == "@refused password" and self.ask and not self._password:
            prompt = f"sudo password on {self.transport.address}: "
            self._password = self.ask(prompt, True).encode() + b"\n"
            return self._run(action, *words)
        answer = last.removeprefix("@refused ") if last.startswith("@refused ") else ""
        raise self._refusal(answer, printable(decode(done.stderr)))

    def _refusal(self, answer: str, said: str) -> CrosskernError:
        reason, _, subject = answer.partition(" ")
        address = self.transport.address
        if reason == "format":
            return BadInput(
                f"the journal of fixes on {address} has {subject}, which is newer than ours",
                "upgrade crosskern",
            )
        if reason == "cache":
            return CacheWouldChange(f"ldconfig would give other programs on {address} other files")
        if reason in ("root", "password") or (not subject and "sudo" in said):
            why = "has no sudo" if reason == "root" else "cannot use sudo without its password"
            return BadInput(
                f"changing the system needs root, and this account on {address} {why}",
                "nothing was changed; use --at root@ADDRESS, or --fix without --system",
                detail=said,
            )
        if "Read-only" in said:
            return ProgramFailed(
                f"cannot change {subject} on {address}: it is on a read-only file system",
                "remount it with `mount -o remount,rw /`, or use --fix without --system",
            )
        return ProgramFailed(
            f"cannot change {subject or 'the system'} on {address}",
            "check the board with `df` and `dmesg`",
            detail=said,
        )
