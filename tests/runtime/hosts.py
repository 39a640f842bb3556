"""Host programs built under ASan and UBSan, and sessions with them."""

import os
import subprocess
from functools import cache
from pathlib import Path

import pytest
from filelock import FileLock

from crosskern.build import stamp
from crosskern.build.kernel_source import kernel_source
from crosskern.build.render import RUNTIME_INCLUDE, render, runtime_sources
from crosskern.data.jobs import make_job
from crosskern.places import cache_folder
from crosskern.project import Project
from crosskern.remote.session import Session
from crosskern.transport import connect

HERE = Path(__file__).parent
PROJECT = Project(HERE / "project")
FLAGS = [
    *("-std=c11", "-g1", "-Wall", "-Wextra", "-Werror", "-Wshadow", f"-I{RUNTIME_INCLUDE}"),
    *("-fsanitize=address,undefined", "-fno-sanitize-recover=all"),
]
SANITIZERS = {
    "ASAN_OPTIONS": "exitcode=99:protect_shadow_gap=0:malloc_context_size=3",
    "LSAN_OPTIONS": f"suppressions={HERE / 'leaks.supp'}:print_suppressions=0",
    "UBSAN_OPTIONS": "exitcode=99",
}
NO_LEAK_CHECK = {"LSAN_OPTIONS": "detect_leaks=0"}  # it takes a second once LLVM has run

MIDGARD = ("midgard", "opencl")
DISCRETE = ("discrete", "opencl")
CUDA = ("x86-nvidia", "cuda")
ON_NVIDIA = [CUDA, ("integrated", "cuda"), ("x86-nvidia", "opencl")]
EVERYWHERE = [
    *(pytest.param(each, id=each[0]) for each in (MIDGARD, DISCRETE)),
    *(pytest.param(each, id="-".join(each), marks=pytest.mark.gpu) for each in ON_NVIDIA),
]


def version_flag(board):
    return f"-DCL_TARGET_OPENCL_VERSION={110 if board.name == 'midgard' else 120}"


@cache
def objects(sources, *flags):
    """Compiled once for each state of the runtime's folder."""
    state = stamp.digest_of_files(sorted((RUNTIME_INCLUDE / "runtime").iterdir()))
    folder = cache_folder("tests", "runtime", stamp.digest(state, sources, FLAGS, flags))
    with FileLock(folder / "lock"):
        if not (folder / "done").exists():
            subprocess.run(["gcc", *FLAGS, *flags, "-c", *sources], cwd=folder, check=True)
            (folder / "done").touch()
    return sorted(folder.glob("*.o"))


def runtime_objects(board, api):
    library, main = map(tuple, runtime_sources(api))
    own = tuple(path for path in library if path.name.startswith(api))
    common = tuple(path for path in library if path not in own)
    return [*objects(common), *objects(own, version_flag(board))], objects(main)


def kernel_code(program, board, api, tune):
    source = kernel_source(program, api)
    if api == "opencl":
        return source.text.encode()
    from crosskern.build.cuda import compile_kernels

    return compile_kernels(program, board, source, tune)


class Host:
    def __init__(self, folder, name, board, api, project=PROJECT):
        self.folder, self.api = folder, api
        self.board = PROJECT.board(board) if isinstance(board, str) else board
        self.program = project.program(name)
        self.manifest = self.program.manifest
        self.code = self.code_for(self.manifest.default_tune)
        self.rendered = render(
            project, self.board, self.program, api, folder, code=self.code, tune={}
        )
        self.env = dict(SANITIZERS)
        self.options = ["--allow-cpu"] if self.board.name == "midgard" else []
        if self.board.cuda and api == "opencl":
            (folder / "nvidia.icd").write_text("libnvidia-opencl.so.1\n")
            self.env["OCL_ICD_VENDORS"] = f"{folder}/"
        self._library, self._main = runtime_objects(self.board, api)
        self.executable = self.link_host("host")

    def link_host(self, name, *parts):
        return self.link(name, *parts, *self.rendered.main, *self._main)

    def code_for(self, tune):
        return kernel_code(self.program, self.board, self.api, tune)

    def link(self, name, *parts):
        driver = "-l:libcuda.so.1" if self.api == "cuda" else "-l:libOpenCL.so.1"
        command = ["gcc", *FLAGS, version_flag(self.board), f"-I{self.folder}", *parts]
        command += [*self.rendered.library, *self._library, driver, "-pthread"]
        subprocess.run([*command, "-o", self.folder / name], check=True)
        return self.folder / name

    def job(self, **given):
        return make_job(self.manifest, given)

    def start(self, *options, env=None, cache=True, executable=None):
        settings = [f"{name}={value}" for name, value in (self.env | (env or {})).items()]
        options = [*(["--cache", self.folder / "cache"] if cache else []), *options]
        words = [*settings, executable or self.executable, "--serve", *self.options, *options]
        return connect("local").start('exec env "$@"', *map(str, words))

    def session(self, *options, **more):
        return self.join(self.start(*options, **more))

    def join(self, process):
        return Session(process, self.manifest, self.board, self.api)

    def run(self, *words, executable=None, env=None, **options):
        own = [self.executable, "--cache", self.folder / "cache", *self.options]
        return subprocess.run(
            [*([executable] if executable else own), *words],
            env=os.environ | self.env | (env or {}),
            capture_output=True,
            **options,
        )


class Counting:
    """A process that counts the bytes written to it."""

    def __init__(self, process):
        self._process, self.sent = process, 0

    def write(self, data):
        self.sent += len(data)
        self._process.write(data)

    def __getattr__(self, name):
        return getattr(self._process, name)
