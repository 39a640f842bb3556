"""Where crosskern's things are on a board. docs/deploying.md describes the format."""

import hashlib
import os
import posixpath
import re
from functools import cache
from pathlib import Path

from crosskern.board import Board
from crosskern.errors import BadInput, CrosskernError, ProgramFailed
from crosskern.text import printable

FORMAT = 1
_OTHER_FOLDER = "or set another `folder` under [deploy] in the board's profile"


class Refused(ProgramFailed):
    """The board could not do as asked. `reason` is the word that its script gave."""

    def __init__(self, reason: str, message: str, hint: str = "", detail: str = "") -> None:
        super().__init__(message, hint, detail=detail)
        self.reason = reason


def deploy_folder(board: Board) -> str:
    """The profile's folder, absolute or from the home folder, with no `~` left in it."""
    written = board.deploy.folder
    if not written.strip() or not written.isprintable() or re.match(r"~[^/]", written):
        raise BadInput(
            f"{written!r} cannot be the deploy folder of board '{board.name}'",
            'give a path such as "/data/crosskern", or one from the home folder',
        )
    folder = posixpath.normpath(re.sub(r"\A(~|\$HOME|\$\{HOME\})(/|\Z)", "./", written))
    return folder.replace("//", "/")


def project_folder(root: Path) -> str:
    """A name that differs between workstations, their users, and copies of a project."""
    # Containers of parallel CI jobs may agree in everything but the job.
    jobs = ("CROSSKERN_JOB", "CI_JOB_ID", "GITHUB_RUN_ID", "GITHUB_JOB", "BUILDKITE_JOB_ID")
    job = [os.environ[jobs[0]]] if os.environ.get(jobs[0]) else map(os.environ.get, jobs)
    identity = repr((os.uname().nodename, os.getuid(), str(root), *job))
    digest = hashlib.sha256(identity.encode()).hexdigest()[:12]
    return f"project-{plain(root.name)}-{digest}"


def plain(name: str) -> str:
    """A name that needs no quoting anywhere."""
    return re.sub(r"[^A-Za-z0-9_.+]+", "_", name).lstrip(".")[:40] or "_"


def workstation_user() -> str:
    user = os.environ.get("USER") or os.environ.get("LOGNAME") or f"uid {os.getuid()}"
    return f"{user}@{os.uname().nodename}"


@cache
def script(name: str) -> str:
    """A script of this package without comments and indents."""
    title, *lines = map(str.strip, Path(__file__).with_name(name).read_text().splitlines())
    return "\n".join([title, *(line for line in lines if line and not line.startswith("#"))]) + "\n"


def refusal(answer: str, stderr: bytes, address: str) -> CrosskernError:
    """The error for a script's `refuse REASON SUBJECT`."""
    reason, _, subject = printable(answer).partition(" ")
    said = printable(stderr.decode(errors="replace")).strip()[-2000:]
    match reason:
        case "foreign":
            return BadInput(
                f"{subject} on {address} was not made by crosskern for this account",
                f"it is left as it is; move it away, {_OTHER_FOLDER}",
            )
        case "format":
            return BadInput(
                f"crosskern's folder on {address} has format {subject}, "
                f"and this crosskern knows format {FORMAT}",
                f"upgrade crosskern, {_OTHER_FOLDER}",
            )
        case "tool":
            return Refused(reason, f"{address} has no {subject}", "enable it in BusyBox")
        case "gone":
            return Refused(reason, f"the release was removed from {address}", "deploy again")
        case "dangling":
            return Refused(reason, f"{subject} is no longer on {address}", "run `invoke doctor`")
        case "noexec":
            return Refused(
                reason,
                f"programs cannot run from {subject} on {address}: it is mounted noexec",
                f"remount it with exec, {_OTHER_FOLDER}",
            )
    return _writing_failed(reason, subject or "crosskern's folder", said, address)


def _writing_failed(reason: str, folder: str, said: str, address: str) -> Refused:
    place = f"{folder} on {address}"
    if re.search("No space left|quota exceeded|short write|Wrote only", said):
        hint = f"the release that was there is untouched; make room, {_OTHER_FOLDER}"
        return Refused("full", f"the disk of {place} is full", hint)
    if "Read-only file system" in said:
        hint = f"remount it writable, {_OTHER_FOLDER}"
        return Refused("read-only", f"{place} is on a read-only file system", hint)
    if "Permission denied" in said:
        hint = f"change its owner or mode, {_OTHER_FOLDER}"
        return Refused("denied", f"this account may not write to {place}", hint, said)
    what = "the files did not arrive whole in" if reason == "unpacking" else "cannot write to"
    hint = f"check the board's storage with `dmesg` and `df`, {_OTHER_FOLDER}"
    return Refused(reason, f"{what} {place}", hint, said)
