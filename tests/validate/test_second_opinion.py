import os

import numpy as np
import pytest

from crosskern.data.jobs import make_job
from crosskern.errors import BadInput, ProgramFailed, TimedOut
from crosskern.pipeline.validating import Judge, kernels_for
from crosskern.pipeline.workspace import Workspace
from crosskern.project import Project
from crosskern.validate.reference import Reference
from crosskern.validate.worker import Worker
from tests.support.faulty import add_faulty, only_pocl

pytestmark = pytest.mark.slow

# Every feature of a manifest that both APIs have. It repeats src[0] times.
MANIFEST = """
[inputs]
src = "i32[n]"
tally = "i32[1]"
[outputs]
tally = "i32[1]"
sums = "i32[n]"
count = { type = "u32[1]", init = 0 }
odd = { type = "i32[n]", length = "count", unordered = true }
[constants]
bias = { type = "i32[1]", value = [10] }
[scratch]
again = "u32[1]"
[state]
total = "i32[n]"
[params]
gain = { type = "f32", default = 2 }
[tune]
STEP = [1, 5]

[[steps]]
kernel = "add"
args = ["src", "bias", "total", "sums", "odd", "count", "gain", "n"]
global = ["n"]

[[steps]]
when = "n > 100"
kernel = "count_up"
args = ["src", "tally", "again", 0]
global = [1]

[[steps]]
repeat_while = "again"
at_most = 9
[[steps.steps]]
kernel = "count_up"
args = ["src", "tally", "again", "iteration"]
global = [1]
local = [1]
"""
KERNELS = """
#include "limit.h"
__kernel void add(__global const int *src, __global const int *bias, __global int *total,
                  __global int *sums, __global int *odd, __global uint *count, float gain, int n)
{
    int i = get_global_id(0);
    if (i >= n)
        return;
    total[i] += (int)(src[i] * gain);
    sums[i] = total[i] + bias[0];
    if (src[i] & 1)
        odd[atomic_inc(count)] = src[i];
}

__kernel void count_up(__global const int *src, __global int *tally, __global uint *again, int pass)
{
    tally[0] += STEP;
    again[0] = pass + 1 < LIMIT;
}
"""
REFERENCE = """
def reference(src, tally, total):
    total += src * 2
    return {"tally": tally + src[0], "sums": total + BIAS, "odd": src[src % 2 == 1]}
"""
FRAMES = [{"src": [3, 4, 5], "tally": [100]}, {"src": [2, 7, 9], "tally": [0]}]
RIGHT = [
    {"tally": [103], "sums": [16, 18, 20], "count": [2], "odd": [5, 3]},
    {"tally": [2], "sums": [20, 32, 38], "count": [2], "odd": [7, 9]},
]


def arrays(outputs):
    return {name: np.array(v, "u4" if name == "count" else "i4") for name, v in outputs.items()}


@pytest.fixture
def setting(project):
    project.write("kernels/all/program.toml", MANIFEST)
    project.write("kernels/all/kernel.cl", KERNELS)
    project.write("kernels/limit.h", "#define LIMIT src[0]\n")

    def judge_frames(results, bias=10, board="local"):
        if bias:
            project.write("kernels/all/reference.py", f"BIAS = {bias}\n{REFERENCE}")
        target = Workspace(Project(project.root)).target(board)
        program = target.program("all")
        jobs = [make_job(program.manifest, frame) for frame in FRAMES]
        with Judge(target, program, jobs) as judge:
            return [
                judge.check(job, arrays(each)) for job, each in zip(jobs, results, strict=False)
            ]

    return judge_frames


@pytest.mark.parametrize(
    ("board", "library"),
    [("rk3288", "pyopencl"), pytest.param("x86-nvidia", "cupy", marks=pytest.mark.gpu)],
)
def test_it_sides_with_the_reference_against_a_board_after_replaying_state(setting, board, library):
    first, second = setting([RIGHT[0], RIGHT[1] | {"sums": [20, 32, 0]}], board=board)
    assert first.ok and first.opinion is None
    assert not second.ok and second.opinion.agrees_with == "reference"
    assert f"second opinion: {library} on" in str(second)


def test_it_sides_with_the_board_against_a_wrong_reference(setting):
    first, second = setting(RIGHT, bias=11)
    assert not first.ok and first.opinion.agrees_with == "board"
    assert not second.ok and second.opinion is None
    (verdict,) = setting([RIGHT[0] | {"tally": [0]}], bias=11)
    assert verdict.opinion.agrees_with == "neither"


