"""The plan for a kernel program: its executable, its two libraries and its header."""

import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from crosskern.artifact import Artifact
from crosskern.board import Api
from crosskern.build import opencl, shared_parts, stamp
from crosskern.build.audit import audit
from crosskern.build.finishing import SYMBOLS, publish
from crosskern.build.kernel_source import KernelSource, kernel_source
from crosskern.build.remaking import OBJECTS, Plan, hiding_places
from crosskern.build.render import RUNTIME_INCLUDE, Rendered, render, runtime_sources
from crosskern.program.agreement import check_signatures
from crosskern.program.kinds import KernelProgram
from crosskern.program.limits import check_limits

if TYPE_CHECKING:
    from crosskern.build.builder import Builder

_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*["<]([^">\0\n]+)', re.MULTILINE)


class Kernels(NamedTuple):
    source: KernelSource
    code: bytes


class Runtime(NamedTuple):
    flags: tuple[str, ...]
    library: list[Path]
    main: list[Path]
    stub: Path
    inputs: list[str]


def kernels(
    builder: "Builder", program: KernelProgram, api: Api, tune: Mapping[str, int]
) -> Kernels:
    check_limits(program.manifest, builder.board, api, tune)
    check_signatures(program, api)
    source = kernel_source(program, api)
    if api == "opencl":
        return Kernels(source, source.text.encode())
    from crosskern.build.cuda import compile_kernels

    return Kernels(source, compile_kernels(program, builder.board, source, tune))


def write_sources(
    builder: "Builder", program: KernelProgram, api: Api, tune: Mapping[str, int]
) -> tuple[Rendered, Kernels]:
    built_in = kernels(builder, program, api, tune)
    folder = builder.folder_for(program, api)
    rendered = render(
        builder.project, builder.board, program, api, folder, code=built_in.code, tune=tune
    )
    return rendered, built_in


def plan(
    builder: "Builder", program: KernelProgram, api: Api, tune: Mapping[str, int]
) -> Plan[Artifact]:
    rendered, built_in = write_sources(builder, program, api, tune)
    board, toolchain, name = builder.board, builder.toolchain(), program.name
    runtime = builder.once(("runtime", api), partial(_runtime, builder, api))
    folder = builder.folder_for(program, api)
    flags = (*shared_parts.OUR_FLAGS, *runtime.flags)
    compiles = {
        # A changed kernel is new to ccache, which would only add its own work.
        source: toolchain.compile(
            source, folder / OBJECTS / f"{source.stem}.o", flags, cached=False
        )
        for source in (*rendered.library, *rendered.main)
        if source.suffix == ".c"
    }
    library = [*(compiles[s].output for s in rendered.library if s in compiles), *runtime.library]
    main = [*(compiles[s].output for s in rendered.main if s in compiles), *runtime.main]
    link = partial(
        toolchain.link, flags=("-Wl,--gc-sections", str(runtime.stub)), libraries=[runtime.stub]
    )
    executable = link(folder / SYMBOLS / name, [*main, *library])
    shared = link(folder / SYMBOLS / f"lib{name}.so", library, soname=f"lib{name}.so")
    archive = toolchain.archive(folder / f"lib{name}.a", library)
    products = [folder / name, folder / f"lib{name}.so"]

    def finish() -> Artifact:
        for step, product in zip((executable, shared), products, strict=True):
            audit(step.output, board, toolchain.floor)
            publish(step.output, product)
        return Artifact(
            name,
            api,
            folder / name,
            kernels=stamp.digest(built_in.code, dict(tune)),
            symbols=executable.output,
            libraries=(archive.output, products[1], rendered.header),
        )

    return Plan(
        [*compiles.values(), executable, shared, archive],
        finish,
        partial(toolchain.explain, board, name),
        products=products,
        generated=[*rendered.library, *rendered.main, rendered.header, *rendered.included],
        borrowed=[*runtime.library, *runtime.main, runtime.stub],
        reads=[
            *files_read(program, built_in.source),
            *rendered.reads,
            *runtime.inputs,
            *toolchain.deciders,
        ],
        tools=toolchain.files,
        fixed_headers=toolchain.fixed_headers,
    )


def files_read(program: KernelProgram, source: KernelSource) -> list[str | Path]:
    """Also the places where a new file would change the kernel."""
    files = source.files
    beside = [*dict.fromkeys(path.parent for path in files)]
    not_found = _INCLUDE.findall(source.text)
    awaited = [top / name for name in not_found for top in (*beside, *program.include_folders)]
    return [*files, *hiding_places(files, program.include_folders), *awaited]


def _runtime(builder: "Builder", api: Api) -> Runtime:
    board, toolchain = builder.board, builder.toolchain()
    flags: tuple[str, ...] = (f"-I{RUNTIME_INCLUDE}",)
    if api == "opencl":
        if not (headers := shared_parts.opencl_flags(toolchain, board)):
            raise opencl.missing_headers()
        flags += (f"-DCL_TARGET_OPENCL_VERSION={opencl.target_version(board)}", *headers)
        functions = opencl.functions(board)
    else:
        functions = shared_parts.cuda_functions(board)
    stub = shared_parts.stub(toolchain, board, api, functions)
    library, main = runtime_sources(api)
    made = shared_parts.objects(toolchain, board, [*library, *main], flags)
    split = len(library)
    return Runtime(flags, made.result[:split], made.result[split:], stub.result, made.inputs)
