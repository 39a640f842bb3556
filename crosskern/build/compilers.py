"""Turn a profile's [toolchain] into a Toolchain, or refuse it before anything is compiled."""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from crosskern.board import Board
from crosskern.build import machines, ninja, overlay, stamp
from crosskern.build.choice import Choice, zig_program
from crosskern.build.sdk import Compilers, find_sdk, with_prefix
from crosskern.build.sysroots import Sysroot
from crosskern.build.toolchain import Toolchain, each
from crosskern.errors import BadInput
from crosskern.places import shown
from crosskern.progress import log

DEFAULT_GLIBC = "2.17"

_ARCH_MACROS = {"__aarch64__": "aarch64", "__arm__": "arm", "__x86_64__": "x86_64"}


def find_toolchain(choice: Choice, overlay_folder: Path, *, gcc: bool = False) -> Toolchain:
    """With `gcc`, GCC stands in for zig."""
    board, wanted = choice.board, choice.board.toolchain
    kind = wanted.kind or ("sdk" if wanted.sdk else "gcc" if wanted.prefix else None)
    if kind is None and not gcc and not zig_program():
        log.info("ziglang is not installed, so gcc builds for %s", board.name)
        kind = "gcc"
    if kind in (None, "zig") and not gcc:
        toolchain = _zig(board, overlay_folder)
    elif kind == "clang":
        toolchain = _installed(choice, _clang(board), overlay_folder)
    else:
        toolchain = _installed(
            choice, find_sdk(board) if kind == "sdk" or wanted.sdk else _gcc(board), overlay_folder
        )
    cflags, ldflags = wanted.cflags, wanted.ldflags
    if toolchain.kind == "zig":
        cflags, ldflags = machines.for_zig(cflags, board), machines.for_zig(ldflags, board)
    return replace(toolchain, cflags=cflags, ldflags=(*ldflags, *toolchain.ldflags))


def _zig(board: Board, overlay_folder: Path) -> Toolchain:
    if not (zig := zig_program()):
        raise BadInput(
            "zig is not installed",
            'install it with: pip install ziglang; or set toolchain.kind = "gcc"',
        )
    glibc = board.libc.kind == "glibc"
    version = f".{board.libc.version or DEFAULT_GLIBC}" if glibc else ""
    flags = ["-target", machines.triplet(board) + version]
    if board.cpu.model:
        flags.append(f"-mcpu={board.cpu.model.replace('-', '_')}")
    # Left alone, zig drops assert() when it optimises and adds a sanitizer when it does not.
    flags += ["-UNDEBUG", "-fno-sanitize=undefined"]
    toolchain = Toolchain(
        "zig",
        cc=(str(zig), "cc", *flags),
        cxx=(str(zig), "c++", *flags),
        ar=(str(zig), "ar"),
        identity=stamp.status(zig),
        files=(zig,),
        floor=board.libc.version if glibc else None,
        ldflags=() if glibc else ("-dynamic",),  # a static program cannot load a GPU driver
        library_folders=_workstation_libraries(board),
        fixed_headers=(f"{zig.parent}/",),
    )
    if not board.toolchain.sysroot:
        return toolchain
    sysroot = Sysroot(Path(board.toolchain.sysroot), board)
    return _with_later_headers(_with_sysroot(toolchain, sysroot, overlay_folder))


def _gcc(board: Board) -> Compilers:
    default = "" if machines.is_native(board) else f"{machines.triplet(board)}-"
    prefix = board.toolchain.prefix or default
    # People also write the prefix without its dash, or the compiler's whole name.
    names = (f"{prefix}gcc", f"{prefix}-gcc", *([prefix] if "gcc" in Path(prefix).name else []))
    for name in names:
        if found := shutil.which(name):
            return replace(with_prefix(Path(found).absolute()), deciders=_passed_over(name, found))
    install = machines.install_command(machines.gcc_package(board))
    hint = f"install it with: {install}" if prefix == default else "correct toolchain.prefix"
    if prefix != default and board.libc.kind == "glibc":
        hint += f', or set it to "{default}" and run: {install}'
    elif board.libc.kind == "musl":
        hint = 'name a musl compiler in toolchain.prefix, or use toolchain.kind = "zig"'
    raise BadInput(f"the compiler {names[0]} is not installed", hint)


