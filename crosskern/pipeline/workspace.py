"""A project at work: what one command line, or one `connect()`, shares between its boards."""

import threading
from collections.abc import Callable

from crosskern.board import Board
from crosskern.board.loading import workstation_arch
from crosskern.board.profile import Cpu, OpenCl
from crosskern.errors import BadInput, suggest
from crosskern.pipeline.keeper import Keeper
from crosskern.pipeline.target import Target
from crosskern.project import Project, is_pattern

Ask = Callable[[str, bool], str]


class Workspace(Keeper):
    def __init__(self, project: Project, ask: Ask | None = None) -> None:
        super().__init__()
        self.project = project
        self.ask = ask
        self._remembering = threading.Lock()

    def board_names(self, wanted: str, *, required: bool = True) -> list[str]:
        """The boards that `--board` names, or else the remembered one. "" stands for no profile."""
        if wanted := wanted or self.project.memory().board:
            return self.project.board_names(wanted)
        if required:
            choices = suggest("", self.project.board_files)
            raise BadInput("no board was chosen", f"add --board NAME; {choices}")
        return [""]

    def target(
        self, board: str, *, at: str = "", api: str = "", device: str = "", program: str = ""
    ) -> Target:
        profile = self.project.board(board) if board else _unknown_board(at)
        at = at or profile.at or self.project.memory().addresses.get(profile.name, "")
        return Target(self, profile, at.strip(), api.strip().lower(), device, program)

    def remember(self, wanted: str, target: Target, *, address: bool) -> None:
        """Keep a single board, and its address, for later commands."""
        if not target.has_profile or is_pattern(wanted):
            return
        with self._remembering:
            memory = self.project.memory()
            memory.board = target.board.name
            if address and target.at and target.at != target.board.at:
                memory.addresses[target.board.name] = target.at
            self.project.remember(memory)


def _unknown_board(at: str) -> Board:
    arch = "arm" if at.strip().lower() == "emulator" else workstation_arch()
    return Board(apis=("opencl",), cpu=Cpu(arch), opencl=OpenCl(device="any"))
