import tomllib

import pytest

from crosskern.pipeline.starting import new_program
from crosskern.program.agreement import signature_findings
from crosskern.project import Project

SAXPY = """
    #include "lib/twice.h"
    __kernel void saxpy(__global const float4 *in, __global float4 *out, float a, int count,
                        __local float *unused)
    {
        int i = get_global_id(0);
        if (i < count)
            out[i] = TWICE(a * in[i]);
    }
    """


@pytest.mark.slow
def test_a_new_project_passes_at_once_and_init_overwrites_nothing(project):
    mine = project.write(".gitignore", "mine\n")
    ran = project.invoke("init", "new", "--name", "second", "test", "--board", "local", "--json")
    assert [record.get("program") for record in ran.records[-2:]] == ["scale", "second"]
    kernel = project.write("kernels/scale/kernel.cl", "// edited")
    project.invoke("init")
    assert "already there" in project.invoke("new", "--name", "Scale", code=2).stderr
    assert (mine.read_text(), kernel.read_text()) == ("mine\n", "// edited")


@pytest.mark.slow
def test_a_drafted_program_runs_and_says_what_is_a_guess(project):
    project.write("old/SAXPY.CL", SAXPY)
    project.write("old/lib/twice.h", "#define TWICE(x) (2 * (x))\n")
    project.invoke("new", "--name", "saxpy", "--from", "old/SAXPY.CL")
    text = (project.root / "kernels/saxpy/program.toml").read_text()
    assert tomllib.loads(text)["inputs"] == {"in_": "f32[count, 4]"}
    assert "# TODO: the shape" in text
    assert "no reference" in project.invoke("test", "--board", "local").stdout


def test_a_cuda_kernel_is_drafted_too(project):
    project.write("k.cu", "__global__ void flip(unsigned char *image, int rows, int cols) {}")
    project.invoke("new", "--from", "k.cu")
    program = Project(project.root).program("k")
    assert (program.apis, signature_findings(program, "cuda")) == (("cuda",), [])
    [image] = program.manifest.buffers.values()
    assert (image.role, image.type) == ("inout", "u8[rows, cols]")


@pytest.mark.parametrize(
    ("head", "group", "tune"),
    [
        ("#ifndef T\n#define T 8\n#endif", ["T", 4], {"T": [8]}),
        ("#define T 8 // fixed", [8, 4], None),
        ("#define T (4 + 4)\n#define GROUP 3", ["GROUP_", 1], {"GROUP_": [64, 32, 128]}),
    ],
)
def test_bounds_checks_give_the_grid_and_a_tile_the_group(project, head, group, tune):
    body = """
        __kernel void product(int M, int N, int K, __global const float *A, __global float *C)
        {
            __local float tile[4][T];
            int col = get_global_id(0), row = get_global_id(1);
            if (row < M && col < N) C[row * N + col] = A[row * K];
        }"""
    new_program(Project(project.root), "k", project.write("k.cl", head + body))
    drafted = tomllib.loads((project.root / "kernels/k/program.toml").read_text())
    [step] = drafted["steps"]
    assert (step["global"], step["local"], drafted.get("tune")) == (["N", "M"], group, tune)
    assert signature_findings(Project(project.root).program("k"), "opencl") == []


def test_what_cannot_be_made_leaves_nothing(project):
    project.write("none.cl", "int f(void);")
    assert "no __kernel" in project.invoke("new", "--from", "none.cl", code=2).stderr
    assert "cannot be a name" in project.invoke("new", "--name", "../up", code=2).stderr
    assert not (project.root / "kernels").exists()


def test_copies_win_over_the_bundled_files(project):
    project.invoke("copy", "--board", "rk3288")
    project.invoke("copy", "--program", "vector_add")
    project.invoke("copy", "--template", "main.c")
    for name, old, new in (
        ("boards/rk3288.toml", "32768", "16384"),
        ("templates/main.c.j2", "#include", "/* ours */\n#include"),
    ):
        project.write(name, (project.root / name).read_text().replace(old, new))
    assert (
        project.invoke("render", "--board", "rk3288", "--json").records[0]["program"]
        == "vector_add"
    )
    rendered = "".join(
        p.read_text() for p in (project.root / "build/rk3288/vector_add").glob("*.c")
    )
    assert "/* ours */" in rendered
    assert "16384" in rendered
    project.invoke("copy", "--template", "main.c", code=2)
