"""What a build hands to a deploy."""

from pathlib import Path

from msgspec import Struct

from crosskern.board import Api


class Artifact(Struct, frozen=True):
    """An executable that finds its private libraries in `lib/` beside it."""

    name: str
    api: Api | None  # the GPU driver that it needs on the board
    executable: Path
    files: dict[str, Path] = {}  # the rest of a release by its path there, as `lib/libx.so.1`
    kernels: str = ""  # a digest of the kernel and tune values that are built in
    rebuilt: bool = False
    symbols: Path | None = None  # the executable with debug information; libraries' are in lib/
    libraries: tuple[Path, ...] = ()  # libNAME.a, libNAME.so and NAME.h, for an application
