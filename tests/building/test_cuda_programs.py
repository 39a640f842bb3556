"""C that calls CUDA. Building needs no GPU."""

import subprocess

import pytest

from crosskern.elf import read_elf_file
from tests.support.cli import UserProject
from tests.support.toolchains import Builds

pytestmark = pytest.mark.slow

ONE_SM = "[cuda]\nsms = [90]\n"


@pytest.mark.parametrize(
    ("name", "private"), [("c_calls_cuda", []), ("c_calls_cuda_shared", ["lib/libtwice.so"])]
)
def test_the_bundled_program_builds_both_ways_and_starts(tmp_path, name, private):
    builds = Builds(UserProject(tmp_path / "a b é"))
    built = builds.build(builds.board("pc", "x86-nvidia", more=ONE_SM), name)
    assert (built.api, list(built.files)) == ("cuda", private)
    for path in (built.executable, *built.files.values()):
        assert not [each for each in read_elf_file(path).needed if "cudart" in each]
    done = subprocess.run([built.executable], capture_output=True, text=True, env={})
    assert "after: {4, 6}" in done.stdout or done.stderr.startswith("CUDA failed: cudaError")
    assert not builds.build("pc", name).rebuilt


def test_l11_a_missing_extern_c_is_named_with_the_line_to_write(project, builds):
    project.write("host_src/app/main.c", "void twice(int *, int);\nint main(void) { twice(0, 0); }")
    project.write(
        "host_src/app/gpu.cu",
        """
        // void twice(int) {} is below
        void twice(int *values,
                   int count)
        {
        }
        """,
    )
    error = builds.error(builds.board("pc", "x86-nvidia", more=ONE_SM), "app")
    assert "'twice'" in error.message and "_Z5twicePii" in error.message
    assert error.where.endswith("gpu.cu:2")
    assert error.hint.endswith('extern "C" void twice(int *values, int count)')


def test_c_on_the_driver_api_links_to_the_stub(project, builds):
    source = "#include <cuda.h>\nint main(void) { CUdeviceptr p; return cuMemAlloc(&p, 4); }"
    project.write("host_src/app/main.c", source)
    built = builds.build("jetson-orin", "app")
    elf = read_elf_file(built.executable, symbols=True)
    assert (built.api, elf.machine) == ("cuda", "aarch64") and "libcuda.so.1" in elf.needed
    assert "cuMemAlloc_v2" in {symbol.name for symbol in elf.imports}


def test_without_nvcc_the_error_names_the_extra(builds, monkeypatch, tmp_path):
    monkeypatch.setenv("CROSSKERN_CUDA", str(tmp_path))
    assert "cuda13" in builds.error("x86-nvidia", "c_calls_cuda").hint


@pytest.mark.gpu
def test_both_ways_double_on_the_gpu(project):
    programs = ("--program", "c_calls_cuda,c_calls_cuda_shared")
    ran = project.invoke("run", "--board", "x86-nvidia", "--at", "local", *programs, "validate")
    assert ran.stdout.count("after: {4, 6}") == 2
