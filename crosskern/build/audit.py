"""Compare a linked file with the profile, so that what cannot start is never sent."""

from collections.abc import Iterator
from pathlib import Path

from crosskern.board import Board, version_tuple
from crosskern.build import machines, opencl
from crosskern.build.toolchain import RUN_PATH
from crosskern.elf import Elf, read_elf_file, version_number
from crosskern.errors import BuildFailed

Problem = tuple[str, str]  # what the file does, and the remedy

_MARKERS = {"GLIBC_ABI_DT_RELR": (2, 36), "GLIBC_ABI_GNU2_TLS": (2, 42)}
_OTHER_COMPILER = "check the profile's [cpu] and [toolchain], and any flags that choose a CPU"


def audit(path: Path, board: Board, floor: str | None, *, prebuilt: bool = False) -> Elf:
    """`floor` is the oldest glibc that the file must run on."""
    elf = read_elf_file(path, symbols=True)
    problems = list(_machine(elf, board))
    if not problems:
        problems += [*_loading(elf, board), *_opencl(elf, board)]
        problems += _glibc(elf, board, floor, prebuilt)
    if problems:
        others = (f"it also {what}; {remedy}" for what, remedy in problems[1:])
        what, remedy = problems[0]
        raise BuildFailed(f"{path.name} {what}", remedy, detail="\n".join(others))
    return elf


def _machine(elf: Elf, board: Board) -> Iterator[Problem]:
    if not machines.suits(elf, board):
        has = f"{board.name} is {machines.description(board)}"
        yield f"is for {elf.description}, and {has}", _OTHER_COMPILER


def _loading(elf: Elf, board: Board) -> Iterator[Problem]:
    for name in elf.needed:
        if "/" in name:
            yield f"needs a library by a path on the workstation, {name}", "link to it with -l"
    if elf.kind != "executable" or not elf.needed:
        return
    if elf.interpreter != (expected := machines.interpreter(board)):
        yield (
            f"asks for the loader {elf.interpreter}, and {board.name} has {expected}",
            "check the profile's [libc], and take any --dynamic-linker out of the flags",
        )
    if (elf.rpath, elf.runpath) != (RUN_PATH, None):
        has = f"RUNPATH {elf.runpath}" if elf.runpath else f"RPATH {elf.rpath or '(none)'}"
        yield (
            f"has the run path {has}, where only RPATH {RUN_PATH} is safe",
            "take -rpath and --enable-new-dtags out of the flags: private libraries are deployed",
        )


def _opencl(elf: Elf, board: Board) -> Iterator[Problem]:
    if "opencl" not in board.apis:
        return
    has = set(opencl.functions(board))
    for symbol in elf.imports:
        if symbol.name in opencl.introduced() and symbol.name not in has and not symbol.weak:
            what, remedy = opencl_too_old(symbol.name, board)
            yield f"calls {what}", remedy


def opencl_too_old(function: str, board: Board) -> Problem:
    first, has = opencl.introduced()[function], board.gpu("opencl").version
    older = {
        "clCreateCommandQueueWithProperties": "clCreateCommandQueue",
        "clCreateSamplerWithProperties": "clCreateSampler",
        "clCreateImage": "clCreateImage2D or clCreateImage3D",
        "clEnqueueFillBuffer": "clEnqueueWriteBuffer or a kernel",
        "clEnqueueBarrierWithWaitList": "clEnqueueBarrier",
        "clEnqueueMarkerWithWaitList": "clEnqueueMarker",
    }
    instead = f"use {older[function]}" if function in older else "do without it"
    return (
        f"{function}, which came with OpenCL {first}, and {board.name} has OpenCL {has}",
        f"{instead}, or raise [opencl] version in your profile if your board's driver is newer",
    )


def _glibc(elf: Elf, board: Board, floor: str | None, prebuilt: bool) -> Iterator[Problem]:
    needs = {
        version: _MARKERS.get(version) or version_number(version)
        for versions in elf.versions_needed.values()
        for version in versions
        if version.startswith("GLIBC_")
    }
    if needs and board.libc.kind == "musl":
        yield f"is built for glibc, and {board.name} has musl", "build it with a musl compiler"
    elif (
        floor
        and needs
        and needs[newest := max(needs, key=needs.__getitem__)] > version_tuple(floor)
    ):
        users = ", ".join([symbol.name for symbol in elf.imports if symbol.version == newest][:3])
        number = ".".join(map(str, needs[newest]))
        remedy = (
            "get a build of it for the older glibc"
            if prebuilt
            else 'set toolchain.sysroot to the board\'s own, or build with toolchain.kind = "zig"'
        )
        yield (
            f"needs {newest}{f' (for {users})' if users else ''}, "
            f"and {board.name} promises only glibc {floor}",
            f'{remedy}; if your board has it, set [libc] version = "{number}" in your profile',
        )
