"""Rendered sources: users' names and text in C, headers in kernels, and expressions."""

import random
import re
import subprocess
import sys

import numpy as np
import pytest

from crosskern.build import render_text
from crosskern.build.kernel_source import kernel_source
from crosskern.build.render import RUNTIME_INCLUDE, render, render_template
from crosskern.errors import BadInput
from crosskern.program.expression import OPERATIONS, Call, evaluate, show
from crosskern.project import Project
from tests.runtime.hosts import DISCRETE, HERE, Host

MANIFEST = """
outputs = { out = "u8[1]" }
steps = [{ kernel = "k", args = ["out"], global = [1] }]
"""
KERNEL = "__kernel void k(__global uchar *out) { *out = 1; }\n"


@pytest.fixture
def write(project):
    def write_program(files, name="p"):
        for path, text in ({"program.toml": MANIFEST, "kernel.cl": KERNEL} | files).items():
            project.write(f"kernels/{name}/{path}", text)
        return Project(project.root).program(name)

    return write_program


def rendered(project, program, board="rk3288"):
    opened = Project(project.root)
    code = kernel_source(program, "opencl").text.encode()
    folder = project.root / "build" / board
    return render(opened, opened.board(board), program, "opencl", folder, code=code, tune={})


def test_c_and_python_agree_on_random_expressions(sampler):
    rng = random.Random(7)
    values = {"a": -(2**40) - 3, "ab": -7, "c": 2**32 - 1}

    def expression(depth):
        if depth == 0 or rng.random() < 0.2:
            return rng.choice([*values, 0, 1, -1, 3, -5, 2**62, 2**63 - 1, rng.randint(-99, 99)])
        return Call(rng.choice([*OPERATIONS]), expression(depth - 1), expression(depth - 1))

    def in_python(each):
        try:
            return str(evaluate(each, values))
        except BadInput as error:
            return error.message.rpartition("' ")[2]

    expressions = [expression(rng.randint(1, 4)) for _ in range(4000)]
    lines = "\n".join(map(show, expressions))
    calculator = sampler.link("calculator", HERE / "expressions.c")
    done = sampler.run(*map(str, values.values()), executable=calculator, input=lines, text=True)
    expected = list(map(in_python, expressions))
    assert done.stdout.splitlines() == expected
    assert {"divides by zero", "overflows 64 bits"} < set(expected)


def test_any_bytes_survive_as_a_c_string(tmp_path):
    rng = random.Random(3)
    data = bytes(range(256)) + bytes(rng.choices(b'??/\\"\n\r\x0001289*/x', k=3000))
    for by_line in (False, True):
        literal = render_text.literal(data, by_line=by_line)
        (tmp_path / "a.c").write_text(f"const char data[{len(data)}] =\n{literal};\n")
        flags = ["-std=c11", "-Wall", "-Werror", "-c"]
        subprocess.run(["gcc", *flags, "a.c"], cwd=tmp_path, check=True)
        assert data in (tmp_path / "a.o").read_bytes()


@pytest.mark.parametrize("name", ["shm", "ck", "3d-view.v2", "values"])
def test_no_name_or_text_upsets_the_compiler(project, write, name):
    manifest = r"""
        description = "*/ int x = ??/\n#error \"é\" /* %s \\"
        options = { opencl = ["-DTEXT=\"??/\\"] }
        inputs = { INT32_MAX = "u8[size_t, asm, asm_]", stdin = "u8[handle]" }
        outputs = { out = "u8[1]", buffers = "u8[params]" }
        params = { params = "i32", EOF = "f16", nullptr = "f64", CK_COUNT = "u64" }
        tune = { code = [1], CK_TUNE = [2] }
        steps = [{ kernel = "k", args = ["out"], global = ["code"] }]
    """
    files = rendered(project, write({"program.toml": manifest}, name))
    check = ["-fsyntax-only", "-Wall", "-Wextra", "-Werror", "-include", "stdio.h"]
    sources = [*files.library, *files.main]
    subprocess.run(["gcc", "-std=c11", *check, f"-I{RUNTIME_INCLUDE}", *sources], check=True)
    subprocess.run(["g++", *check, "-xc++", files.header], check=True)
    assert not re.search(r"\b(shm|ck)_open\(", files.header.read_text())


