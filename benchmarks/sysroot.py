"""`sysroot` beside rsync on one tree, both already logged in: a first pull, one change, and none.

The tree holds only what both copy: this workstation's headers, and stand-ins for libraries.
"""

import filecmp
import os
import shutil
import subprocess
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from benchmarks.network import KINDS, medians, shared_connection
from crosskern.remote.sysroot import pull
from crosskern.transport import connect
from tests.support.ssh import proxy, ssh_server

HEADERS = 8000
LIBRARIES = 500


def make_tree(root: Path) -> None:
    headers = (path for path in sorted(Path("/usr/include").rglob("*")) if path.is_file())
    for _, header in zip(range(HEADERS), headers, strict=False):
        copy = root / header.relative_to("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(header, copy)
    (root / "usr/lib").mkdir()
    for number in range(LIBRARIES):
        (root / f"usr/lib/lib{number}.so.1").write_bytes(os.urandom(100_000))
        (root / f"usr/lib/lib{number}.so").symlink_to(f"lib{number}.so.1")


def compare(root: Path, work: Path, rtt_ms: int) -> None:
    with ExitStack() as stack:
        server = stack.enter_context(ssh_server("openssh"))
        end = stack.enter_context(proxy(server, rtt_ms=rtt_ms)) if rtt_ms else server
        shared = stack.enter_context(
            shared_connection(server, end.port, ["-oCiphers=aes128-gcm@openssh.com"])
        )
        rsync = ["rsync", "-aW", "--delete", "-e", " ".join(["ssh", *shared])]
        copy = partial(subprocess.run, [*rsync, f"board:{root}/", work / "rsync"], check=True)
        actions = [copy]
        for kind in KINDS:
            board = stack.enter_context(connect(end.at, kind=kind, ssh_config=server.ssh_config))
            actions.append(partial(pull, board, work / kind, root=str(root)))

        def after_a_change(action) -> None:
            with (root / "usr/lib/lib7.so.1").open("ab") as library:
                library.write(b"more")
            action()

        changing = [partial(after_a_change, action) for action in actions]
        for name, timed, repeats in (
            ("first pull", actions, 1),
            ("unchanged", actions, 15),
            ("one library changed", changing, 5),
        ):
            times = medians(timed, repeats, pause=0.02)
            print(f"| {rtt_ms} | {name} | " + " | ".join(f"{ms:.0f}" for ms in times) + " |")
        for action, name in zip(actions, ("rsync", *KINDS), strict=True):
            action()
            names = [str(path.relative_to(root)) for path in root.rglob("*") if path.is_file()]
            assert filecmp.cmpfiles(root, work / name, names, shallow=False)[0] == names


def main() -> None:
    print(f"| round trip, ms | work | rsync, ms | fabric, ms | openssh, ms |\n{'| --- ' * 5}|")
    with tempfile.TemporaryDirectory() as root:
        make_tree(Path(root))
        for rtt_ms in (0, 5):
            with tempfile.TemporaryDirectory() as work:
                compare(Path(root), Path(work), rtt_ms)


if __name__ == "__main__":
    main()