def _clang(board: Board) -> Compilers:
    def find(name: str, package: str) -> str:
        if found := shutil.which(name):
            return found
        install = machines.install_command(package)
        raise BadInput(f"{name} is not installed", f"install it with: {install}")

    clang = find("clang", "clang lld")
    find("ld.lld", "lld")
    ar = Path(clang).resolve().with_name("llvm-ar")
    target = f"--target={machines.triplet(board)}"
    return Compilers(
        (clang, target),
        (find("clang++", "clang"), target),
        (str(ar) if ar.exists() else find("ar", "binutils"),),
        deciders=_passed_over("clang", clang),
    )


def _passed_over(name: str, found: str) -> tuple[Path, ...]:
    """Where on PATH a newly installed compiler would win."""
    places = [Path(folder, name) for folder in os.get_exec_path()]
    return tuple(places[: places.index(Path(found))]) if Path(found) in places else ()


def _installed(choice: Choice, tools: Compilers, overlay_folder: Path) -> Toolchain:
    board = choice.board
    path = tools.search_path and f"PATH={tools.search_path}:{os.environ.get('PATH', '')}"
    environment = ("env", path) if path else ()
    macros = _ask(environment, tools.cc, "-dM", "-E", "-xc", os.devnull).stdout
    clang = "#define __clang__ " in macros
    if not clang:
        _check_machine(
            board, tools.cc[0], macros, _ask(environment, tools.cc, "-dumpmachine").stdout
        )
    cpu = () if tools.chooses_cpu else machines.cpu_flags(board)
    ccache = shutil.which("ccache")
    toolchain = Toolchain(
        "clang" if clang else "gcc",
        cc=(*tools.cc, *cpu),
        cxx=(*tools.cxx, *cpu),
        ar=tools.ar,
        identity=stamp.digest(macros, stamp.status(tools.cc[0])),
        files=(Path(tools.cc[0]), Path(tools.cxx[0])),
        deciders=tools.deciders,
        floor=board.libc.version if board.libc.kind == "glibc" else None,
        ldflags=("-fuse-ld=lld",) if clang else (),
        environment=environment,
        ccache=(ccache,) if ccache else (),
        library_folders=_workstation_libraries(board),
    )
    root = board.toolchain.sysroot or tools.sysroot
    if not root and not clang:
        root = _ask(environment, tools.cc, "-print-sysroot").stdout.strip().rstrip("/")
    if not root:
        return toolchain
    sysroot = Sysroot(Path(root), board)
    toolchain = _with_sysroot(toolchain, sysroot, overlay_folder)
    if lacks := sysroot.lacks_for_linking():
        if choice.pulled:  # a board without development files still has libraries to offer
            return _with_later_headers(toolchain)
        raise BadInput(
            f"the sysroot {shown(sysroot.root)} has no {' and no '.join(lacks)}, "
            "which GCC and Clang need",
            "set toolchain.sysroot to one with development files, "
            'or use toolchain.kind = "zig", which needs only libraries',
        )
    # The sysroot says which libc the board has, unless the user's own profile does.
    floor = None if choice.floor_is_bundled else toolchain.floor
    return _on_libc_of_sysroot(replace(toolchain, floor=floor))


def _with_sysroot(toolchain: Toolchain, sysroot: Sysroot, overlay_folder: Path) -> Toolchain:
    sysroot.check()
    mended = overlay.mirror(sysroot, overlay_folder)
    folders = tuple(mended / name for name in sysroot.library_folders)
    # What a board's library needs in turn is for the board's loader to find.
    ldflags = (*toolchain.ldflags, *each("-L", folders), "-Wl,--allow-shlib-undefined")
    return replace(
        toolchain,
        ldflags=ldflags,
        files=(*toolchain.files, *overlay.watched_folders(sysroot)),
        sysroot=sysroot,
        overlay=mended,
        library_folders=folders,
    )


def _with_later_headers(toolchain: Toolchain) -> Toolchain:
    """The sysroot's come after the compiler's own, which match the libc that it links to."""
    sysroot, mended = toolchain.sysroot, toolchain.overlay
    assert sysroot and mended
    includes = each("-idirafter", (mended / name for name in sysroot.include_folders))
    return replace(toolchain, c_includes=includes, cxx_includes=includes)


