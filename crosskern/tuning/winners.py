"""`tuned/PROGRAM.toml`: the best tune values that were found, by device and driver."""

from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from crosskern.board import Api, Board
from crosskern.config import Document
from crosskern.errors import BadInput
from crosskern.places import write_if_changed
from crosskern.program.expression import evaluate, show
from crosskern.program.job import Device
from crosskern.program.limits import check_limits
from crosskern.program.manifest import Manifest
from crosskern.project import Project

FORMAT = 1

_TITLE = "# Written by `invoke tune`. Commit it: builds for these boards use these values.\n"


class Winner(Struct, frozen=True):
    boards: list[str]
    api: Api
    device: str
    driver: str
    values: dict[str, int]

    def is_for(self, device: Device) -> bool:
        return (self.api, self.device, self.driver) == (device.api, device.name, device.driver)


class _File(Struct, frozen=True):
    format: int
    winners: list[Winner] = []


def path_of(project: Project, program: str) -> Path:
    return project.root / "tuned" / f"{program}.toml"


def read(path: Path) -> list[Winner]:
    """The latest is last."""
    if not path.is_file():
        return []
    document = Document(path)
    if isinstance(version := document.table.get("format"), int) and version > FORMAT:
        raise document.error(("format",), "this is from a newer crosskern", "upgrade crosskern")
    return document.convert(document.table, _File).winners


def save(project: Project, program: str, board: str, device: Device, tune: dict[str, int]) -> Path:
    import tomli_w
    from filelock import FileLock

    path = path_of(project, program)
    with FileLock(project.private_folder / "tuned.lock"):  # a fleet is tuned side by side
        earlier = read(path)
        boards = {board, *(name for each in earlier if each.is_for(device) for name in each.boards)}
        winner = Winner(sorted(boards), device.api, device.name, device.driver, tune)
        # Boards that shared this device keep to whichever one they were tuned on last.
        latest = {name: each for each in earlier for name in each.boards if each.api == device.api}
        moved = {name for name in boards - {board} if not latest[name].is_for(device)}
        winner = replace(winner, boards=sorted(boards - moved))
        winners = [*(each for each in earlier if not each.is_for(device)), winner]
        write_if_changed(path, _TITLE + tomli_w.dumps(msgspec.to_builtins(_File(FORMAT, winners))))
    return path


def misfit(manifest: Manifest, board: Board, api: Api, tune: dict[str, int]) -> str:
    """Why this program cannot have these values on this board; empty if it can."""
    if differing := sorted(manifest.tune.keys() ^ tune.keys()):
        return f"[tune] has {'gained' if differing[0] in manifest.tune else 'lost'} {differing[0]}"
    for name, value in tune.items():
        if value not in manifest.tune[name]:
            return f"[tune] no longer lists {name} = {value}"
    try:
        for constraint in manifest.constraints:
            if not evaluate(constraint, tune):
                return f"the constraint '{show(constraint)}' does not hold"
        check_limits(manifest, board, api, tune)
    except BadInput as error:
        return error.message
    return ""
