"""The userland's real ABI, which `uname` and the profile can both get wrong."""

import posixpath
from typing import Literal, NamedTuple

from crosskern.board import Arch
from crosskern.doctor.facts import Subject, System
from crosskern.elf import Elf


class Abi(NamedTuple):
    arch: Arch
    float_abi: Literal["hard", "soft"]
    libc: Literal["glibc", "musl"]
    loader: str
    cache_flags: tuple[int, ...] = ()  # how ld.so.cache marks the libraries that it can use

    @property
    def name(self) -> str:
        return f"{self.arch}{'el' if self.float_abi == 'soft' else ''}_{self.libc}"

    @property
    def program(self) -> Elf:
        """A program of this ABI that needs nothing."""
        arm = self.arch == "arm"
        floats = self.float_abi if arm else None
        return Elf(32 if arm else 64, True, self.arch, "executable", floats, self.loader)


ABIS = (
    Abi("x86_64", "hard", "glibc", "/lib64/ld-linux-x86-64.so.2", (0x303,)),
    Abi("aarch64", "hard", "glibc", "/lib/ld-linux-aarch64.so.1", (0xA03,)),
    Abi("arm", "hard", "glibc", "/lib/ld-linux-armhf.so.3", (0x903, 3)),
    Abi("arm", "soft", "glibc", "/lib/ld-linux.so.3", (0xB03, 3)),
    Abi("x86_64", "hard", "musl", "/lib/ld-musl-x86_64.so.1"),
    Abi("aarch64", "hard", "musl", "/lib/ld-musl-aarch64.so.1"),
    Abi("arm", "hard", "musl", "/lib/ld-musl-armhf.so.1"),
    Abi("arm", "soft", "musl", "/lib/ld-musl-arm.so.1"),
)


def installed_for(system: System, elf: Elf | None) -> list[Abi]:
    """The board's loaders that could take this program, the one that it names first."""
    if not elf:
        return []
    fitting = (
        abi
        for abi in ABIS
        if abi.loader in system.loaders
        and abi.program.bits == elf.bits
        and abi.arch == elf.machine
        and elf.float_abi in (None, abi.float_abi)
    )
    named = posixpath.basename(elf.interpreter or "")
    return sorted(fitting, key=lambda abi: posixpath.basename(abi.loader) != named)


def kernel_runs(system: System, elf: Elf) -> bool:
    """Whether the CPU and kernel may run it. A 64-bit kernel can lack the 32-bit mode."""
    if system.shell and system.shell.machine == elf.machine:
        return True
    modes = {"aarch64": ("aarch64", "arm"), "armv8l": ("aarch64", "arm")}
    return elf.machine in {**modes, "x86_64": ("x86_64", "i386")}.get(system.machine, ())


def choose_abi(system: System, subject: Subject) -> Abi | None:
    """That of the program in question if the board has it, or else that of the board's shell."""
    runnable = subject.header if subject.header and kernel_runs(system, subject.header) else None
    return next(iter(installed_for(system, runnable) + installed_for(system, system.shell)), None)
