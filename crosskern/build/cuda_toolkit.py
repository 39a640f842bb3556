"""Find a CUDA compiler whose output the board's driver accepts."""

import os
import platform
import re
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from crosskern.board.profile import Arch, Board, Cuda, version_tuple
from crosskern.errors import BuildFailed

ONLY_THIS = "CROSSKERN_CUDA"  # names the one folder to look in

_WHEELS = {
    12: ("cuda_nvrtc", "nvfatbin", "cuda_runtime", "cuda_cccl"),
    13: ("cu13",),
}
_TARGETS: dict[Arch, tuple[str, ...]] = {
    "x86_64": ("x86_64-linux",),
    "aarch64": ("aarch64-linux", "sbsa-linux"),
    "arm": ("armv7-linux-gnueabihf",),
}
_OLDEST_SM = {11: 35, 12: 50, 13: 75}
_FIRST_TO_KNOW_SM = {86: (11, 1), 87: (11, 4), 89: (11, 8), 90: (11, 8), 100: (12, 8),
                     103: (12, 9), 110: (13, 0), 120: (12, 8), 121: (12, 9)}  # fmt: skip


class Nvrtc(Struct, frozen=True):
    """The libraries that compile kernels inside this process."""

    compiler: Path
    builtins: Path
    packer: Path


class Toolkit(Struct, frozen=True):
    version: str  # major.minor
    nvcc: Path | None
    nvrtc: Nvrtc | None
    include_folders: tuple[Path, ...]
    library_folders: tuple[Path, ...]  # for the board's CPU; none if the toolkit lacks them
    origin: Path


def find_toolkit(board: Board, need_nvcc: bool = False) -> Toolkit:
    """The best toolkit for the board. Kernels need NVRTC or nvcc; `.cu` host code needs nvcc."""
    cuda = board.gpu("cuda")
    assert isinstance(cuda, Cuda)
    found = [kit for kit in _toolkits(board.arch) if kit.nvcc or (kit.nvrtc and not need_nvcc)]
    suitable = [kit for kit in found if not _objection(kit, board.name, cuda)]
    if suitable:
        driver = version_tuple(cuda.version)[:2]
        # A later minor version's cubins run on this driver, but its PTX does not.
        return min(
            suitable,
            key=lambda kit: (version_tuple(kit.version) > driver, not (need_nvcc or kit.nvrtc)),
        )
    remedy = _remedy(cuda, need_nvcc)
    if not found:
        what = "nvcc, which compiles .cu host code," if need_nvcc else "a CUDA compiler"
        raise BuildFailed(f"{what} is not installed", remedy)
    first, *others = (
        f"CUDA {kit.version} in {kit.origin} {_objection(kit, board.name, cuda)}" for kit in found
    )
    raise BuildFailed(first, remedy, detail="\n".join(others))


def _objection(toolkit: Toolkit, board: str, cuda: Cuda) -> str:
    version = version_tuple(toolkit.version)
    if version[0] > version_tuple(cuda.version)[0]:
        return f"is too new for {board}, whose driver speaks CUDA {cuda.version}"
    if min(cuda.sms) < _OLDEST_SM.get(version[0], 0):
        return f"is too new to build for {board}'s sm_{min(cuda.sms)}"
    unknown = [sm for sm in cuda.sms if _FIRST_TO_KNOW_SM.get(sm, version) > version]
    return f"is too old to build for {board}'s sm_{unknown[0]}" if unknown else ""


def _remedy(cuda: Cuda, need_nvcc: bool) -> str:
    major = min(version_tuple(cuda.version)[0], 13 if min(cuda.sms) >= _OLDEST_SM[13] else 12)
    install = f"install a CUDA {major} toolkit and set CUDA_HOME to its folder"
    if major == 13 or (major == 12 and not need_nvcc):  # CUDA 12's wheels hold no nvcc
        extra = f"cuda{major}"
        install = (
            f"install crosskern's {extra} extra (pip install 'crosskern[{extra}]'), or {install}"
        )
    if ONLY_THIS in os.environ:
        install += f"; only ${ONLY_THIS} was searched"
    if major < 13:
        install += "; if the board's driver is newer, raise [cuda] version in its profile"
    return install


def _toolkits(arch: Arch) -> list[Toolkit]:
    """In order of preference: the user's choice, NVIDIA's wheels, then the system's."""
    if only := os.environ.get(ONLY_THIS):
        named, sites, system = [Path(only)], [Path(only)], []
    else:
        named = [Path(os.environ[key]) for key in ("CUDA_HOME", "CUDA_PATH") if os.getenv(key)]
        sites = [Path(entry, "nvidia") for entry in sys.path if Path(entry, "nvidia").is_dir()]
        nvcc = shutil.which("nvcc")
        system = [Path(nvcc).resolve().parent.parent] if nvcc else []
        system += [*sorted(Path("/usr/local").glob("cuda*")), Path("/opt/cuda")]
    wheels = [
        [site / part for site in sites for part in _WHEELS[major]]
        for major in sorted(_WHEELS, reverse=True)
    ]
    groups = [*([root] for root in named), *wheels, *([root] for root in system)]
    unique = dict.fromkeys(tuple(r.resolve() for r in roots if r.is_dir()) for roots in groups)
    return [toolkit for roots in unique if (toolkit := _read_toolkit(roots, arch))]


def _read_toolkit(roots: tuple[Path, ...], arch: Arch) -> Toolkit | None:
    own = _folders(roots, "lib64", "lib", f"lib/{platform.machine()}-linux-gnu")
    includes = _folders(roots, "include", "include/cccl")
    compiler = _first(own, "libnvrtc.so.[0-9]*")
    builtins = compiler and _first([compiler.parent], "libnvrtc-builtins.so.*.*")
    packer = _first(own, "libnvfatbin.so.[0-9]*")
    # Other packages bring some of these wheels along, without the headers that kernels include.
    headers = _first(includes, "cooperative_groups.h") and _first(includes, "cuda/std/version")
    nvrtc = None
    if compiler and builtins and packer and headers:
        nvrtc = Nvrtc(compiler, builtins, packer)
    version = ".".join(nvrtc.builtins.name.split(".")[2:4]) if nvrtc else _header_version(includes)
    if not version:
        return None
    cross = _folders(roots, *(f"targets/{name}/lib" for name in _TARGETS[arch]))
    libraries = own if arch == platform.machine() else cross
    return Toolkit(
        version=version,
        nvcc=_first(_folders(roots, "bin"), "nvcc"),
        nvrtc=nvrtc,
        include_folders=includes,
        library_folders=tuple(f for f in libraries if (f / "libcudart_static.a").is_file()),
        origin=roots[0],
    )


def _header_version(includes: Iterable[Path]) -> str:
    header = _first(includes, "cuda_runtime_api.h")
    found = header and re.search(rb"#define CUDART_VERSION\s+(\d+)", header.read_bytes())
    return f"{int(found[1]) // 1000}.{int(found[1]) % 1000 // 10}" if found else ""


def _folders(roots: Iterable[Path], *names: str) -> tuple[Path, ...]:
    folders = (root / name for root in roots for name in names)
    return tuple(dict.fromkeys(folder.resolve() for folder in folders if folder.is_dir()))


def _first(folders: Iterable[Path], pattern: str) -> Path | None:
    return next((path for folder in folders for path in sorted(folder.glob(pattern))), None)
