"""The one self-contained text that any CUDA compiler is given for a kernel program."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path

from msgspec import Struct

from crosskern.build.cuda_from_opencl import Refusal, adapt_opencl
from crosskern.build.kernel_source import KernelSource
from crosskern.errors import BuildFailed
from crosskern.places import shown
from crosskern.program.kinds import KernelProgram

_HEADERS = Path(__file__).parent
_C_HEADER = re.compile(
    r"^[ \t]*#[ \t]*include[ \t]*[<\"](?:"
    r"(?:stdint|stddef|stdio|stdlib|string|limits|float|math|assert)\.h"
    r"|c(?:stdint|stddef|stdio|stdlib|string|limits|float|math|assert)"
    r"|(?:cuda|cuda_runtime|device_launch_parameters)\.h)[>\"]",
    re.MULTILINE,
)
_SPECIFIER = (
    r'extern\s*"C"|static\b|void\b|__global__\b'
    r"|__(?:launch_bounds|maxnreg|cluster_dims)__\s*\((?:[^()]|\([^()]*\))*\)"
)
_DECLARATION = re.compile(
    rf"(template\s*<[^;{{}}]{{0,200}}>\s*)?\b((?:(?:{_SPECIFIER})\s*){{2,8}})(\w+)(?=\s*\()"
)


class CudaSource(Struct, frozen=True):
    text: str
    options: tuple[str, ...]
    file: str  # the user's, for messages
    from_opencl: bool = False
    refusals: tuple[Refusal, ...] = ()  # each makes the text fail to compile, if it is reached


def cuda_source(
    program: KernelProgram, source: KernelSource, tune: Mapping[str, int]
) -> CudaSource:
    path = program.kernel_file("cuda")
    assert path
    manifest = program.manifest
    kernels = {step.kernel for step in manifest.launches("cuda")}
    options = manifest.options["cuda"]
    words = set(re.findall(r"\w+", " ".join((source.text, *options))))
    # Defined here and not with -D, a tune value named T cannot upset the compiler's own headers.
    defines = "".join(f"#define {name} {value}\n" for name, value in tune.items() if name in words)
    if path.suffix.lower() == ".cu":
        text, replaced = _C_HEADER.subn("", _with_c_linkage(source.text, kernels))
        libc = _header("cuda_libc.cuh") if replaced else ""
        return CudaSource(libc + defines + text, options, shown(path))

    text, refusals = adapt_opencl(source.text, kernels)
    opencl_options = " ".join(manifest.options["opencl"])
    if "-cl-single-precision-constant" in opencl_options:
        raise BuildFailed(
            "-cl-single-precision-constant cannot be carried over from OpenCL to CUDA",
            f"write 0.5f for 0.5 and drop the option, or give {program.name} a kernel.cu",
            where=shown(manifest.path),
        )
    for name, equals, value in re.findall(r"(?:^| )-D *(\w+)(=?)(\S*)", opencl_options):
        defines += f"#define {name} {adapt_opencl(value, ())[0] if equals else 1}\n"
    if re.search(r"#\s*pragma\s+OPENCL\s+FP_CONTRACT\s+OFF", source.text):
        options = ("--fmad=false", *options)
    prelude = _header("cuda_libc.cuh") + _header("cuda_prelude.cuh")
    text = f"{prelude}{defines}namespace opencl {{\n{text}\n}}\n"
    return CudaSource(text, options, shown(path), from_opencl=True, refusals=refusals)


def _header(name: str) -> str:
    return f'#line 1 "<{name}>"\n{(_HEADERS / name).read_text(encoding="utf-8")}'


def _with_c_linkage(text: str, kernels: Collection[str]) -> str:
    """Declare the manifest's kernels extern "C", so that the driver finds them by name."""

    def declare(found: re.Match[str]) -> str:
        template, specifiers, name = found.groups()
        if template or name not in kernels or "__global__" not in specifiers:
            return found[0]
        return 'extern "C" ' + re.sub(r'extern[ \t]*"C"|static\b', "", specifiers) + name

    return _DECLARATION.sub(declare, text)
