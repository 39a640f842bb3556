"""Small kernel programs for tests of the tasks and the Python API."""

from contextlib import suppress
from pathlib import Path

SCALE = {
    "program.toml": """
        [inputs]
        src = "u8[height, width]"
        [outputs]
        dst = "f32[height, width]"
        [params]
        gain = { type = "f32", default = 2.0 }
        [tune]
        GROUP = [16, 8, 100000]
        [[steps]]
        kernel = "scale"
        args = ["src", "dst", "width", "height", "gain"]
        global = ["width", "height"]
        local = ["GROUP", 1]
        """,
    "kernel.cl": """
        __kernel void scale(__global const uchar *src, __global float *dst, int w, int h, float g)
        {
            int x = get_global_id(0), y = get_global_id(1);
            while (g < 0 && ((volatile __global const uchar *)src)[0] < 255) {}
            if (x < w && y < h)
                dst[y * w + x] = src[y * w + x] * g;
        }
        """,
    "reference.py": """
        def cases(rng):
            yield {"src": rng.integers(1, 255, (5, 7), dtype="u1")}
            yield {"src": rng.integers(1, 255, (20, 33), dtype="u1"), "gain": 0.5}

        def reference(src, gain):
            return {"dst": src * float(gain)}
        """,
}

TOTAL = {
    "program.toml": """
        [inputs]
        step = "i32[n]"
        [outputs]
        sum = "i32[n]"
        [state]
        kept = "i32[n]"
        [[steps]]
        kernel = "total"
        args = ["step", "sum", "kept", "n"]
        global = ["n"]
        local = [8]
        """,
    "kernel.cl": """
        __kernel void total(volatile __global const int *step, __global int *sum,
                            __global int *kept, int n)
        {
            int i = get_global_id(0);
            while (step[0] < 0) {}
            if (i < n)
                sum[i] = kept[i] += step[i];
        }
        """,
    "reference.py": """
        def cases(rng):
            yield [{"step": rng.integers(0, 9, 5)} for _ in range(3)]

        def reference(step, kept):
            kept += step
            return {"sum": kept}
        """,
}


def add(project, name, files):
    """A negative `gain` or first `step` makes these hang."""
    for file, text in files.items():
        project.write(f"kernels/{name}/{file}", text)
    # A hang holds the GPU's lock, for which other tests should not wait.
    lock = project.home / "gpu.lock"
    project.write("boards/local.toml", f'extends = "local"\ndeploy.gpu_lock = "{lock}"\n')
    return project


def edit(project, name, old, new):
    path = project.root / name
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def servers(home):
    """The host programs that run from this home folder."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            words = (process / "cmdline").read_bytes().split(b"\0")
            if words[0].startswith(bytes(home)) and b"--serve" in words:
                found.append(process.name)
    return found
