"""Past each stated limit, a clear refusal comes within a cap on memory and processor time."""

import io
import struct
import subprocess
import zlib

import numpy as np
import pytest

pytestmark = pytest.mark.slow

CAPS = ["prlimit", f"--data={400 << 20}", "--cpu=20"]
HUGE = 8 << 30  # a file of holes
MANIFEST = """
[inputs]
src = "u8[height, width]"
[outputs]
dst = "u8[height, width]"
[[steps]]
kernel = "k"
args = ["src", "dst"]
global = ["width"]
"""
KERNEL = "__kernel void k(__global const uchar *src, __global uchar *dst) {}\n"


def png_that_claims(side):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">IIB4x", side, side, 8)
    return b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(b"IDAT" + zlib.compress(bytes(side)))


def npy_that_claims(*shape):
    file = io.BytesIO()
    header = {"descr": "|u1", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)
    return file.getvalue()


def headers(count, times):
    files = {f"kernels/p/h{i}.h": f'#include "h{i + 1}.h"\n' * times for i in range(count)}
    return files | {"kernels/p/kernel.cl": f'#include "h0.h"\n{KERNEL}'}


def manifest(text):
    return {"kernels/p/program.toml": text}


CASES = {
    "profile size": ({"boards/b.toml": HUGE}, "262,144"),
    "profile chain": (
        {f"boards/{'b' * i}.toml": f'extends = "{"b" * (i + 1)}"' for i in range(1, 99)},
        "more than 16",
    ),
    "nesting": (manifest("a = " + "[" * 100_000), "nested too deeply"),
    "dotted keys": (manifest("a" + ".a" * 100_000 + " = 1"), "nested too deeply"),
    "expression": (manifest(MANIFEST.replace('["width"]', f'["{"(" * 9999}"]')), "400"),
    "steps": (manifest(MANIFEST + MANIFEST[MANIFEST.index("[[") :] * 64), "64"),
    "kernel size": ({"kernels/p/kernel.cl": HUGE}, "4,194,304"),
    "header depth": (headers(500, 1), "more than 64 deep"),
    "header doubling": (headers(60, 2), "10,000 times"),
    "pixels": ({"in.png": png_that_claims(100_000)}, "178,956,970"),
    "values": ({"in.npy": npy_that_claims(1 << 20, 1 << 20)}, "in.npy"),
    "table line": ({"in.csv": HUGE}, "in.csv"),
    "raw size": ({"in.raw": HUGE}, "in.raw"),
}


@pytest.mark.parametrize("name", CASES)
def test_past_a_limit(project, name):
    files, told = CASES[name]
    usual = {"boards/b.toml": 'extends = "local"', "kernels/p/kernel.cl": KERNEL, "in.txt": "1 2"}
    for path, content in (usual | manifest(MANIFEST) | files).items():
        with project.write(path, b"" if content is HUGE else content).open("ab") as file:
            if content is HUGE:
                file.truncate(HUGE)
    data = next((path for path in files if path.startswith("in.")), "in.txt")
    words = ["run", "--board=b", f"--input=src={data}", *["--set=width=2"] * (data == "in.raw")]
    env = {"OPENBLAS_NUM_THREADS": "1", "PATH": "/usr/bin", **project.env}
    command = [*CAPS, *project.command(*words)]
    done = subprocess.run(command, cwd=project.root, env=env, capture_output=True, text=True)
    assert (done.returncode, told in done.stderr) == (2, True), done.stderr[-2000:]
