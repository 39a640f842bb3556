"""What is the same for every program of a target: link stubs, the runtime and crosskern's tools.

Each is built once in the user's cache, in a folder named after all that it is made from.
"""

import os
import re
import shutil
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from crosskern.board import Api, Board, version_tuple
from crosskern.build import opencl, stamp
from crosskern.build.engine import Made, Unit, make_one
from crosskern.build.ninja import Step
from crosskern.build.remaking import OBJECTS, Plan
from crosskern.build.toolchain import Toolchain
from crosskern.places import BUNDLED, cache_folder, write_if_changed

HOST_SOURCES = (BUNDLED / "host_src").resolve()
RUNTIME = HOST_SOURCES / "runtime"
SONAMES: dict[Api, str] = {"opencl": "libOpenCL.so.1", "cuda": "libcuda.so.1"}
OUR_FLAGS = ("-std=gnu11", "-Wall", "-Wextra", "-ffunction-sections", "-fdata-sections")

_KEPT_SECONDS = 30 * 24 * 3600
# CL_PLATFORM_NOT_FOUND_KHR and CUDA_ERROR_STUB_LIBRARY
_STUB_ERRORS: dict[Api, int] = {"opencl": -1001, "cuda": 34}


def stub(toolchain: Toolchain, board: Board, api: Api, functions: Sequence[str]) -> Made[Path]:
    """It lacks the file name that a loader looks for, so no run path can ever lead to it."""
    source = Path(__file__).with_name("stub.c")
    folder = _folder(f"stub-{api}", toolchain, [source], functions)
    library = folder / SONAMES[api].removesuffix(".1")

    def plan() -> Plan[Path]:
        listing = folder / "functions.h"
        write_if_changed(listing, "".join(f"STUB({name})\n" for name in functions))
        command = (
            *(*toolchain.cc, *toolchain.compile_flags("c"), "-O2", "-fPIC", "-shared", "-nostdlib"),
            *("-fno-unwind-tables", "-fno-asynchronous-unwind-tables", "-fno-stack-protector"),
            *(flag for flag in toolchain.ldflags if flag.startswith("-fuse-ld")),
            *(f"-DSTUB_ERROR={_STUB_ERRORS[api]}", f"-I{folder}", f"-Wl,-soname,{SONAMES[api]}"),
            *(str(source), "-o", str(library)),
        )
        step = Step(library, command, (source, listing), launcher=toolchain.environment)
        explainer = partial(toolchain.explain, board, "the link stub")
        return Plan([step], lambda: library, explainer, generated=[listing])

    return make_one(Unit("the link stub", folder, folder.name, Path, plan))


def cuda_functions(board: Board, include_folders: Iterable[Path] = ()) -> list[str]:
    """Those that the runtime calls, and those of a toolkit that the board's driver has."""
    names = set(re.findall(r"\b(cu[A-Z]\w+)\s*\(", (RUNTIME / "cuda_driver.h").read_text()))
    major, minor = version_tuple(board.gpu("cuda").version)[:2]
    for folder in include_folders:
        if (folder / "cuda.h").is_file() and (folder / "cudaTypedefs.h").is_file():
            first: dict[str, int] = {}
            typedefs = (folder / "cudaTypedefs.h").read_text()
            for name, version in re.findall(r"\*PFN_(cu\w+?)_v(\d{4,5})", typedefs):
                first[name] = min(int(version), first.get(name, int(version)))
            for name in re.findall(r"\bcu[A-Z]\w+", (folder / "cuda.h").read_text()):
                if first.get(name.partition("_")[0], 0) <= major * 1000 + minor * 10:
                    names.add(name)
    return sorted(names)


def objects(
    toolchain: Toolchain, board: Board, sources: Sequence[Path], flags: Sequence[str]
) -> Made[list[Path]]:
    """The runtime's sources compiled, in the same order."""
    folder = _folder("runtime", toolchain, sorted(RUNTIME.glob("*.[ch]")), sources, flags)

    def plan() -> Plan[list[Path]]:
        steps = _compile_ours(toolchain, sources, folder, flags)
        return Plan(
            steps,
            lambda: [step.output for step in steps],
            partial(toolchain.explain, board, "crosskern's runtime"),
            tools=toolchain.files,
            fixed_headers=toolchain.fixed_headers,
        )

    return make_one(Unit("the runtime (once)", folder, folder.name, list[Path], plan, sources))


def tool(toolchain: Toolchain, board: Board, name: str) -> Path:
    own = sorted((HOST_SOURCES / "tools" / name).glob("*.[ch]"))
    assert own, f"there is no tool {name}"
    included = re.findall(r'#include "(?:runtime/)?(\w+)\.h"', "".join(map(Path.read_text, own)))
    borrowed = sorted({path for stem in included for path in RUNTIME.glob(f"{stem}.[ch]")})
    stems = {path.stem for path in own if path.suffix == ".h"}
    files = [*own, *(path for path in borrowed if path.stem not in stems)]
    folder = _folder(name, toolchain, files)
    executable = folder / name

    def plan() -> Plan[Path]:
        from crosskern.build.finishing import SYMBOLS, publish

        sources = [path for path in files if path.suffix == ".c"]
        flags = ("-D_GNU_SOURCE=", f"-I{HOST_SOURCES}", f"-I{RUNTIME}")
        steps = _compile_ours(toolchain, sources, folder, flags)
        linked = toolchain.link(folder / SYMBOLS / name, [step.output for step in steps])
        return Plan(
            [*steps, linked],
            lambda: publish(linked.output, executable),
            partial(toolchain.explain, board, name),
            products=[executable],
            tools=toolchain.files,
            fixed_headers=toolchain.fixed_headers,
        )

    return make_one(Unit(f"{name} (once)", folder, folder.name, Path, plan, files)).result


def opencl_flags(toolchain: Toolchain, board: Board) -> tuple[str, ...]:
    """Empty where the workstation has no OpenCL headers."""
    headers = opencl.find_headers(toolchain.sysroot)
    return ("-isystem", str(opencl.include_folder(board, headers))) if headers else ()


def _compile_ours(
    toolchain: Toolchain, sources: Sequence[Path], folder: Path, flags: Sequence[str]
) -> list[Step]:
    # Only zig's version is ours to pin; another compiler's new warning must not stop a user.
    strict = ("-Werror",) if toolchain.kind == "zig" and not toolchain.cflags else ()
    return [
        toolchain.compile(
            source,
            folder / OBJECTS / f"{source.parent.name}_{source.stem}.o",
            (*OUR_FLAGS, *strict, *flags),
        )
        for source in sources
    ]


def _folder(name: str, toolchain: Toolchain, files: Sequence[Path], *more: object) -> Path:
    recipe = [Path(__file__), Path(__file__).with_name("toolchain.py")]
    key = stamp.digest(toolchain.key, files, stamp.digest_of_files([*files, *recipe]), more)
    folder = cache_folder("build") / f"{name}-{key}"
    try:
        os.utime(folder)
    except FileNotFoundError:
        _drop_unused(folder.parent)
    return folder


def _drop_unused(cache: Path) -> None:
    for built in cache.glob("*/.stamp"):
        with suppress(OSError):  # another process may be dropping it too
            if built.parent.stat().st_mtime < time.time() - _KEPT_SECONDS:
                shutil.rmtree(built.parent)
