"""The plan for a custom program: its sources, the libraries that it names and those it makes."""

import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from crosskern.artifact import Artifact
from crosskern.board import Api
from crosskern.build import libraries, machines, nvcc, opencl, shared_parts, wrappers
from crosskern.build.audit import audit
from crosskern.build.cuda_toolkit import Toolkit, find_toolkit
from crosskern.build.finishing import SYMBOLS, publish
from crosskern.build.ninja import Step
from crosskern.build.remaking import OBJECTS, Plan
from crosskern.build.toolchain import LIBCXX_REMEDY, Language, Toolchain, each, for_language
from crosskern.errors import BadInput, BuildFailed
from crosskern.places import replacing, shown
from crosskern.program.custom import CustomProgram, language
from crosskern.progress import log

if TYPE_CHECKING:
    from crosskern.build.builder import Builder

RENDERED = "rendered"


def render_templates(builder: "Builder", program: CustomProgram, api: Api) -> dict[Path, Path]:
    """What each template became."""
    folder = builder.folder_for(program, api) / RENDERED
    rendered = {
        path: (folder / _inside(path, program)).with_suffix("") for path in program.templates
    }
    if rendered:
        from crosskern.build.render import render_template

        for template, target in rendered.items():
            render_template(builder.project, builder.board, template, target)
    return rendered


def plan(builder: "Builder", program: CustomProgram, api: Api) -> Plan[Artifact]:
    if not program.sources:
        raise BadInput(f"{shown(program.folder)} has no .c, .cpp or .cu file")
    return _Planner(builder, program, api).plan()


def _inside(path: Path, program: CustomProgram) -> str:
    """A source's place in the build folder, even if it lies outside the program's."""
    inside = str(path).removeprefix(f"{program.folder}/")
    return (
        os.path.relpath(path, program.folder).replace("../", "__/") if inside[0] == "/" else inside
    )


class _Named:
    """What program.toml names, as one toolchain finds it."""

    def __init__(self, builder: "Builder", program: CustomProgram, toolchain: Toolchain) -> None:
        board, settings, lib = builder.board, program.settings, program.folder / "lib"
        packages = [name for name in settings.packages if not libraries.is_provided(name)]
        ask = partial(libraries.package_flags, packages, toolchain, where=program.where("packages"))
        self.cflags = [*libraries.anchored(settings.cflags, program.folder), *ask("--cflags")]
        for flag in (*self.cflags, *board.toolchain.cflags):
            if flag.startswith("-mfloat-abi=") and ("hard" in flag) != machines.is_hard_float(
                board
            ):
                raise BuildFailed(
                    f"{flag} would mix soft-float and hard-float code: "
                    f"{board.name} is {machines.description(board)}",
                    "take the flag out",
                )
        ldflags = [*libraries.anchored(settings.ldflags, program.folder), *ask("--libs")]
        if toolchain.kind == "zig":
            self.cflags, ldflags = ([*machines.for_zig(f, board)] for f in (self.cflags, ldflags))
        folders = [Path(f[2:]) for f in (*ldflags, *board.toolchain.ldflags) if f.startswith("-L")]
        self.finder = libraries.Finder(board, toolchain, [lib / board.arch, lib, *folders])
        self.found: list[libraries.Library] = []
        self.ldflags: list[str] = []
        for word in (*ldflags, *(_as_flag(name) for name in settings.libraries)):
            is_path = not word.startswith("-") and (".so" in word or word.endswith((".a", ".o")))
            if not is_path and not word.startswith("-l"):
                self.ldflags.append(word)
            elif not libraries.is_provided(word):
                path = program.folder / os.path.expanduser(word)
                library = self.finder.at(path) if is_path else self.finder.find(word[2:])
                self.found += [library] if library else []
                self.ldflags += libraries.link_flags(library) if library else [word]
        if any(library.soname for library in self.found):
            self.ldflags.append("-Wl,--allow-shlib-undefined")
        self.deployed = self.finder.to_deploy(self.found)


def _as_flag(name: str) -> str:
    return name if "/" in name else f"-l{libraries.short_name(name)}"


