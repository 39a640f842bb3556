"""Debian packages for another architecture, fetched and unpacked without root or emulation."""

import os
import shlex
import shutil
import subprocess
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from crosskern.emulator import tools
from crosskern.errors import Unreachable

SUITE = "bookworm"


def download(arch: str, packages: Iterable[str], folder: Path) -> list[Path]:
    """Fetch `packages` and their dependencies, checked by apt against Debian's signatures."""
    folder.mkdir(parents=True)
    (folder / "packages").write_text("".join(f"{package}\n" for package in packages))
    hook = f"sh {shlex.quote(str(Path(__file__).with_name('download.sh')))}"
    try:
        tools.run(
            "mmdebstrap",
            *("--quiet", "--mode=chrootless", "--variant=extract", f"--architectures={arch}"),
            *("--skip=cleanup", "--skip=check/chrootless", f"--extract-hook={hook}"),
            *(SUITE, "apt", *_mirror()),
            cwd=folder,
        )
    except Unreachable as error:
        raise Unreachable(
            f"Debian's {arch} packages for the emulated board could not be downloaded",
            "check the network and that debian-archive-keyring is installed, "
            "or name a mirror in CROSSKERN_DEBIAN_MIRROR",
            detail=error.detail,
        ) from None
    return sorted(folder.glob("*.deb"), key=lambda deb: -deb.stat().st_size)


def _mirror() -> list[str]:
    """The user's choice, or the workstation's own Debian mirror, or mmdebstrap's default."""
    if chosen := os.environ.get("CROSSKERN_DEBIAN_MIRROR"):
        return [chosen]
    if not (apt := shutil.which("apt-get")):
        return []
    query = [apt, "indextargets", "--format", "$(REPO_URI)", "Origin: Debian", "Label: Debian"]
    return subprocess.run(query, capture_output=True, text=True).stdout.split()[:1]


def unpack(debs: Iterable[Path], root: Path, leave_out: Sequence[str] = ()) -> None:
    """Unpack side by side, without the paths that match `leave_out`. No package script runs."""
    root.mkdir(parents=True, exist_ok=True)
    excludes = [f"--exclude=./{pattern}" for pattern in leave_out]

    def unpack_one(deb: Path) -> None:
        with subprocess.Popen(
            tools.command("dpkg-deb", "--fsys-tarfile", deb), stdout=subprocess.PIPE
        ) as reader:
            assert reader.stdout
            tools.run("tar", "-xp", "--no-same-owner", *excludes, stdin=reader.stdout, cwd=root)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(unpack_one, debs))
