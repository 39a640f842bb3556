"""OpenCL as one board has it: which functions exist, and headers that declare only those."""

import os
import tomllib
from functools import cache
from pathlib import Path
from string import Template

from crosskern.board import Board, version_tuple
from crosskern.build import machines, stamp
from crosskern.build.remaking import locked
from crosskern.build.sysroots import Sysroot
from crosskern.errors import BadInput
from crosskern.places import cache_folder, write_if_changed

ONLY_THESE = "CROSSKERN_OPENCL_HEADERS"  # names the folder that holds CL/

_SYSTEM_FOLDERS = ("/usr/local/include", "/usr/include", "/usr/local/cuda/include")


@cache
def introduced() -> dict[str, str]:
    """Each function's first version."""
    table = tomllib.loads(Path(__file__).with_name("opencl_functions.toml").read_text())
    return {name: version for version, names in table.items() for name in names.split()}


def functions(board: Board) -> list[str]:
    has = version_tuple(board.gpu("opencl").version)
    return [name for name, version in introduced().items() if version_tuple(version) <= has]


def target_version(board: Board) -> str:
    """As CL_TARGET_OPENCL_VERSION spells it."""
    return board.gpu("opencl").version.replace(".", "") + "0"


def find_headers(sysroot: Sysroot | None) -> Path | None:
    """A CL folder. Headers without cl_version.h are too old to be told a version."""
    if named := os.environ.get(ONLY_THESE):
        folders = [Path(named, "CL")]
    else:
        own = [sysroot.resolve(f"{name}/CL") for name in sysroot.include_folders] if sysroot else []
        folders = [*filter(None, own), *(Path(name, "CL") for name in _SYSTEM_FOLDERS)]
    needed = ("cl.h", "cl_platform.h", "cl_version.h")
    return next((f for f in folders if all((f / name).is_file() for name in needed)), None)


def missing_headers() -> BadInput:
    hint = f"install them with: {machines.install_command('opencl-c-headers')}"
    if named := os.environ.get(ONLY_THESE):
        hint = f"${ONLY_THESE} is {named}, which has no CL/cl.h; unset it and {hint}"
    return BadInput("the OpenCL headers (CL/cl.h) are not installed", hint)


def include_folder(board: Board, headers: Path, folder: Path | None = None) -> Path:
    """A folder that holds CL/ alone: /usr/include would bring the workstation's libc along."""
    version = target_version(board)
    names = sorted(os.listdir(headers))
    folder = folder or cache_folder("build") / f"headers-{stamp.digest(headers, names, version)}"
    links = {
        name.replace("cl_version.h", "cl_version_original.h"): headers / name for name in names
    }
    with locked(folder):
        (folder / "CL").mkdir(exist_ok=True)
        for link in (folder / "CL").iterdir():
            if link.is_symlink() and link.readlink() != links.get(link.name):
                link.unlink()
        for name, original in links.items():
            if not (folder / "CL" / name).is_symlink():
                (folder / "CL" / name).symlink_to(original)
        text = Template(Path(__file__).with_name("cl_version.h.in").read_text())
        write_if_changed(folder / "CL" / "cl_version.h", text.substitute(version=version))
    return folder