def _on_libc_of_sysroot(toolchain: Toolchain) -> Toolchain:
    """Debian's cross GCC takes --sysroot, and still prefers its own headers, crt1.o and libc."""
    sysroot, mended = toolchain.sysroot, toolchain.overlay
    assert sysroot and mended
    root = f"--sysroot={mended}"
    own = _include_search(toolchain)
    question = "-print-resource-dir" if toolchain.kind == "clang" else "-print-file-name=include"
    said = _ask(toolchain.environment, toolchain.cc, question).stdout.strip()
    built_in = os.path.realpath(said.removesuffix("/include") + "/include")
    compiler = [folder for folder in own if folder.removesuffix("-fixed") == built_in]
    library = [str(mended / name) for name in sysroot.cxx_include_folders]
    library = library or [folder for folder in own if "/c++/" in folder]
    c = [*compiler, *(str(mended / name) for name in sysroot.include_folders)]
    start_files = mended / (sysroot.folder_of("crt1.o", sysroot.library_folders) or "")
    indirect = [f"-rpath-link={folder}" for folder in toolchain.library_folders]
    return replace(
        toolchain,
        cc=(*toolchain.cc, root),
        cxx=(*toolchain.cxx, root),
        c_includes=("-nostdinc", *each("-isystem", c)),
        cxx_includes=("-nostdinc", *each("-isystem", [*library, *c])),
        ldflags=(f"-B{start_files}", *toolchain.ldflags, *each("-Xlinker", indirect)),
    )


def _include_search(toolchain: Toolchain) -> list[str]:
    has_cxx = Path(toolchain.cxx[0]).exists()
    driver, language = (toolchain.cxx, "-xc++") if has_cxx else (toolchain.cc, "-xc")
    said = _ask(toolchain.environment, driver, "-E", "-v", language, os.devnull).stderr
    listed = said.partition("<...> search starts here:\n")[2].partition("End of search")[0]
    return [os.path.realpath(line.strip()) for line in listed.splitlines()]


def _workstation_libraries(board: Board) -> tuple[Path, ...]:
    """Debian's multiarch folder serves any board; the rest only one that is like this machine."""
    names = [f"/usr/lib/{machines.triplet(board)}"]
    if machines.is_native(board):
        names = ["/usr/local/lib", *names, "/usr/lib64", "/usr/lib"]
    return tuple(folder for folder in map(Path, names) if folder.is_dir())


def _check_machine(board: Board, compiler: str, macros: str, machine: str) -> None:
    defined = set(re.findall(r"^#define (\w+)", macros, re.MULTILINE))
    machine = machine.strip()
    arch = next((arch for macro, arch in _ARCH_MACROS.items() if macro in defined), "")
    if arch != board.arch or "__linux__" not in defined:
        problem = f"builds for {machine}, and {board.name} is {machines.description(board)}"
    elif arch == "arm" and ("__ARM_PCS_VFP" in defined) != machines.is_hard_float(board):
        other = "soft" if machines.is_hard_float(board) else "hard"
        problem = f"builds {other}-float code, and {board.name} is {machines.description(board)}"
    elif ("musl" in machine) != (board.libc.kind == "musl"):
        problem = f"builds for {machine}, and {board.name} has {board.libc.kind}"
    else:
        return
    install = machines.install_command(machines.gcc_package(board))
    hint = f'set toolchain.prefix = "{machines.triplet(board)}-" ({install})'
    if board.toolchain.sdk:
        hint = "set toolchain.sdk to this board's SDK"
    raise BadInput(f"the compiler {Path(compiler).name} {problem}", hint)


def _ask(
    environment: Sequence[str], driver: Sequence[str], *question: str
) -> subprocess.CompletedProcess[str]:
    failure = f"the compiler {shown(Path(driver[0]))} does not run"
    hint = "check that it was unpacked whole, and is built for this workstation"
    command = [*environment, *driver, *question]
    try:
        done = subprocess.run(
            command, env=ninja.environment(), capture_output=True, errors="surrogateescape"
        )
    except OSError as error:
        raise BadInput(f"{failure}: {error.strerror}", hint) from None
    if done.returncode:
        raise BadInput(failure, hint, detail=done.stderr)
    return done


def own_library_folders(toolchain: Toolchain) -> list[Path]:
    """Where a GCC or Clang keeps libstdc++ and its like. Zig links its own in."""
    if toolchain.kind == "zig":
        return []
    said = _ask(toolchain.environment, toolchain.cc, "-print-search-dirs").stdout
    listed = said.partition("libraries: =")[2].strip().split(":")
    return list(dict.fromkeys(Path(name).resolve() for name in listed if os.path.isdir(name)))
