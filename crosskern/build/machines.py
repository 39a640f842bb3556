"""The names that compilers, loaders and Debian give to a profile's CPU and ABI."""

import os
from collections.abc import Iterable

from crosskern.board import Board
from crosskern.elf import Elf

_GLIBC_LOADERS = {
    "arm-linux-gnueabihf": "/lib/ld-linux-armhf.so.3",
    "arm-linux-gnueabi": "/lib/ld-linux.so.3",
    "aarch64-linux-gnu": "/lib/ld-linux-aarch64.so.1",
    "x86_64-linux-gnu": "/lib64/ld-linux-x86-64.so.2",
}


def triplet(board: Board) -> str:
    libc = "gnu" if board.libc.kind == "glibc" else "musl"
    abi = "" if board.arch != "arm" else "eabihf" if is_hard_float(board) else "eabi"
    return f"{board.arch}-linux-{libc}{abi}"


def is_hard_float(board: Board) -> bool:
    return board.arch == "arm" and board.cpu.float_abi == "hard"


def is_native(board: Board) -> bool:
    """Whether the workstation's own compiler and libraries are of the board's kind."""
    machine = os.uname().machine
    return board.libc.kind == "glibc" and board.arch == {"armv7l": "arm"}.get(machine, machine)


def interpreter(board: Board) -> str:
    if board.libc.kind == "musl":
        return f"/lib/ld-musl-{board.arch}{'hf' if is_hard_float(board) else ''}.so.1"
    return _GLIBC_LOADERS[triplet(board)]


def description(board: Board) -> str:
    """In the words of Elf.description."""
    floats = f", {board.cpu.float_abi}-float" if board.arch == "arm" else ""
    return f"{board.bits}-bit {board.arch}{floats}"


def suits(elf: Elf, board: Board) -> bool:
    """Old vendor libraries state no float ABI, and work."""
    same_cpu = (elf.machine, elf.bits, elf.little_endian) == (board.arch, board.bits, True)
    return same_cpu and elf.float_abi in (None, board.cpu.float_abi)


def cpu_flags(board: Board) -> tuple[str, ...]:
    """For GCC and Clang."""
    if not board.cpu.model:
        return ()
    option = "-march" if board.arch == "x86_64" else "-mcpu"
    return (f"{option}={board.cpu.model.replace('_', '-')}",)


def for_zig(flags: Iterable[str], board: Board) -> tuple[str, ...]:
    """Zig does not know GCC's names for CPUs. Where the profile names one, that one holds."""
    if not board.cpu.model:
        return tuple(flags)
    return tuple(f for f in flags if not f.startswith(("-march=", "-mcpu=", "-mtune=", "-mfpu=")))


def gcc_package(board: Board) -> str:
    return "g++" if is_native(board) else f"g++-{triplet(board).replace('_', '-')}"


def install_command(*packages: str) -> str:
    return f"{'sudo ' if os.geteuid() else ''}apt-get install {' '.join(packages)}"
