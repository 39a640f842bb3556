"""The same search by Kernel Tuner: `API PLATFORM SPACE`. Prints its own account of the seconds."""

import json
import sys
from pathlib import Path

import kernel_tuner
import numpy as np
from reference import cases, reference

api, platform, space = sys.argv[1], int(sys.argv[2]), json.loads(sys.argv[3])
src = next(cases(np.random.default_rng(0)))["src"]
height, width = src.shape
results, _ = kernel_tuner.tune_kernel(
    "smooth",
    Path(__file__).with_name("kernel.cu" if api == "cuda" else "kernel.cl").read_text(),
    (width, height),
    [np.zeros_like(src), src, np.int32(width), np.int32(height)],
    space,
    grid_div_x=["WIDE", "RUN"],
    block_size_names=["WIDE", "HIGH"],
    # With launch sizes kept out of the source, the compiler's cache serves them.
    defines={"RUN": lambda values: values["RUN"]},
    answer=[reference(src)["dst"], None, None, None],
    atol=1e-5,
    lang="cupy" if api == "cuda" else "OpenCL",
    platform=platform,
    quiet=True,
)
parts = ("compile", "verification", "benchmark", "strategy", "framework")
seconds = sum(each[f"{part}_time"] for each in results for part in parts) / 1000
print(json.dumps({"seconds": seconds, "tried": len(results)}))
