"""The workstation's programs that the emulator stands on."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path
from typing import IO

from crosskern.errors import BadInput, Unreachable
from crosskern.progress import log

_PACKAGES = {
    "debugfs": "e2fsprogs",
    "dpkg-deb": "dpkg",
    "mke2fs": "e2fsprogs",
    "mmdebstrap": "mmdebstrap",
    "qemu-system-aarch64": "qemu-system-arm",
    "qemu-system-arm": "qemu-system-arm",
    "ssh": "openssh-client",
    "tar": "tar",
}


def _find(name: str) -> str | None:
    # An ordinary user's PATH lacks the folders that hold mke2fs and debugfs.
    return shutil.which(name) or shutil.which(name, path="/usr/sbin:/sbin")


def require(*names: str) -> None:
    """Name everything that is missing at once, before any slow work starts."""
    if missing := [name for name in names if not _find(name)]:
        packages = " ".join(sorted({_PACKAGES[name] for name in missing}))
        sudo = "sudo " if os.geteuid() else ""
        raise BadInput(
            f"the emulator needs {', '.join(missing)}, which this workstation lacks",
            f"install with: {sudo}apt-get install {packages}",
        )


def command(name: str, *args: str | Path) -> list[str]:
    require(name)
    words = [_find(name) or name, *map(str, args)]
    log.debug("%s", shlex.join(words))
    return words


def run(
    name: str, *args: str | Path, stdin: IO[bytes] | None = None, cwd: Path | None = None
) -> None:
    done = subprocess.run(
        command(name, *args), stdin=stdin or subprocess.DEVNULL, capture_output=True, cwd=cwd
    )
    if done.returncode:
        raise Unreachable(
            f"the emulated board could not be set up: {name} failed",
            "its own words are below; mend the cause and run the command again",
            detail=done.stderr.decode(errors="replace")[-4000:],
        )
