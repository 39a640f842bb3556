import random
from pathlib import Path

import numpy as np
import pytest

from crosskern.errors import BadInput
from crosskern.program.agreement import check_signatures, signature_findings, swapped_arguments
from crosskern.program.binding import bind
from crosskern.program.element import ELEMENTS
from crosskern.program.job import Device
from crosskern.program.kinds import KernelProgram
from crosskern.program.limits import check_limits
from crosskern.project import Project

MANIFEST = """\
[inputs]
src = "u8[height, width]"

[outputs]
dst = { type = "f32[height, width]", atol = 1e-5 }

[params]
gain = { type = "f32", default = 1.0 }

[tune]
GROUP = [64, 128]

[[steps]]
kernel = "scale"
args = ["src", "dst", "width", "height", "gain"]
global = ["width", "height"]
local = ["GROUP", 1]
"""
KERNEL = """\
/* __kernel void old(int a) { */
__kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
void scale(__global const uchar *restrict src, global float *dst, // the result, (scaled)
           int width, const int height, float gain) {}
"""


@pytest.fixture
def program(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def make(old="", new="", text=MANIFEST):
        assert old in text
        (tmp_path / "program.toml").write_bytes(text.replace(old, new, 1).encode())
        (tmp_path / "kernel.cl").write_text(KERNEL)
        return KernelProgram(tmp_path)

    return make


@pytest.fixture
def rk3288(tmp_path):
    return Project(tmp_path).board("rk3288")


@pytest.mark.parametrize(
    ("old", "new", "line", "words"),
    [
        ("[inputs]", "[input]", 1, "did you mean 'inputs'"),
        ("u8[", "uint8[", 2, "did you mean 'u8'"),
        ("u8[height, width]", "u8", 2, "not a type with a shape"),
        ("height, width]", "height][width]", 2, 'write it as "f32[height, width]"'),
        ("height, width]", "height\uff0cwidth]", 2, "not an ASCII sign"),
        ("[[steps]]", "[steps]", 13, "write [[steps]]"),
        ('"gain"]', '"f32[GROUP]"]', 15, '{ local = "f32[GROUP]" }'),
        ("f32[height,", "f32[heigth,", 5, "did you mean 'height'"),
        ("atol", "atoll", 5, "did you mean 'atol'"),
        ("atol = 1e-5", 'length = "src"', 5, "needs a u32[1]"),
        ("dst = {", "src = {", 5, "one buffer"),
        ("gain = {", "float = {", 8, "reserved word"),
        ("default = 1.0", "default = 1e60", 8, "does not fit in f32"),
        ("GROUP = [64, 128]", "GROUP = []", 11, "tune.GROUP"),
        ("GROUP = [64, 128]", "GROUP = [64, 128", 13, "not valid TOML"),
        ('kernel = "scale"', 'kernel = "a;b"', 14, "cannot be a kernel's name"),
        ('kernel = "scale"', 'kernel = "scael"', 15, "did you mean 'scale'"),
        ('"gain"]', '"gian"]', 15, "did you mean 'gain'"),
        (', "gain"]', "]", 15, "(kernel.cl:3) takes 5 arguments, and the step gives 4"),
        ('"height", "gain"]', '"gain", "height"]', 15, "takes 'height' as int"),
        ('global = ["width"', 'global = ["width / 4"', 16, "ceil_div"),
        ('global = ["width"', 'global = ["gain"', 16, "float param"),
        ("local = [", "locale = [", 17, "did you mean 'local'"),
        ('["GROUP", 1]', '["GROUP"]', 17, "the same number"),
        ("[inputs]", 'constraints = ["GROUP > 64"]\n[inputs]', 1, "default tune values break"),
    ],
)
def test_a_mistake_is_named_with_its_line(program, old, new, line, words):
    with pytest.raises(BadInput) as raised:
        check_signatures(program(old, new), "opencl")
    assert raised.value.where == f"program.toml:{line}"
    assert words in str(raised.value)


def test_a_kernel_may_not_override_a_tune_value(program):
    made = program()
    harmless = "/*\n#define GROUP 1\n*/\n#ifndef GROUP\n#define GROUP 2\n#endif\n"
    Path("kernel.cl").write_text(f"{harmless}# define GROUP 64 // ours\n{KERNEL}")
    [found] = signature_findings(made, "opencl")
    assert (found.code, found.evidence) == ("tune-redefined", ("kernel.cl:7",))


def test_swapped_arguments_are_suspected_unless_the_kernel_runs_twice(program):
    assert swapped_arguments(program(), "opencl") == []
    text = MANIFEST.replace('"width", "height", "gain"', '"height", "width", "gain"')
    [found] = swapped_arguments(program(text=text), "opencl")
    assert "'height' as its 'width' and 'width' as its 'height'" in found.summary
    twice = text + MANIFEST[MANIFEST.index("[[steps]]") :]
    assert swapped_arguments(program(text=twice), "opencl") == []


def test_files_as_editors_save_them_read_alike(program):
    clean = program().manifest
    saved = MANIFEST.replace(" = ", "\t=\t").replace("u8[", "U8 [ ").replace("\n", " # 注释\r\n")
    assert program(text="\ufeff" + saved).manifest == clean
    assert signature_findings(program(), "opencl") == []


def test_another_encoding_is_named(program, tmp_path):
    made = program()
    (tmp_path / "program.toml").write_bytes((MANIFEST + "# 注释\n").encode("gbk"))
    with pytest.raises(BadInput, match=r"program.toml:18: the file is not UTF-8"):
        _ = made.manifest


def test_damaged_manifests_load_or_are_refused(program):
    rng = random.Random(3)
    values = ["1", "-1", "1.5", "true", '""', '"n"', "[]", "[[1]]", "{}", "{ a = 1 }", '["src"]']
    refused = 0
    for _ in range(500):
        lines = MANIFEST.splitlines()
        for index in rng.sample(range(len(lines)), 2):
            key = lines[index].partition("=")[0]
            lines[index] = rng.choice(["", rng.choice(lines), f"{key} = {rng.choice(values)}"])
        try:
            check_signatures(program(text="\n".join(lines)), "opencl")
        except BadInput as error:
            assert error.where.startswith("program.toml:")
            refused += 1
    assert refused > 300


def test_sizes_cannot_multiply_without_end(program):
    doubling = "".join(f's{i + 1} = "s{i} + s{i}"\n' for i in range(60))
    with pytest.raises(BadInput, match="more than 200 terms"):
        _ = program("[tune]", f'[sizes]\ns0 = "width"\n{doubling}[tune]').manifest


def test_dimensions_come_from_shapes_and_settings(program):
    manifest = program("u8[height, width]", "u8[height * 3 // 2, width]").manifest
    assert bind(manifest, {"src": (6, 8)}, {"height": "4"}) == {"height": 4, "width": 8, "gain": 1}
    with pytest.raises(BadInput, match="--set height="):
        bind(manifest, {"src": (6, 8)}, {})
    with pytest.raises(BadInput, match=r"= 9 with height = 6 \(set\)"):
        bind(manifest, {"src": (6, 8)}, {"height": 6})


@pytest.mark.parametrize(
    ("element", "given", "expected"),
    [
        ("u8", "0xff", 255),
        ("i32", "010", 10),
        ("i32", "1e3", 1000),
        ("i32", "True", 1),
        ("u64", np.uint64(2**64 - 1), 2**64 - 1),
        ("f32", np.array(0.5, "f4"), 0.5),
        ("u8", 256, "does not fit"),
        ("u32", "-1", "does not fit"),
        ("i32", "1.5", "whole number"),
        ("i32", np.array(1.5), "whole number"),
        ("i32", "nan", "whole number"),
        ("f32", "1,5", "must be a number"),
        ("f32", "1e999", "does not fit"),
        ("f32", np.complex64(1j), "must be a number"),
        ("f16", 1e-12, "does not fit"),
    ],
)
def test_scalars_are_exact_or_refused(element, given, expected):
    if isinstance(expected, str):
        with pytest.raises(BadInput, match=expected):
            ELEMENTS[element].scalar(given, "x")
    else:
        assert ELEMENTS[element].scalar(given, "x") == expected


@pytest.mark.parametrize(
    ("old", "new", "values", "words"),
    [
        ("[inputs]", 'constraints = ["width % 2 == 0"]\n[inputs]', {"width": 7}, "width = 7: the"),
        ("", "", {"GROUP": 512}, "allows 256 work-items"),
        ('["GROUP", 1]', '[1, "GROUP"]', {}, "at most 256x16x1"),
        ('"gain"]', '"gain", { local = "f32[GROUP, 200]" }]', {}, "51,200 bytes of local memory"),
        ("", "", {"width": 60_000, "height": 60_000}, "more values than an int"),
        ("", "", {"width": 30_000, "height": 30_000}, "32-bit board"),
        ('"gain"]', '"width * width"]', {"width": 50_000}, "overflows an int"),
        ("", "", {"width": 10_000, "height": 10_000}, "in one buffer"),
        ("", "", {"width": 20_000, "height": 20_000}, "has 1,024 MiB"),
    ],
)
def test_what_the_board_cannot_do_is_refused(program, rk3288, old, new, values, words):
    manifest = program(old, new).manifest
    device = Device("opencl", "a GPU", "1", True, 4, 1 << 30, 1 << 28)
    check_limits(
        program().manifest, rk3288, "opencl", {"GROUP": 256, "width": 9, "height": 9}, device
    )
    with pytest.raises(BadInput, match=words):
        check_limits(manifest, rk3288, "opencl", manifest.default_tune | values, device)


def test_bundled_manifests_agree_with_their_kernels():
    programs = Project(Path(__file__).parents[2]).programs().values()
    kernels = [program for program in programs if isinstance(program, KernelProgram)]
    assert len(kernels) >= 2
    for program in kernels:
        assert program.apis == ("opencl", "cuda")
        assert [signature_findings(program, api) for api in program.apis] == [[], []]