def test_without_a_reference_it_is_the_only_judge_and_says_so(setting):
    first, second = setting([RIGHT[0], RIGHT[1] | {"odd": [7, 7]}], bias=None, board="jetson-orin")
    assert first.ok and "no reference" in first.summary and first.opinion.agrees_with == "alone"
    assert not second.ok and "missing row" in str(second)


def test_with_no_device_there_is_no_opinion_and_never_a_pass(setting, monkeypatch, tmp_path):
    (tmp_path / "none").mkdir()
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path / "none"))
    with pytest.raises(BadInput, match="nothing can judge the result"):
        setting(RIGHT, bias=None)
    (verdict,) = setting(RIGHT[:1], bias=11)
    assert not verdict.ok and "not run: this workstation has no OpenCL device" in str(verdict)


IMAGES = """
[inputs]
src = { type = "u8[h, w]", image = "normalized" }
[outputs]
dst = { type = "f32[h, w]", atol = 1e-6 }
[[steps]]
kernel = "mirror"
args = ["src", "dst", "w", { local = "f32[8]" }]
global = ["w", "h"]
local = [8, 1]
"""
IMAGE_KERNELS = {
    "kernel.cl": """
        kernel void mirror(read_only image2d_t src, global float *dst, int w, local float *row)
        {
            const sampler_t nearest = CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_NEAREST;
            int x = get_global_id(0), y = get_global_id(1);
            row[x] = read_imagef(src, nearest, (int2)(x, y)).x;
            barrier(CLK_LOCAL_MEM_FENCE);
            dst[y * w + x] = row[7 - x];
        }
    """,
    "kernel.cu": """
        __global__ void mirror(cudaTextureObject_t src, float *dst, int w)
        {
            extern __shared__ float row[];
            int x = threadIdx.x, y = blockIdx.y;
            row[x] = tex2D<float>(src, x + 0.5f, y + 0.5f);
            __syncthreads();
            dst[y * w + x] = row[7 - x];
        }
    """,
}


@pytest.mark.parametrize("board", ["local", pytest.param("x86-nvidia", marks=pytest.mark.gpu)])
def test_images_and_local_memory(project, board):
    for name, text in {"program.toml": IMAGES, **IMAGE_KERNELS}.items():
        project.write(f"kernels/mirror/{name}", text)
    target = Workspace(Project(project.root)).target(board)
    program, src = target.program("mirror"), np.arange(24, dtype="u1").reshape(3, 8)
    job = make_job(program.manifest, {"src": src})
    with Judge(target, program, [job]) as judge:
        assert judge.check(job, {"dst": (src[:, ::-1] / 255).astype("f4")}).ok


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["vector_add", "equalize", "keyframes"])
def test_cupy_runs_the_bundled_programs_rightly(project, name):
    target = Workspace(Project(project.root)).target("x86-nvidia")
    program = target.program(name)
    worker, reference = Worker(kernels_for(target, program, "cuda")), Reference(program)
    try:
        for job in (case.frames[0] for case in reference.cases(0) if not case.large):
            assert reference.checker().check(job, worker.run(job, reset=True, timeout=60)).ok
    finally:
        worker.close()


@pytest.mark.parametrize(
    ("body", "failure", "message"),
    [
        ("while (*(volatile __global const int *)src);", TimedOut, "step 'twice' was stopped"),
        ("dst[(long)src[0] << 36] = 1;", ProgramFailed, "step 'twice' crashed"),
    ],
)
def test_a_kernel_that_hangs_or_crashes_takes_only_the_child(project, body, failure, message):
    add_faulty(project.root, "no_bounds_check")
    head = "__kernel void twice(__global const int *src, __global int *dst, int n)"
    project.write("kernels/no_bounds_check/kernel.cl", f"{head} {{ {body} }}")
    target = Workspace(Project(project.root)).target("local")
    program = target.program("no_bounds_check")
    worker = Worker(kernels_for(target, program, "opencl"), env=only_pocl(project.home))
    job = make_job(program.manifest, {"src": [999]})
    with pytest.raises(failure, match=message):
        worker.run(job, reset=True, timeout=1.5 if failure is TimedOut else 60)
    worker.close()
    with pytest.raises(ProcessLookupError):
        os.killpg(worker.child.process.pid, 0)
