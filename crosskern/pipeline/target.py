"""One board at one address, with the API, device and programs chosen for it."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Hashable
from contextlib import suppress
from contextvars import copy_context
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from crosskern.board import Api, Board
from crosskern.errors import BadInput, CrosskernError
from crosskern.pipeline.keeper import Keeper
from crosskern.program.kinds import KernelProgram
from crosskern.progress import log
from crosskern.project import Program, checked

if TYPE_CHECKING:
    from crosskern.pipeline.workspace import Workspace
    from crosskern.transport.base import Transport

T = TypeVar("T")

ADDRESS_HINT = (
    "add --at user@address (or --at local; for OpenCL on ARM, --at emulator); it is remembered"
)


class Target:
    """`workspace.keep` shares an object between boards, and `keep` between this one's tasks."""

    def __init__(
        self, workspace: Workspace, board: Board, at: str, api: str, device: str, program: str
    ) -> None:
        self.workspace = workspace
        self.project = workspace.project
        self.board = board
        self.at = at.lower() if at.lower() in ("local", "emulator") else at  # "" if none is known
        self.api = api  # "" leaves the choice to the profile and the program
        self.device = device
        self.wanted_programs = program
        if api and self.has_profile:
            board.gpu(api)
        self._link = workspace.keep(("link", board.name, self.at), Keeper)
        # Made after the link, so closed before it.
        self._kept = workspace.keep(("kept", board.name, self.at, api, device), Keeper)

    @property
    def has_profile(self) -> bool:
        return bool(self.board.name)

    @property
    def emulated(self) -> bool:
        return self.at == "emulator"

    @property
    def address(self) -> str:
        if not self.at:
            board = f" for board '{self.board.name}'" if self.has_profile else ""
            raise BadInput(f"no address is known{board}", ADDRESS_HINT)
        return self.at

    def keep(self, key: Hashable, make: Callable[[], T]) -> T:
        return self._kept.keep(key, make)

    def drop(self, key: Hashable) -> None:
        self._kept.drop(key)

    def api_for(self, program: Program) -> Api:
        for api in self._apis():
            if api in program.apis:
                return api
        has, wants = " and ".join(self._apis()), " or ".join(program.apis)
        raise BadInput(
            f"'{program.name}' needs {wants}, and {self.board.name} is used with {has}",
            "choose another --board or --api",
        )

    def programs(self) -> list[Program]:
        """Those named, or the project's own that this board can run, or else bundled kernels."""
        if names := [name for name in self.wanted_programs.split(",") if name.strip()]:
            return [self.program(name) for name in names]
        found = self.project.programs().values()
        own = [each for each in found if not each.bundled]
        pool = own or [each for each in found if isinstance(each, KernelProgram)]
        if runnable := list(filter(self._can_run, map(self._shared, pool))):
            return runnable
        raise BadInput(
            f"none of this project's programs runs on {self.board.name}",
            "see `invoke programs`, or name a bundled one with --program",
        )

    def program(self, name: str) -> Program:
        return self._shared(self.project.program(name))

    def reread(self, program: Program) -> Program:
        """A program is read once for all boards and tasks; this reads it again after an edit."""
        self.workspace.drop(("program", program.name))
        return self.program(program.name)

    def _shared(self, program: Program) -> Program:
        return self.workspace.keep(("program", program.name), lambda: checked(program))

    def _apis(self) -> list[Api]:
        return [api for api in self.board.apis if self.api in ("", api)]

    def _can_run(self, program: Program) -> bool:
        try:
            return any(api in program.apis for api in self._apis())
        except BadInput:
            return True  # so that its error is shown, not passed over

    @property
    def transport(self) -> Transport:
        if early := self._link.get("early"):
            early.join()
            if failure := self._link.get("failure"):
                self._link.drop("failure")
                self._link.drop("early")
                raise failure
        return self._link.keep("transport", self._connect)

    def connect_early(self) -> None:
        """Start connecting in the background; `transport` waits for it and raises its error."""

        def connect() -> None:
            try:
                self._link.keep("transport", self._connect)
            except CrosskernError as error:
                failure = error
                self._link.keep("failure", lambda: failure)

        def start() -> threading.Thread:
            thread = threading.Thread(target=copy_context().run, args=[connect], daemon=True)
            thread.start()
            return thread

        self._announce()
        self._link.keep("early", start)

    def disconnect(self) -> None:
        """Close the connection and all that was kept with it. The next use connects again."""
        self._kept.close()
        for key in ("early", "failure", "transport"):
            with suppress(CrosskernError):
                self._link.drop(key)

    def _announce(self) -> None:
        where = f"{self.address} (emulated)" if self.emulated else self.address
        self._link.keep(
            "announced", lambda: log.info("%s at %s", self.board.name or "board", where)
        )

    def endpoint(self) -> tuple[str, Path | None]:
        """The address and the ssh_config file to reach it by. Starts the emulator if need be."""
        if not self.emulated:
            named = os.environ.get("CROSSKERN_SSH_CONFIG")
            return self.address, Path(named).expanduser() if named else None
        if self.board.arch == "x86_64" or "opencl" not in self._apis():
            raise BadInput(
                f"there is no emulator for {self.board.name}: it runs OpenCL on ARM",
                "use --at local, or the board's address",
            )
        from crosskern.emulator import Emulator

        endpoint = Emulator(self.board.arch).start()
        return endpoint.at, endpoint.ssh_config

    def _connect(self) -> Transport:
        from crosskern.transport import connect

        self._announce()
        at, ssh_config = self.endpoint()
        kind = self.board.deploy.transport
        return connect(at, kind=kind, ssh_config=ssh_config, ask=self.workspace.ask)