class _Planner:
    def __init__(self, builder: "Builder", program: CustomProgram, api: Api) -> None:
        self.builder, self.program, self.api = builder, program, api
        self.board = builder.board
        self.folder = builder.folder_for(program, api)
        self.languages = {language(source) for source in program.sources}
        self.toolkit = self._find_toolkit()
        self.toolchain, self.named = self._choose_toolchain()
        self.rendered = render_templates(builder, program, api)
        self.generated = list(self.rendered.values())
        self.include_folders = [*program.include_folders]
        self.include_folders[:0] = [self.folder / RENDERED] if self.rendered else []

    def _find_toolkit(self) -> Toolkit | None:
        if "cuda" in self.languages:
            return find_toolkit(self.board, need_nvcc=True)
        if self.program.apis == ("cuda",):
            return find_toolkit(self.board)
        with suppress(BuildFailed):
            return find_toolkit(self.board) if self.api == "cuda" else None
        return None

    def _choose_toolchain(self) -> tuple[Toolchain, _Named]:
        toolchain = self.builder.toolchain(gcc="cuda" in self.languages)
        named = _Named(self.builder, self.program, toolchain)
        # Even where it links, the two disagree on the layout of every std::vector in a struct.
        for library in named.found if toolchain.kind == "zig" else ():
            if library.uses_libstdcxx and ("c++" in self.languages or not library.soname):
                reason = f"{library.path.name} uses libstdc++"
                if self.board.toolchain.kind:
                    raise BuildFailed(f"{reason}, and zig's C++ library is libc++", LIBCXX_REMEDY)
                log.info("%s, so gcc builds %s", reason, self.program.name)
                toolchain = self.builder.toolchain(gcc=True)
                return toolchain, _Named(self.builder, self.program, toolchain)
        return toolchain, named

    def plan(self) -> Plan[Artifact]:
        program, toolchain, named = self.program, self.toolchain, self.named
        for library in named.deployed.values():
            audit(library.path, self.board, toolchain.floor, prebuilt=True)
        flags = [*each("-I", self.include_folders), *named.cflags]
        headers = self._gpu_headers()
        compiles = {source: self._compile(source, flags, headers) for source in program.sources}
        stubs = self._stubs()
        links: list[Step] = []
        for name, sources in program.shared_sources.items():
            links.append(self._link(sources, compiles, links, stubs, f"lib{name}.so"))
        in_libraries = {path for paths in program.shared_sources.values() for path in paths}
        own = [source for source in program.sources if source not in in_libraries]
        links.append(self._link(own, compiles, links, stubs))
        products = [self.folder / step.output.relative_to(self.folder / SYMBOLS) for step in links]
        copies = {self.folder / "lib" / name: each.path for name, each in named.deployed.items()}
        steps = [*compiles.values(), *links]
        packages = libraries.package_folders(toolchain) if program.settings.packages else []
        includable = program.files if self.rendered else []
        return Plan(
            steps,
            partial(self._finish, links, products, copies),
            partial(toolchain.explain, self.board, program.name, steps=steps),
            products=[*products, *copies],
            generated=self.generated,
            borrowed=stubs,
            reads=[*named.finder.looked_at, *packages, *includable, *toolchain.deciders],
            tools=toolchain.files,
            include_folders=self.include_folders,
            fixed_headers=toolchain.fixed_headers,
        )

    def _gpu_headers(self) -> list[str]:
        flags = list(each("-isystem", self.toolkit.include_folders)) if self.toolkit else []
        if "opencl" in self.board.apis:
            flags[:0] = shared_parts.opencl_flags(self.toolchain, self.board)
        return flags

    def _stubs(self) -> list[Path]:
        functions: dict[Api, list[str]] = {}
        if "opencl" in self.board.apis:
            functions["opencl"] = opencl.functions(self.board)
        if self.toolkit:
            functions["cuda"] = shared_parts.cuda_functions(
                self.board, self.toolkit.include_folders
            )
        make = partial(shared_parts.stub, self.toolchain, self.board)
        return [make(api, names).result for api, names in functions.items()]

    def _compile(self, source: Path, flags: list[str], headers: list[str]) -> Step:
        output = self.folder / f"{OBJECTS}/{quote(os.fsencode(_inside(source, self.program)))}.o"
        file = self.rendered.get(source, source)
        flags = flags if file == source else [*flags, f"-I{source.parent}"]
        if language(source) != "cuda":
            kind: Language = "c++" if language(source) == "c++" else "c"
            spelt = () if file.suffix.islower() else ("-x", kind)
            own = ("-Wall", *for_language(flags, kind), *headers, *spelt)
            return self.toolchain.compile(file, output, own, kind)
        assert self.toolkit
        compiler = self.folder / ".nvcc" / ("clang++" if self.toolchain.kind == "clang" else "g++")
        self.generated.append(wrappers.write_compiler(compiler, self.board, self.toolchain, "c++"))
        flags = [*nvcc.shared_flags(flags), *self.program.settings.cuda_flags]
        return nvcc.compile_step(self.toolkit, self.board, compiler, file, output, flags)

    def _link(
        self,
        sources: Sequence[Path],
        compiles: dict[Path, Step],
        earlier: Sequence[Step],
        stubs: Sequence[Path],
        soname: str = "",
    ) -> Step:
        """Objects first, then whatever they need, so that any linker finds every symbol."""
        ours = [step.output for step in reversed(earlier)]
        runtime = []
        if self.toolkit and ("cuda" in self.languages or self.toolkit.library_folders):
            runtime.append(nvcc.runtime_library(self.toolkit, self.board))
        flags = [*map(str, ours), *self.named.ldflags, *map(str, runtime)]
        flags += ["-Wl,--as-needed", *map(str, stubs)]
        flags += ["-Wl,--no-undefined"] if soname else []
        static_cxx = any(each.uses_libstdcxx and not each.soname for each in self.named.found)
        is_cxx = static_cxx or any(language(source) != "c" for source in sources)
        return self.toolchain.link(
            self.folder / SYMBOLS / (f"lib/{soname}" if soname else self.program.name),
            [compiles[source].output for source in sources],
            flags,
            "c++" if is_cxx else "c",
            soname=soname,
            libraries=[*ours, *runtime, *stubs, *(each.path for each in self.named.found)],
        )

    def _finish(
        self, links: list[Step], products: list[Path], copies: dict[Path, Path]
    ) -> Artifact:
        linked = [audit(step.output, self.board, self.toolchain.floor) for step in links]
        for step, product in zip(links, products, strict=True):
            publish(step.output, product)
        for product, original in copies.items():
            with replacing(product) as draft:
                shutil.copyfile(original, draft)
        needed = {name for elf in linked for name in elf.needed}
        needed |= {name for each in self.named.deployed.values() for name in each.needed}
        drivers = [api for api, soname in shared_parts.SONAMES.items() if soname in needed]
        declared = self.api if len(self.program.apis) == 1 else None
        *shared, executable = products
        return Artifact(
            self.program.name,
            declared or (self.api if self.api in drivers else next(iter(drivers), None)),
            executable,
            files={f"lib/{path.name}": path for path in (*shared, *copies)},
            symbols=links[-1].output,
        )
