import struct

import pytest

from crosskern.build import cuda, cuda_compilers
from crosskern.build.cuda import compile_kernels, find_toolkit
from crosskern.build.kernel_source import kernel_source
from crosskern.errors import BuildFailed
from crosskern.project import Project

BODY = "(const int *src, int *dst, int n) { dst[0] = src[0] * T; }\n"
KERNEL = f'extern "C" __global__ void work{BODY}'


def contents(image):
    """The kind and SM of each entry of a fat binary."""
    assert image.startswith(b"\x50\xed\x55\xba")
    found, at = set(), 16
    while at < len(image):
        kind, header_size, size, sm = struct.unpack_from("<H2xIQ12xI", image, at)
        found.add(({1: "ptx", 2: "cubin"}[kind], sm))
        at += header_size + size
    return found


@pytest.fixture
def board(project):
    def with_cuda(settings="", base="x86-nvidia"):
        project.write("boards/mine.toml", f'extends = "{base}"\n[cuda]\n{settings}\n')
        return Project(project.root).board("mine")

    return with_cuda


def test_an_image_has_a_cubin_for_each_sm_and_ptx_for_the_newest(compile_cuda):
    image = compile_cuda("kernel.cu", KERNEL, board="x86-nvidia")
    assert contents(image) == {("ptx", 90), *(("cubin", sm) for sm in (75, 80, 86, 90))}


@pytest.mark.parametrize("name", ["vector_add", "equalize", "keyframes"])
def test_the_wheels_build_bundled_kernels_for_a_jetson(name, project, wheels, monkeypatch):
    monkeypatch.setenv("CROSSKERN_CUDA", str(wheels))
    opened = Project(project.root)
    program = opened.program(name)
    source, tune = kernel_source(program, "cuda"), program.manifest.default_tune
    image = compile_kernels(program, opened.board("jetson-orin"), source, tune)
    assert contents(image) == {("cubin", 87), ("ptx", 87)}
    for step in program.manifest.launches("cuda"):
        assert f".entry {step.kernel}(".encode() in image


def test_a_toolkit_without_nvrtc_builds_with_nvcc(compile_cuda, wheels, tmp_path, monkeypatch):
    (tmp_path / "toolkit").mkdir()
    for part in ("bin", "include"):
        (tmp_path / "toolkit" / part).symlink_to(wheels / "cu13" / part)
    monkeypatch.setenv("CROSSKERN_CUDA", str(tmp_path / "toolkit"))
    opencl = """
        __constant int weights[2] = {1, 2};
        struct __attribute__((packed)) pair { int a, b; };
        __attribute__((always_inline))
        struct pair twice(int x) { struct pair p = {x, x << weights[x & 1]}; return p; }
        __kernel void work(__global const int *src, __global int *dst, int n)
        { dst[0] = twice(src[0]).b; }
    """
    image = compile_cuda("kernel.cl", opencl)
    assert b".entry work(" in image
    assert contents(image) == {("cubin", 90), ("ptx", 90)}
    with pytest.raises(BuildFailed, match=r"kernel\.cu:2: .*undefined"):
        compile_cuda("kernel.cu", "//\n" + KERNEL.replace("src[0]", "scr[0]"))


@pytest.mark.parametrize(
    "declaration",
    [
        "__global__ void work",
        "void __global__ work",
        "static __global__\nvoid __launch_bounds__(64, (2))\nwork",
        'extern "C"\n__global__ void work',
        "__global__ void work(const int *, int *, int);\n__global__ void work",
    ],
)
def test_kernels_keep_their_plain_names(compile_cuda, declaration):
    assert b".text.work\0" in compile_cuda("kernel.cu", declaration + BODY)


def test_a_mangled_kernel_is_refused(compile_cuda):
    with pytest.raises(BuildFailed, match=r"(?s)'work' has a C\+\+ name.*extern \"C\""):
        compile_cuda("kernel.cu", f"#define KERNEL __global__ void\nKERNEL work{BODY}")


