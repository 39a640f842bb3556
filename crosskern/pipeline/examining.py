"""Gather the doctor's facts for a target."""

import math
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from crosskern.board import APIS, Board
from crosskern.board.profile import Cpu, Libc, OpenCl
from crosskern.doctor.abi import Abi
from crosskern.doctor.case import Case
from crosskern.doctor.facts import Profile
from crosskern.doctor.gathering import Request, gather
from crosskern.errors import BadInput, suggest
from crosskern.pipeline.target import Target
from crosskern.progress import working
from crosskern.remote import layout

OLDEST_GLIBC = "2.17"
SECONDS, EMULATED_SECONDS = 15, 120


def request_for(
    target: Target,
    *,
    binary: str = "",
    pid: int = 0,
    env: Mapping[str, str] = {},
    driver: str = "",
    seconds: float = 0,
    search: bool = False,
) -> Request:
    if binary and pid:
        raise BadInput("--binary and --pid each name a program", "give one of them")
    if target.api and target.api not in APIS:
        raise BadInput(f"there is no API '{target.api}'", suggest(target.api, APIS))
    board = target.board
    apis = board.apis if target.has_profile else ()
    gpu_only = board.opencl is None or board.opencl.device == "gpu"
    profile = Profile(
        name=board.name,
        apis=tuple(api for api in (APIS if target.api else apis) if target.api in ("", api)),
        cpu=board.cpu,
        libc=board.libc,
        opencl=board.opencl if target.has_profile else None,
        cuda=board.cuda if target.has_profile else None,
        allow_cpu=not gpu_only or target.emulated or bool(target.device),
        driver=driver or board.deploy.driver,
    )
    return Request(
        profile,
        binary,
        pid,
        # A running process has the variables that it has, whatever the profile says.
        {**({} if pid else board.deploy.env), **env},
        seconds=math.ceil(min(seconds, 3600)) or (EMULATED_SECONDS if target.emulated else SECONDS),
        search=search,
    )


def examine(target: Target, request: Request) -> Case:
    transport = target.transport
    with working("examining the board"):
        return Case(gather(transport, claim(target), partial(_tool, target), request))


def claim(target: Target) -> tuple[str, ...]:
    return layout.deploy_folder(target.board), str(layout.FORMAT), layout.script("layout.sh")


def _tool(target: Target, abi: Abi) -> Path:
    """Built for the userland as it is, and so plainly that a wrong profile cannot stop it."""
    from crosskern.pipeline.building import tool

    plain = Board(
        name=abi.name,
        apis=("opencl",),
        cpu=Cpu(abi.arch, float_abi=abi.float_abi),
        libc=Libc(abi.libc, OLDEST_GLIBC if abi.libc == "glibc" else None),
        opencl=OpenCl(),
    )
    return tool(target, "probe", plain)
