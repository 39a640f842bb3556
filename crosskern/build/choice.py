"""The part of a profile that decides what is built. Finding it out runs no tool."""

import os
from importlib.util import find_spec
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from crosskern.board import Board
from crosskern.board.profile import Deploy
from crosskern.build import stamp
from crosskern.places import BUNDLED
from crosskern.project import Project


class Choice(Struct, frozen=True):
    board: Board  # with the pulled sysroot, if the profile names none
    floor_is_bundled: bool = False  # its libc.version is a guess of ours, not the user's word
    pulled: bool = False

    @property
    def key(self) -> str:
        """Equal for boards that can share their binaries."""
        labels = {"name": "", "extends": "", "description": "", "at": "", "compatible": ()}
        target = replace(self.board, **labels, deploy=Deploy())
        return stamp.digest(target, self.floor_is_bundled, zig_program(), os.environ.get("PATH"))


def choose(project: Project, board: Board) -> Choice:
    toolchain = board.toolchain
    pulled = project.root / ".crosskern" / "sysroots" / board.name
    is_pulled = bool(board.name) and not (toolchain.sysroot or toolchain.sdk) and pulled.is_dir()
    if is_pulled:
        toolchain = replace(toolchain, sysroot=str(pulled))
    if "/" in toolchain.prefix:
        prefix = os.path.join(project.root, os.path.expanduser(toolchain.prefix))
        toolchain = replace(toolchain, prefix=prefix)
    may_have_sysroot = bool(toolchain.sysroot or toolchain.sdk or toolchain.prefix)
    floor_is_bundled = may_have_sysroot and _floor_is_bundled(project, board)
    return Choice(replace(board, toolchain=toolchain), floor_is_bundled, is_pulled)


def _floor_is_bundled(project: Project, board: Board) -> bool:
    """Whether the nearest bundled profile that this one extends has the same libc."""
    bundled = Project((BUNDLED / "boards").resolve().parent)
    layer = board
    while layer.name.lower() not in bundled.board_files:
        if not layer.extends:
            return False
        layer = project.board(layer.extends)
    return bundled.board(layer.name).libc == board.libc


def zig_program() -> Path | None:
    found = find_spec("ziglang")
    return Path(found.origin).with_name("zig") if found and found.origin else None