def test_sources_differ_by_board_and_a_kernel_edit_changes_one_file(project, write):
    program = write({})
    small, large = rendered(project, program), rendered(project, program, "rk3588")
    assert "-cl-std=CL1.1" in small.library[0].read_text()
    assert ".work_items = {256, 16, 1}" in small.library[0].read_text()
    assert "-cl-std=CL1.1" not in large.library[0].read_text()

    def contents():
        return {path.name: path.read_bytes() for path in small.header.parent.iterdir()}

    before = contents()
    write({"kernel.cl": KERNEL.replace("= 1", "= 2")})
    again = (
        "import sys; from pathlib import Path; from crosskern.project import Project;"
        "from tests.runtime.test_rendering import rendered; p = Project(Path(sys.argv[1]));"
        "rendered(p, p.program('p')); sys.exit('jinja2' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", again, project.root], cwd=HERE.parents[1], check=True)
    assert [name for name, data in contents().items() if data != before[name]] == ["p_code.inc"]


def test_a_projects_template_wins_and_a_damaged_source_is_written_again(project, write):
    program = write({})
    files = rendered(project, program)
    header = files.header.read_text()
    files.header.write_text("oops")
    project.write("templates/main.c.j2", "/* {{ name }} for {{ board.bits }} bits */\n")
    rendered(project, program)
    assert files.header.read_text() == header
    assert files.main[0].read_text() == "/* p for 32 bits */\n"


@pytest.mark.parametrize("mistake", ["{{ bord.name }}", "{% if %}", "{{ 1 // 0 }}"])
def test_a_mistake_in_a_template_has_its_line(project, mistake):
    source = project.write("host_src/app/main.c.j2", f"int a;\n{mistake}\n")
    opened = Project(project.root)
    with pytest.raises(BadInput, match="the template fails") as caught:
        render_template(opened, opened.board("rk3288"), source, project.root / "main.c")
    assert caught.value.where.endswith("main.c.j2:2")


def test_headers_are_inlined_and_every_line_keeps_its_place(project, write):
    project.write("kernels/common.h", '#pragma once\n#include "p/loop.h"\nint common = __LINE__;')
    kernel = """
        #include "common.h" /* a comment
        that goes on */
        /*
        #include "loop.h"
        */
        #if 0
        #include "loop.h"
        #include "absent.h"
        #else
        int in_else = __LINE__;
        #endif
        #include <common.h>
        int last = __LINE__; char *file = __FILE__;
    """
    loop = b'\xef\xbb\xbf#include "../common.h"\r\nint loop = __LINE__; char *name = __FILE__;'
    source = kernel_source(write({"kernel.cl": kernel, "loop.h": loop}), "opencl")
    seen = subprocess.check_output(["gcc", "-E", "-P", "-xc", "-"], input=source.text, text=True)
    assert re.findall(r"(\w+) = (.*?);", seen) == [
        *(("loop", "2"), ("name", '"kernels/p/loop.h"'), ("common", "3")),
        *(("in_else", "10"), ("last", "13"), ("file", '"kernels/p/kernel.cl"')),
    ]
    assert [path.name for path in source.files] == ["kernel.cl", "common.h", "loop.h"]


def test_headers_that_multiply_without_end_are_refused(write):
    files = {f"{i}.h": f'#include "{i + 1}.h"\n' * 2 + "//" + "x" * 5000 for i in range(40)}
    with pytest.raises(BadInput, match="larger than the limit"):
        kernel_source(write(files | {"kernel.cl": '#include "0.h"'}), "opencl")


def test_a_constant_comes_from_a_file_and_a_program_needs_no_values(project, write, tmp_path):
    manifest = """
        constants = { table = { type = "f32[2, 2]", value = "table.npy" } }
        outputs = { out = "f32[1]" }
        steps = [{ kernel = "k", args = ["table", "out"], global = [1] }]
    """
    kernel = "__kernel void k(__constant float *table, __global float *out) { *out = table[1]; }"
    program = write({"program.toml": manifest.replace('"table.npy"', "[]"), "kernel.cl": kernel})
    np.save(program.folder / "table.npy", np.asfortranarray([[1, 2.5], [3, 4]]))
    write({"program.toml": manifest, "kernel.cl": kernel})
    host = Host(tmp_path / "built", "p", *DISCRETE, project=Project(project.root))
    with host.session() as session:
        assert session.run(host.job())["out"] == 2.5
