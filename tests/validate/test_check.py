import shutil
from pathlib import Path

import numpy as np
import pytest

from crosskern.validate.source_rules import source_findings
from tests.support.faulty import add_faulty

ROOT = Path(__file__).parents[2]
TWICE = """
#include "index.h"
__kernel void twice(__global const int *src, __global int *dst, int n)
{
    if (get_global_id(0) < n)
        store(dst, get_global_id(0), src[get_global_id(0)] * 2);
}
"""
STORE = "\n\nvoid store(__global int *to, int i, int value) { to[i - SHIFT] = value; }\n"


@pytest.fixture
def twice(project):
    """A right program, which `--set SHIFT=1` makes write before the start."""
    add_faulty(project.root, "no_bounds_check")
    folder = (project.root / "kernels/no_bounds_check").rename(project.root / "kernels/twice")
    (folder / "kernel.cl").write_text(TWICE)
    (folder / "index.h").write_text(STORE)
    with (folder / "program.toml").open("a") as manifest:
        manifest.write("[tune]\nSHIFT = [0, 1]\n")
    return folder


def check(project, *words, **options):
    return project.invoke("check", "--board", "rk3288", "--json", *words, **options).records[0]


@pytest.mark.slow
def test_every_bundled_program_and_example_is_clean(project):
    shutil.copytree(ROOT / "examples/kernels", project.root / "kernels")
    kernels = [*ROOT.glob("kernels/*/kernel.cl"), *project.root.glob("kernels/*/kernel.cl")]
    names = {path.parent.name for path in kernels} | {"events", "cl_info"}
    words = ("check", "--board", "local", "--json", "--program", ",".join(names))
    records = project.invoke(*words).records
    assert (
        {record["program"] for record in records} == names >= {"equalize", "keyframes", "corners"}
    )
    for record in records:
        assert record["findings"] == [] and record["checkers"][0]["status"] == "passed"


@pytest.mark.slow
def test_a_fault_in_a_header_under_another_tune_value_and_input(project, twice):
    (twice / "reference.py").unlink()
    assert "has no reference.py" in check(project, code=2)["error"]
    np.save(project.root / "src.npy", np.arange(10))
    (finding,) = check(project, "--input", "src=src.npy", "--set", "SHIFT=1", code=1)["findings"]
    assert "before the start of 'dst'" in finding["summary"]
    assert finding["evidence"][0] == "kernels/twice/index.h:3"


@pytest.mark.slow
def test_cases_too_large_are_left_out_and_named(project, twice):
    with (twice / "reference.py").open("a") as reference:
        reference.write(
            "def cases(rng):\n"
            "    yield {'src': rng.integers(0, 9, 3_000_000, dtype='i4')}\n"
            "    yield {'src': [1, 2, 3]}\n"
            "    yield {'src': lambda: 1 // 0, 'large': True}\n"
        )
    (checker,) = check(project)["checkers"]
    assert (checker["status"], checker["cases"]) == ("passed", 1)
    assert checker["left_out"] == ["case 1", "case 3 (marked large)"]


@pytest.mark.slow
def test_the_profiles_language_version_holds(project, twice):
    (twice / "index.h").write_text(STORE.replace("{", "{ int *__generic p = 0;"))
    assert "index.h:3: the kernels do not compile" in check(project, code=3)["error"]


def test_a_signature_that_disagrees_with_the_manifest(project, twice):
    (twice / "kernel.cl").write_text(TWICE.replace("int n)", "float n)"))
    record = check(project, code=1)
    assert record["findings"][0]["code"] == "argument-type"
    assert record["checkers"][0]["status"] == "not run"


def test_a_missing_checker_is_not_a_pass(project, twice):
    record = check(project, code=2, env={"PATH": str(project.home)})
    assert not record["ok"] and "apt install oclgrind" in record["error"]
    assert record["checkers"][0]["status"] == "not run"
    assert [finding["code"] for finding in record["findings"]] == ["not-run"]


@pytest.mark.slow
def test_what_oclgrind_cannot_simulate_is_no_fault_and_no_pass(project, twice):
    rotated = "uint v = (uint)value << 3 | (uint)value >> 29; to[i] = v / 8;"  # becomes llvm.fshl
    (twice / "index.h").write_text(STORE.replace("to[i - SHIFT] = value;", rotated))
    assert check(project)["findings"] == []
    (twice / "index.h").write_text("int arm_only(int);" + STORE.replace("= value", "= arm_only(i)"))
    record = check(project, code=2)
    assert "arm_only" in record["error"] and record["checkers"][0]["status"] == "not run"


@pytest.mark.parametrize(
    ("code", "source"),
    [
        ("misaligned-atomic", "local uchar b[9]; atomic_inc((local uint *)(b + v));"),
        ("misaligned-atomic", "__shared__ uint8_t b[9]; atomicAdd((unsigned int*)&b[v], 1);"),
        (None, "local uchar b[8]; atomic_add((local uint *)&b[v & ~3], 1 << 8 * (v & 3));"),
        (None, "local int b[8]; atomic_inc((local uint *)&b[v]);"),
        ("spin-lock", "while (atomicCAS(&lock, 0, 1) != 0) {}"),
        ("spin-lock", "while (atomic_xchg(lock, 1));"),
        (None, "do { old = *p; } while (atomic_cmpxchg(p, old, old + 1) != old);"),
        (None, "// while (atomic_xchg(lock, 1));"),
        ("host-pointer", "int *h = (int *)malloc(8); k<<<1, 2>>>(h); cudaMalloc(&d, 8);"),
        ("host-pointer", "std::vector<float> v(9); k<float><<<1, 2>>>(3, v.data());"),
        ("host-pointer", "int sum = 0; k<<<1, 2>>>(&sum);"),
        ("host-pointer", "k<<<1, 2>>>(given);"),
        (None, "cudaMalloc(&d, 8); k<<<1, 2>>>(given, n);"),
        (None, "int h[2], *d; cudaMalloc(&d, 8); cudaMemcpy(d, h, 8, up); k<<<1, 2>>>(d, h[0]);"),
        (None, "int *h = new int[2]; cudaHostRegister(h, 8, 0); k<<<1, 2>>>(h);"),
        (None, "static __managed__ int m[2]; k<<<1, 2>>>(m);"),
    ],
)
def test_rules_on_the_source(tmp_path, code, source):
    (path := tmp_path / "a.cu").write_text(f"void f(int *given, int n)\n{{\n    {source}\n}}\n")
    found = [(each.code, each.evidence[0]) for each in source_findings([path], whole_program=True)]
    assert found == ([(code, f"{path}:3")] if code else [])
