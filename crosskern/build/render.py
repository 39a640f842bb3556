"""Write a kernel program's host program, and the .j2 files of custom programs."""

import traceback
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from crosskern.board import Api, Board
from crosskern.board.profile import version_tuple
from crosskern.build import render_text, stamp
from crosskern.build.kernel_source import kernel_source
from crosskern.build.render_tables import match_parameters, tables
from crosskern.errors import BadInput
from crosskern.places import BUNDLED, shown, write_if_changed
from crosskern.program.kinds import KernelProgram
from crosskern.program.layout import checksum
from crosskern.program.signature import kernel_signatures
from crosskern.project import Project
from crosskern.text import read_text

if TYPE_CHECKING:
    from jinja2 import Environment

RUNTIME_INCLUDE = (BUNDLED / "host_src").resolve()
MOST_TEMPLATE_BYTES = 16 << 20

_RUNTIME = RUNTIME_INCLUDE / "runtime"
_INTERFACE = _RUNTIME / "interface.h"
_EXECUTABLE_ONLY = ("by_hand", "frame", "lock", "main", "npy", "receive", "serve", "watchdog")
_API_NAMES: dict[Api, str] = {"opencl": "OpenCL", "cuda": "CUDA"}
_LARGEST_LIMIT = (1 << 31) - 1  # fits a 32-bit board's size_t


class Rendered(Struct, frozen=True):
    library: list[Path]
    main: list[Path]
    header: Path
    reads: list[Path]  # the templates, and the files of constants
    included: list[Path]  # generated files that the sources include


def runtime_sources(api: Api) -> tuple[list[Path], list[Path]]:
    """The C files of every library for this API, and those that only its executable adds."""
    others = tuple(other for other in _API_NAMES if other != api)
    sources = [path for path in sorted(_RUNTIME.glob("*.c")) if not path.name.startswith(others)]
    return (
        [path for path in sources if path.stem not in _EXECUTABLE_ONLY],
        [path for path in sources if path.stem in _EXECUTABLE_ONLY],
    )


def language_option(board: Board) -> str:
    """Kernels build as the profile's OpenCL C, so what runs on one such board runs on all."""
    version = board.gpu("opencl").version
    # OpenCL 3.0 drivers, the emulator's among them, need not compile OpenCL C 2.0.
    return f"-cl-std=CL{'1.2' if version.startswith('2') else version}"


def render(
    project: Project,
    board: Board,
    program: KernelProgram,
    api: Api,
    folder: Path,
    *,
    code: bytes,
    tune: Mapping[str, int],
) -> Rendered:
    """Only files that change are written. An edit inside a kernel needs no template."""
    manifest, name = program.manifest, program.name
    targets = {
        "library.h.j2": folder / f"{name}.h",
        "library.c.j2": folder / f"{name}_library.c",
        "kernels.c.j2": folder / f"{name}_kernels.c",
        "main.c.j2": folder / f"{name}_main.c",
    }
    included = folder / f"{name}_code.inc"
    write_if_changed(included, render_text.literal(code, by_line=api == "opencl") + "\n")

    text = code.decode() if api == "opencl" else kernel_source(program, api).text
    parameters = match_parameters(manifest, api, kernel_signatures(text))
    tune = {key: tune.get(key, default) for key, default in manifest.default_tune.items()}
    reads = [_INTERFACE, *_template_files(project)]
    reads += [buffer.value for buffer in manifest.constants if isinstance(buffer.value, Path)]
    renderer = sorted(Path(__file__).parent.glob("render*.py"))
    sources = stamp.digest_of_files([*reads, *renderer])

    def state() -> str:
        written = stamp.digest_of_files(targets.values())
        return stamp.digest(board, repr(manifest), api, tune, parameters, sources, written)

    memo = folder / ".rendered"
    if not memo.is_file() or memo.read_bytes() != state().encode():
        context = _context(board, program, api, tune) | tables(manifest, api, parameters)
        for template, target in targets.items():
            write_if_changed(target, expand(project, template, context))
        write_if_changed(memo, state())
    header, *library, main = targets.values()
    return Rendered(library, [main], header, reads, [included])


def render_template(project: Project, board: Board, source: Path, target: Path) -> list[Path]:
    """Render a custom program's file with the profile. Returns the files that it may have read."""
    sections = {name: getattr(board, name) for name in ("cpu", "libc", "opencl", "cuda")}
    reads = [source, *sorted(source.parent.rglob("*.j2")), *_template_files(project)]
    context = {"board": board, **sections}
    write_if_changed(target, _expand(project, source, stamp.digest_of_files(reads), context))
    return reads


def expand(project: Project, template: str, context: Mapping[str, object]) -> str:
    """The project's template of that name, or else the bundled one."""
    paths = (folder / template for folder in project.folders("templates"))
    state = stamp.digest_of_files(_template_files(project))
    return _expand(project, next(filter(Path.exists, paths)), state, context)


def _template_files(project: Project) -> list[Path]:
    found = (path for folder in project.folders("templates") for path in folder.rglob("*"))
    return sorted(filter(Path.is_file, found))


def _context(
    board: Board, program: KernelProgram, api: Api, tune: Mapping[str, int]
) -> dict[str, object]:
    manifest, gpu = program.manifest, board.gpu(api)
    major, minor = version_tuple(gpu.version)[:2]
    options = manifest.options[api]
    if api == "opencl" and not any("-cl-std=" in option for option in options):
        options = (language_option(board), *options)
    return {
        "name": program.name,
        "prefix": render_text.symbol_prefix(program.name),
        "description": manifest.description,
        "manifest": manifest,
        "board": board,
        "api": api,
        "gpu": gpu,
        "api_name": f"{_API_NAMES[api]} {gpu.version}",
        "api_version": major * 100 + minor * 10,
        "options": " ".join(options),
        "tune": tune,
        "layout": checksum(manifest, api),
        "interface": _INTERFACE.read_text(encoding="utf-8"),
    }


@lru_cache(maxsize=8)
def _environment(folders: tuple[Path, ...], state: str) -> "Environment":
    """It keeps compiled templates for one `state` of the files: their times can mislead."""
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    environment = Environment(
        loader=FileSystemLoader(folders, encoding="utf-8-sig"),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(
        c_string=render_text.string,
        c_strings=render_text.strings,
        comment=render_text.comment,
        size=lambda limit: min(limit, _LARGEST_LIMIT),
    )
    return environment


def _expand(project: Project, path: Path, state: str, context: Mapping[str, object]) -> str:
    folders = tuple(dict.fromkeys((path.parent, *project.folders("templates"))))
    read_text(path, MOST_TEMPLATE_BYTES)  # for its clear errors
    try:
        return _environment(folders, state).get_template(path.name).render(context)
    except Exception as error:  # a template's expressions can raise anything
        frames = traceback.extract_tb(error.__traceback__)
        ours = [frame for frame in frames if not frame.filename.endswith(".py")]
        where = f"{shown(Path(ours[-1].filename))}:{ours[-1].lineno}" if ours else shown(path)
        problem = getattr(error, "message", None) or error
        raise BadInput(
            f"the template fails: {problem}",
            f"it can use: {', '.join(context)}",
            where=where,
        ) from None
