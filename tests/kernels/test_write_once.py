import platform
import random
import re
from pathlib import Path

import pytest

from crosskern.build.cuda import compile_kernels
from crosskern.build.cuda_from_opencl import adapt_opencl
from crosskern.build.kernel_source import kernel_source
from crosskern.errors import BuildFailed
from crosskern.program.kinds import KernelProgram
from crosskern.project import Project

EVERY_BUILTIN = Path(__file__).parent / "write_once"


def kernel(body, before=""):
    """`before` is on line 1 and `body` on line 4."""
    head = "__kernel void work(__global const int *src, __global int *dst, int n)"
    return f"{before} //\n{head}\n{{\n{body}\n}}\n"


def stored_constants(image):
    """What a kernel that the compiler could work out writes to dst[0], dst[1] and so on."""
    ptx = image[image.rindex(b".entry work(") :].decode(errors="replace")
    registers = dict(re.findall(r"mov\.[ub]32\s+(%r\d+), (-?\d+);", ptx))
    stores = re.findall(r"st\.global\.[ub]32\s+\[%rd\d+(?:\+(\d+))?\], (\S+);", ptx)
    return [int(registers.get(v, v)) for _, v in sorted(stores, key=lambda s: int(s[0] or 0))]


def test_every_builtin_compiles_for_a_jetson(project, wheels, monkeypatch):
    monkeypatch.setenv("CROSSKERN_CUDA", str(wheels))
    program, board = KernelProgram(EVERY_BUILTIN), Project(project.root).board("jetson-orin")
    image = compile_kernels(program, board, kernel_source(program, "cuda"), {})
    assert set(re.findall(rb"\.entry (\w+)\(", image)) == {b"integers", b"reals", b"together"}


def test_expressions_mean_what_they_do_in_opencl(compile_cuda):
    meanings = {
        "1 << 33": 2,
        "-256 >> 36": -16,
        "1 << 2 + 1": 8,
        "(x <<= 34)": 12,
        "(int)(1L << 33 >> 32)": 2,
        "(char)200": -56,
        "abs(-3) - 4 > 0": 1,
        "any(1)": 0,
        "all(-1)": 1,
        "select(5, 6, 2)": 6,
        "rotate((uchar)0x81, (uchar)9)": 3,
        "add_sat((char)100, (char)100)": 127,
        "sub_sat(3u, 5u)": 0,
        "hadd(INT_MAX, INT_MAX)": 2**31 - 1,
        "mul_hi(-2, 3)": -1,
        "convert_uchar_sat(-7)": 0,
        "convert_short_sat(1e9f)": 32767,
        "convert_int_sat(0xffffffffu)": 2**31 - 1,
        "as_int(1.0f)": 0x3F800000,
        "clamp(300, 0, 255)": 255,
        "convert_int_sat(x > 0)": 1,
        "as_int(far)": 0x7F800000,
        "T + FROM_OPTIONS": 43,
    }
    body = "int x = 3;" + "".join(f"dst[{i}] = {text};" for i, text in enumerate(meanings))
    options = '[options]\nopencl = ["-D FROM_OPTIONS=40", "-cl-mad-enable"]'
    image = compile_cuda(
        "kernel.cl", kernel(body, "__constant float far = INFINITY;"), more=options
    )
    assert dict(zip(meanings, stored_constants(image), strict=True)) == meanings


def test_char_is_given_its_sign_on_an_arm_workstation(monkeypatch):
    monkeypatch.setattr(platform, "machine", lambda: "aarch64")
    text, _ = adapt_opencl("typedef char a; typedef unsigned char b;", ())
    assert text == "typedef signed char a; typedef unsigned char b;"


def test_contraction_can_be_switched_off(compile_cuda):
    body = "dst[0] = as_int(as_float(src[0]) * as_float(src[1]) + as_float(src[2]));"
    assert b"fma.rn.f32" in compile_cuda("kernel.cl", kernel(body))
    exact = kernel(body, "#pragma OPENCL FP_CONTRACT OFF")
    assert b"fma.rn.f32" not in compile_cuda("kernel.cl", exact)


@pytest.mark.parametrize(
    ("before", "body", "line", "name"),
    [
        ("", "__local int a[4]; __local int *p = a + n;", 4, "a __local pointer"),
        ("", "local int a[4], *p;", 4, "a __local pointer"),
        ("", "__local int a[4][4]; __local int (*rows)[4] = a;", 4, "a __local pointer"),
        ("", "__local int a[4]; *(volatile __local uint *)a = 1;", 4, "a __local pointer"),
        ("void f(__local int a[]) {}", "", 1, "a __local pointer"),
        ("#define POINTER int *", "__local POINTER p;", 4, "a __local pointer"),
        ("typedef __local int shared;", "shared *p;", 1, "a typedef with __local"),
        ("#define LOCAL __local", "LOCAL int *p;", 1, "__local hidden in a macro"),
        ("", "dst[0] = ((int2)(1, 2)).x;", 4, "the vector type 'int2'"),
        ("#define V float4", "V v;", 1, "the vector type 'float4'"),
        ("", "vstore4(vload4(0, src), 0, dst);", 4, "the vector built-in 'vstore4'"),
        ("void f(read_only image2d_t picture) {}", "", 1, "the image built-in 'image2d_t'"),
        ("", "dst[0] = vload_half(0, src);", 4, "half precision in 'vload_half'"),
        ("", "dst[0] = work_group_reduce_add(n);", 4, "'work_group_reduce_add'"),
        ("", "wait_group_events(0, 0);", 4, "'wait_group_events'"),
        ("typedef int v __attribute__((ext_vector_type(4)));", "", 1, "'ext_vector_type'"),
        ("#define V(T, N) T##N", "V(float, 3) v;", 4, "float3"),
        ("", "dst[0] = get_work_dim();", 4, "'get_work_dim'"),
    ],
)
def test_what_the_prelude_would_get_wrong_is_refused(compile_cuda, before, body, line, name):
    with pytest.raises(BuildFailed, match=re.escape(name)) as raised:
        compile_cuda("kernel.cl", kernel(body, before))
    assert raised.value.where.endswith(f"kernels/p/kernel.cl:{line}")
    assert "kernel.cu" in raised.value.hint


def test_only_what_cuda_reaches_is_refused(compile_cuda):
    body = """// float4 and __local int *p in a comment
        #ifndef __CUDACC__
        int4 wide = vload4(0, src);
        #endif
        #define UNUSED_TYPE float8
        #define TILE(name) __local int name[8 * 8]
        TILE(tile);
        tile[get_local_id(0)] = src[0];
        barrier(CLK_LOCAL_MEM_FENCE);
        dst[0] = tile[n];"""
    assert b".shared" in compile_cuda("kernel.cl", kernel(body))
    with pytest.raises(BuildFailed, match=r'kernel\.cl:13: .*"m" is undefined'):
        compile_cuda("kernel.cl", kernel(body.replace("[n]", "[m]")))


def test_any_text_keeps_its_lines():
    words = re.split(r"( )", (EVERY_BUILTIN / "kernel.cl").read_text())
    words += ["/*", "*/", '"', "'", "\\\n", "#", '\n#line 7 "a"\n', "float4", "__local", "}", "("]
    rng = random.Random(0)
    for _ in range(200):
        text = "".join(rng.choices(words, k=rng.randrange(60)))
        assert adapt_opencl(text, ())[0].count("\n") == text.count("\n")
