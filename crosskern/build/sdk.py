"""Find the compilers of a vendor's SDK: a Buildroot or Linaro folder, or a Yocto setup file."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

from msgspec import Struct

from crosskern.board import Board
from crosskern.build import machines
from crosskern.errors import BadInput
from crosskern.places import shown

_BIN_FOLDERS = ("bin", "usr/bin", "host/bin", "host/usr/bin", "output/host/bin", ".", "*/bin")
_HINT = "set toolchain.sdk to the folder that holds bin/*-gcc, or to an environment-setup file"


class Compilers(Struct, frozen=True):
    cc: tuple[str, ...]
    cxx: tuple[str, ...]
    ar: tuple[str, ...]
    sysroot: str = ""
    search_path: str = ""  # the folders that the SDK adds to PATH
    deciders: tuple[Path, ...] = ()  # files whose change or arrival could choose other compilers
    chooses_cpu: bool = False


def with_prefix(gcc: Path) -> Compilers:
    """The tools beside a GCC that share its prefix, and any suffix such as -12."""
    prefix, _, suffix = gcc.name.rpartition("gcc")
    ar = gcc.with_name(f"{prefix}ar")
    return Compilers(
        (str(gcc),),
        (str(gcc.with_name(f"{prefix}g++{suffix}")),),
        (str(ar) if ar.exists() else shutil.which(ar.name) or shutil.which("ar") or ar.name,),
    )


def find_sdk(board: Board) -> Compilers:
    if not board.toolchain.sdk:
        raise BadInput(f'{board.name} has toolchain.kind = "sdk", and names no SDK', _HINT)
    sdk = Path(board.toolchain.sdk)
    if sdk.is_file():
        return _from_setup_file(sdk)
    if not sdk.is_dir():
        raise BadInput(f"the SDK {shown(sdk)} does not exist", _HINT)
    if setup_files := list(sdk.glob("environment-setup-*")):
        return _from_setup_file(_best(setup_files, board))
    name = f"{board.toolchain.prefix}gcc" if board.toolchain.prefix else "*-gcc"
    for folder in _BIN_FOLDERS:
        if found := list(sdk.glob(f"{folder}/{name}")):
            return with_prefix(_best(found, board))
    raise BadInput(f"the SDK {shown(sdk)} has no bin/{name} and no environment-setup file", _HINT)


def _best(paths: list[Path], board: Board) -> Path:
    """An SDK may serve several CPUs, and hold bare-metal compilers too."""

    def fit(path: Path) -> tuple[bool, ...]:
        name = path.name.removeprefix("environment-setup-")
        wide = any(word in name for word in ("aarch64", "armv8", "arm64", "cortexa5", "cortexa7"))
        wide &= "hf" not in name and "eabi" not in name
        arch = "x86_64" if "x86_64" in name or "corei" in name else "aarch64" if wide else "arm"
        return arch == board.arch, "linux" in name, ("hf" in name) == machines.is_hard_float(board)

    return max(sorted(paths), key=fit)


def _from_setup_file(path: Path) -> Compilers:
    # Yocto's file refuses to work with LD_LIBRARY_PATH set, and must not see our own CC.
    given = {name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ}
    shell = shutil.which("bash") or "sh"
    done = subprocess.run(
        [shell, "-c", '. "$1" >&2; exec /usr/bin/env -0', shell, str(path)],
        env=given,
        stdin=subprocess.DEVNULL,
        capture_output=True,
    )
    pairs = (entry.partition("=") for entry in os.fsdecode(done.stdout).split("\0"))
    variables = {name: value for name, _, value in pairs}
    said = done.stderr.decode(errors="replace")
    if not variables.get("CC"):
        raise BadInput(f"{shown(path)} does not set CC", _HINT, detail=said)
    search = variables.get("PATH", "")
    sysroot = variables.get("SDKTARGETSYSROOT", "")

    def tool(name: str, default: str) -> tuple[str, ...]:
        # The sysroot stands unquoted in CC, spaces and all.
        text = variables.get(name, default).replace(f"--sysroot={sysroot or '?'}", "")
        program, *flags = shlex.split(text)
        found = shutil.which(program, path=search)
        if not found and name == "CC":
            raise BadInput(
                f"{shown(path)} names the compiler {program}, which is not on its PATH",
                "an SDK that was moved must be installed again at its new place",
                detail=said,
            )
        return (found or program, *flags)

    added = [folder for folder in search.split(":") if folder not in os.get_exec_path()]
    cc = tool("CC", "")
    return Compilers(
        cc,
        tool("CXX", "g++"),
        tool("AR", "ar"),
        sysroot,
        ":".join(added),
        (path,),
        chooses_cpu=any(flag.startswith(("-mcpu", "-march")) for flag in cc),
    )
