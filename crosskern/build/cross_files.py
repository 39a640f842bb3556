"""Write the files with which CMake, Meson and make build an unchanged project for a board."""

import os
import re
import shlex
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

from crosskern.build import libraries, machines, opencl, shared_parts, wrappers
from crosskern.build.builder import Builder
from crosskern.build.render import expand
from crosskern.build.toolchain import Toolchain
from crosskern.places import write_if_changed
from crosskern.progress import log

_QUOTING = {
    "shell": lambda value: shlex.quote(str(value)),
    "cmake": lambda value: '"' + re.sub(r'([\\"$;])', r"\\\1", str(value)) + '"',
    "meson": lambda value: "'" + re.sub(r"([\\'])", r"\\\1", str(value)) + "'",
    # make splits $(CC) at spaces, so such a program goes by its name on PATH.
    "word": lambda path: str(path) if shlex.quote(str(path)) == str(path) else path.name,
}


class CrossFiles(NamedTuple):
    cmake: Path
    meson: Path
    env: Path


def write_cross_files(builder: Builder) -> CrossFiles:
    board, toolchain, overlay = builder.board, builder.toolchain(), builder.overlay
    _write_gpu_files(builder)
    package_folders = [overlay / "lib" / "pkgconfig", *libraries.package_folders(toolchain)]
    pkg_config = {
        "PKG_CONFIG_PATH": "",
        "PKG_CONFIG_LIBDIR": ":".join(map(str, package_folders)),
        "PKG_CONFIG_SYSROOT_DIR": str(toolchain.overlay or ""),
    }
    values = {
        "board": board,
        "triplet": machines.triplet(board),
        "kind": toolchain.kind,
        "overlay": overlay,
        "sysroot": toolchain.overlay,
        "uses_workstation": machines.is_native(board) and not toolchain.sysroot,
        "tools": _write_tools(builder, toolchain, pkg_config),
        "pkg_config": pkg_config,
        **_QUOTING,
    }
    files = CrossFiles(*(builder.folder / n for n in ("toolchain.cmake", "cross.ini", "env.sh")))
    for path in files:
        write_if_changed(path, expand(builder.project, f"toolchain/{path.name}.j2", values))
    if (
        toolchain.kind == "zig"
        and toolchain.sysroot
        and toolchain.sysroot.library("libstdc++.so.6")
    ):
        log.info('to link the sysroot\'s C++ libraries, such as OpenCV, set toolchain.kind = "gcc"')
    return files


def _write_gpu_files(builder: Builder) -> None:
    """Headers, link stubs and OpenCL.pc, which come before any in the sysroot."""
    board, toolchain, lib = builder.board, builder.toolchain(), builder.overlay / "lib"
    shutil.rmtree(lib, ignore_errors=True)
    lib.mkdir(parents=True)
    if "opencl" in board.apis:
        if not (headers := opencl.find_headers(toolchain.sysroot)):
            raise opencl.missing_headers()
        opencl.include_folder(board, headers, builder.overlay / "include")
        shutil.copy(
            shared_parts.stub(toolchain, board, "opencl", opencl.functions(board)).result, lib
        )
        fields = {
            "Name": "OpenCL",
            "Description": "The board's OpenCL; crosskern's compilers know where it is",
            "Version": board.gpu("opencl").version,
            "Libs": "-lOpenCL",
        }
        text = "".join(f"{name}: {value}\n" for name, value in fields.items())
        write_if_changed(lib / "pkgconfig" / "OpenCL.pc", text)
    else:
        shutil.rmtree(builder.overlay / "include", ignore_errors=True)
    if "cuda" in board.apis:
        functions = shared_parts.cuda_functions(board, builder.cuda_include_folders)
        shutil.copy(shared_parts.stub(toolchain, board, "cuda", functions).result, lib)


def _write_tools(
    builder: Builder, toolchain: Toolchain, pkg_config: dict[str, str]
) -> dict[str, Path]:
    overlay, name = builder.overlay, builder.board.name
    project = str(builder.project.root)
    runner = ("-m", "crosskern.runner", "--project", project, "--board", name)
    explain = (sys.executable, "-m", "crosskern.runner.explain", project, name)
    settings = (f"{variable}={value}" for variable, value in pkg_config.items())
    commands = {
        "ar": (*toolchain.environment, *toolchain.ar),
        "ranlib": (*toolchain.environment, *toolchain.ar, "s"),
        "pkg-config": ("env", *settings, shutil.which("pkg-config") or "pkg-config"),
        "run": (sys.executable, *runner, "--"),
    }
    tools = {tool: overlay / "bin" / f"{name}-{tool}" for tool in ("cc", "c++", *commands)}
    for tool, command in commands.items():
        wrappers.write_command(tools[tool], command)
    folders = (overlay / "include", *builder.cuda_include_folders)
    includes = [word for folder in folders for word in ("-isystem", os.fspath(folder))]
    flags = (["-D_FILE_OFFSET_BITS=64", *includes], [f"-L{overlay / 'lib'}"], explain)
    wrappers.write_compiler(tools["cc"], builder.board, toolchain, "c", *flags)
    wrappers.write_compiler(tools["c++"], builder.board, toolchain, "c++", *flags)
    return tools