def test_the_usual_c_headers_can_be_included(compile_cuda):
    text = """
        #include <cuda_runtime.h>
        #include <stdint.h>
        #include <cfloat>
        #include <math.h>
        #include <cuda_fp16.h>
        #include <cuda/std/cstdint>
        __global__ void work(const int32_t *src, int32_t *dst, int n)
        { dst[0] = uint8_t(src[0]) * M_PI + uint64_t(n) * FLT_EPSILON; }
    """
    assert b".entry work(" in compile_cuda("kernel.cu", text)


def test_an_error_points_into_the_users_header(compile_cuda, project):
    project.write("kernels/p/parts.h", "// parts\n\n__device__ int f() { return nothing; }\n")
    with pytest.raises(BuildFailed, match='"nothing" is undefined') as raised:
        compile_cuda("kernel.cu", f'#include "parts.h"\n{KERNEL}')
    assert raised.value.where.endswith("kernels/p/parts.h:3")


def test_errors_without_a_line_still_give_their_cause(compile_cuda):
    text = """extern "C" __global__ void work(const int *src, int *dst, int n)
        { __shared__ int big[99999]; big[n] = 1; dst[0] = big[src[0]]; }"""
    with pytest.raises(BuildFailed, match=r"kernel\.cu: .*too much shared data"):
        compile_cuda("kernel.cu", text)
    with pytest.raises(BuildFailed, match="--no-such"):
        compile_cuda("kernel.cu", KERNEL, more='[options]\ncuda = ["--no-such"]')


def test_only_what_changes_the_code_compiles_again(compile_cuda, monkeypatch):
    compiled = []
    real = cuda_compilers.make_fatbin
    monkeypatch.setattr(cuda_compilers, "make_fatbin", lambda *a: compiled.append(1) or real(*a))
    first = compile_cuda("kernel.cu", KERNEL)
    assert compile_cuda("kernel.cu", KERNEL, UNUSED=2) == first
    assert len(compiled) == 1
    assert compile_cuda("kernel.cu", KERNEL, T=5) != first
    assert compile_cuda("kernel.cu", KERNEL.replace("*", "* ") + "//", board="jetson-orin") != first
    assert len(compiled) == 3


def test_the_cache_keeps_within_its_size(compile_cuda, project, monkeypatch):
    size = len(compile_cuda("kernel.cu", KERNEL))
    monkeypatch.setattr(cuda, "CACHE_BYTES", size * 2.5)
    for value in range(4, 8):
        compile_cuda("kernel.cu", KERNEL, T=value)
    assert len(list((project.home / "cuda").iterdir())) == 2


def test_a_later_minor_version_serves_and_a_later_major_does_not(board, wheels, monkeypatch):
    monkeypatch.setenv("CROSSKERN_CUDA", str(wheels))
    assert find_toolkit(board(base="jetson-orin")).version == "12.9"
    assert find_toolkit(board(), need_nvcc=True).version == "13.0"
    monkeypatch.setenv("CROSSKERN_CUDA", str(wheels / "cu13"))
    with pytest.raises(BuildFailed, match=r"(?s)13\.0 .* too new .* CUDA 12\.2.*cuda12 extra"):
        find_toolkit(board(base="jetson-orin"))


@pytest.mark.parametrize(
    ("settings", "need_nvcc", "message"),
    [
        ('version = "10.2"\nsms = [53]', False, "too new for mine.*a CUDA 10 toolkit"),
        ("sms = [61]", True, "too new to build for mine's sm_61.*a CUDA 12 toolkit"),
        ('version = "12.6"', True, "too new for mine.*hint: install a CUDA 12 toolkit"),
    ],
)
def test_an_unsuitable_compiler_names_the_remedy(
    board, wheels, monkeypatch, settings, need_nvcc, message
):
    monkeypatch.setenv("CROSSKERN_CUDA", str(wheels))
    with pytest.raises(BuildFailed, match=f"(?s){message}"):
        find_toolkit(board(settings), need_nvcc)


@pytest.mark.parametrize(("base", "extra"), [("x86-nvidia", "cuda13"), ("jetson-orin", "cuda12")])
def test_no_compiler_names_the_extra(board, tmp_path, monkeypatch, base, extra):
    monkeypatch.setenv("CROSSKERN_CUDA", str(tmp_path))
    with pytest.raises(BuildFailed, match=f"(?s)not installed.*{extra} extra"):
        find_toolkit(board(base=base))
