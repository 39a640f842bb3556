"""Say in one sentence why a compiler or linker failed, ahead of its own output."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from crosskern.board import Board
from crosskern.build import machines, opencl
from crosskern.build.audit import Problem, opencl_too_old
from crosskern.build.ninja import Step
from crosskern.build.toolchain import LIBCXX_REMEDY, Toolchain
from crosskern.errors import BuildFailed, CrosskernError
from crosskern.places import shown
from crosskern.text import printable

MOST_OUTPUT = 12_000

_ERROR = re.compile(
    r"^(\S.*?)(?::(\d+)(?::\d+)?|\((\d+)\)): (?:\w+ )?error[^:\n]*: (.*)", re.MULTILINE
)
_UNDEFINED = re.compile(r"undefined (?:symbol: |reference: |reference to [`'])([^'\n]+)")
_UNDECLARED = re.compile(r"(?:undeclared|implicit declaration of) \w+ .(\w+).|.(\w+). was not decl")
_NO_HEADER = re.compile(r"'(.+)' file not found|error: (.+): No such file or directory")
_NO_LIBRARY = re.compile(
    r"(?:cannot find|unable to find library) -l([\w.+-]+)|system library .([\w.+-]+)"
)
_UNKNOWN_CPU = re.compile(
    r"unknown (target )?CPU|unrecognized -mcpu"
    r"|(unknown|bad) value .* .-m(cpu|arch)|(option|support) .-mcpu"
)


def explain(
    board: Board, toolchain: Toolchain, name: str, output: str, steps: Sequence[Step] = ()
) -> CrosskernError:
    detail = printable(output[:MOST_OUTPUT])
    if re.search(r"'CL/\w+\.h' file not found|CL/\w+\.h: No such file", output) and not (
        opencl.find_headers(toolchain.sysroot)
    ):
        return opencl.missing_headers()
    error = _ERROR.search(output)
    where = f"{shown(Path(error[1]))}:{error[2] or error[3]}" if error else ""
    undefined = list(dict.fromkeys(_UNDEFINED.findall(output)))
    if undefined:
        from crosskern.build.linkage import linkage_mismatch

        if mismatch := linkage_mismatch(undefined, steps):
            mismatch.detail = detail
            return mismatch
    if fault := known_fault(board, toolchain, output) or _absent_file(board, toolchain, output):
        return BuildFailed(*fault, where=where, detail=detail)
    if error:
        return BuildFailed(f"{name} does not compile: {error[4]}", where=where, detail=detail)
    if undefined:
        return BuildFailed(
            f"{name} does not link: nothing defines {', '.join(undefined[:3])}",
            "add the source that defines it, or its library to `libraries` in program.toml",
            detail=detail,
        )
    return BuildFailed(f"{name} does not build", "see the tool's own words below", detail=detail)


def known_fault(board: Board, toolchain: Toolchain, output: str) -> Problem | None:
    """One whose remedy holds for any build system."""
    rules = (_target, _bad_library, _missing_part, _missing_symbol)
    return next((fault for rule in rules for fault in rule(board, toolchain, output)), None)


def _target(board: Board, toolchain: Toolchain, output: str) -> Iterator[Problem]:
    if board.cpu.model and _UNKNOWN_CPU.search(output):
        yield (
            f"{toolchain.kind} does not know the CPU '{board.cpu.model}'",
            'correct cpu.model in the profile, or set it to "" for code that suits any',
        )
    if re.search(r"glibc version .* unavailable|(cannot|unable to) (provide|build) .*libc", output):
        yield (
            f"zig cannot build for {machines.triplet(board)} with glibc {board.libc.version}",
            "correct libc.version in the profile",
        )
    if "uses VFP register arguments" in output or "Tag_ABI_VFP_args" in output:
        yield (
            f"soft-float and hard-float code are mixed, and {board.name} is "
            f"{machines.description(board)}",
            "take -mfloat-abi out of the flags, and use libraries that are built for this ABI",
        )
    elif re.search(r"skipping incompatible|in wrong format|is incompatible with", output):
        yield (
            f"a library is for another CPU than {board.name}, which is "
            f"{machines.description(board)}",
            f"use its build for {machines.triplet(board)}",
        )


def _bad_library(board: Board, toolchain: Toolchain, output: str) -> Iterator[Problem]:
    if re.search(r"\(>= sh_info of|invalid local symbol .* in global part|invalid sh_info", output):
        yield (
            "a library has a malformed symbol table, as some vendor GPU drivers do",
            "do not link to the driver: crosskern's stub serves as -lOpenCL or -lcuda",
        )
    if re.search(r"treating as linker script|unknown directive|unexpected EOF", output):
        yield (
            "a library is a text file: unpacking on Windows turns links into these",
            "unpack it again on Linux, or name the real file",
        )


def _missing_header(output: str) -> str:
    return found[1] or found[2] if (found := _NO_HEADER.search(output)) else ""


def _missing_part(board: Board, toolchain: Toolchain, output: str) -> Iterator[Problem]:
    install = machines.install_command(machines.gcc_package(board))
    header = _missing_header(output)
    no_start_files = re.search(r"cannot (find|open) S?crt\w+\.o", output)
    if no_start_files or header in ("stdio.h", "bits/libc-header-start.h", "gnu/stubs-32.h"):
        yield (
            f"{toolchain.kind} has no C library or start files for {machines.triplet(board)}",
            f"set toolchain.sysroot to one with development files, or run: {install}",
        )
    if re.search(r"cc1plus.: (No such|execvp)|(g|clang)\+\+.?: (not found|No such file)", output):
        yield "the C++ compiler is not installed", f"install it with: {install}"


def _absent_file(board: Board, toolchain: Toolchain, output: str) -> Problem | None:
    if header := _missing_header(output):
        return (
            f"the header {header} was not found",
            "correct its name, or add its folder to `cflags` or its library to `packages`",
        )
    found = _NO_LIBRARY.search(output)
    return no_such_library(found[1] or found[2], board, toolchain) if found else None


def no_such_library(name: str, board: Board, toolchain: Toolchain) -> Problem:
    if toolchain.sysroot:
        remedy = f"add it to the sysroot {shown(toolchain.sysroot.root)}"
    else:
        remedy = "pull the board's libraries with `invoke sysroot`"
    return (
        f"there is no library '{name}' for {board.name}",
        f"put lib{name}.so or lib{name}.a in the program's lib/ folder, or {remedy}",
    )


def _missing_symbol(board: Board, toolchain: Toolchain, output: str) -> Iterator[Problem]:
    undefined = _UNDEFINED.findall(output)
    undeclared = [first or second for first, second in _UNDECLARED.findall(output)]
    has = set(opencl.functions(board)) if "opencl" in board.apis else set()
    for name in (*undeclared, *undefined):
        if name in opencl.introduced() and name not in has:
            if not has:
                yield f"{name} is OpenCL, which {board.name} does not have", "choose another board"
            what, remedy = opencl_too_old(name, board)
            yield f"the program calls {what}", remedy
    for name in undefined:
        if re.search(r'did you mean.*extern "C"', output) and not name.startswith("std::"):
            yield f"C and C++ disagree on the name of {name}", 'declare it extern "C" in C++'
        if "std::__1::" in name and toolchain.kind == "zig":
            yield (
                f"{name.partition('(')[0]} is not found, since zig's C++ library is libc++, "
                "and libraries that GCC built use libstdc++",
                LIBCXX_REMEDY,
            )
        if found := re.search(r"@+(GLIBC_[0-9.]+)", name):
            yield (
                f"a prebuilt library needs {name}, from a newer glibc than the one that "
                "is linked to",
                "get a build of it for the older glibc; if the board has "
                f"{found[1]}, raise [libc] version or use a newer sysroot",
            )
        if toolchain.sysroot and toolchain.kind != "zig" and name.startswith(("std::", "__cxa")):
            yield (
                f"{name.partition('(')[0]} is not in the sysroot's libstdc++, "
                "which is missing or older than the compiler's headers",
                "add the board's libstdc++ development package to the sysroot",
            )
        if re.match(r"(wl_|drm[A-Z]|gbm_|xcb_|X[A-Z][a-z])", name):
            yield (
                f"{name} belongs to a display library that is not linked",
                "link that library too; OpenCL alone needs none",
            )
        if name == "main":
            yield "no source defines main()", "add one: this is linked as a whole executable"
