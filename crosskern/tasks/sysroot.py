"""The `sysroot` task."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated

from crosskern.tasks.command import board_task
from crosskern.tasks.outcome import Outcome

if TYPE_CHECKING:
    from crosskern.board import Board
    from crosskern.pipeline.target import Target
    from crosskern.remote.sysroot import Pulled


@board_task(example="invoke sysroot --board rk3288 --at root@bench-3")
def sysroot(
    target: "Target",
    *,
    folder: Annotated[Sequence[str], "Also pull from here, as /opt/vendor. Remembered."] = (),
    skip: Annotated[Sequence[str], "Leave these out, as 'libLLVM*'. Remembered."] = (),
) -> Outcome:
    """Pull the board's libraries and headers for the build to use; later, only what changed."""
    from msgspec.structs import asdict

    from crosskern.pipeline.sysroots import lacking, pull_sysroot

    pulled = pull_sysroot(target, folder, skip)
    lacks = lacking(target, pulled)
    lines = _in_words(pulled, lacks, target.board, target.emulated)
    return Outcome("\n".join(lines), {**asdict(pulled), "lacks": lacks})


def _in_words(pulled: "Pulled", lacks: list[str], board: "Board", emulated: bool) -> Iterator[str]:
    from crosskern.places import shown

    change = f"fetched {pulled.fetched:,} ({pulled.fetched_bytes / 1e6:.1f} MB)"
    change += f", removed {pulled.removed:,}" if pulled.removed else ""
    change = change if pulled.fetched or pulled.removed else "up to date"
    source = " of the emulated board" if emulated else ""
    yield f"{shown(pulled.folder)}: {pulled.files:,} files{source}, {change}"
    if pulled.skip:
        yield f"left out: {', '.join(pulled.skip)}"
    for name in pulled.empty_folders:
        yield f"the board has no libraries or headers in {name}"
    if pulled.unreadable:
        yield (
            f"this account may not read {len(pulled.unreadable):,} of the board's files, "
            f"such as /{pulled.unreadable[0]}; log in as root to get them"
        )
    if lacks:
        lacking = {"stdio.h": "libc headers", "crt1.o": "start files (crt1.o)"}
        yield (
            f"the board has no {' and no '.join(map(lacking.__getitem__, lacks))}: zig "
            "brings its own and can link against these libraries; GCC and Clang will use their "
            "own libc, which may be newer than the board's"
        )
    if key := "sysroot" if board.toolchain.sysroot else board.toolchain.sdk and "sdk":
        yield f"the build will not use it while the profile sets toolchain.{key}"
