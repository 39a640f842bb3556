"""Builds without a new process, small real libraries, and an older ARM system."""

import shutil
import subprocess
from pathlib import Path

import pytest

ARM_GCC = "arm-linux-gnueabihf-gcc"
ARM_LIBC = Path("/usr/arm-linux-gnueabihf")
OLD_SUITE, OLD_GLIBC = "bullseye", "2.31"


class Builds:
    """Each call is a command of its own: it knows only what is on the disk."""

    def __init__(self, project):
        self.project = project
        self.root = project.root

    def target(self, board, **choices):
        from crosskern.pipeline.workspace import Workspace
        from crosskern.project import Project

        return Workspace(Project(self.root)).target(board, **choices)

    def build(self, board, program, **choices):
        from crosskern.pipeline import building

        target = self.target(board, **choices)
        return building.build(target, target.program(program))

    def error(self, board, program, code=3, **choices):
        from crosskern.errors import CrosskernError

        with pytest.raises(CrosskernError) as caught:
            self.build(board, program, **choices)
        assert caught.value.exit_code == code, str(caught.value)
        return caught.value

    def board(self, name, extends="rk3288", *, more="", **toolchain):
        keys = "".join(f"{key} = {_toml(value)}\n" for key, value in toolchain.items())
        self.project.write(
            f"boards/{name}.toml", f'extends = "{extends}"\n[toolchain]\n{keys}{more}'
        )
        return name

    def copy_bundled(self, name, as_name=None):
        from crosskern.places import BUNDLED

        folder = self.root / "kernels" / (as_name or name)
        return Path(shutil.copytree(BUNDLED / "kernels" / name, folder))


def _toml(value):
    return repr(value) if isinstance(value, list) else f"'{value}'"


@pytest.fixture
def builds(project):
    return Builds(project)


def output_of(executable, root=ARM_LIBC):
    """Run a program here, an ARM one under qemu-user with the libraries of `root`."""
    from crosskern.elf import read_elf_file

    is_arm = read_elf_file(Path(executable)).machine == "arm"
    command = [*(["qemu-arm", "-L", root] if is_arm else []), executable]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def library(path, source, *flags, compiler=ARM_GCC, soname=True):
    """A shared library, or by its suffix a static one or an object, from one source text."""
    path.parent.mkdir(parents=True, exist_ok=True)
    language = "c++" if "++" in compiler else "c"
    kind, made = ["-c"], path.with_suffix(".o")
    if ".so" in path.name:
        kind, made = ["-shared", *([f"-Wl,-soname,{path.name}"] if soname else [])], path
    command = [compiler, "-fPIC", *kind, "-o", made, f"-x{language}", "-", "-xnone", *flags]
    subprocess.run(command, input=source, text=True, check=True)
    if path.suffix == ".a":
        subprocess.run([compiler[:-3] + "ar", "rcs", path, made], check=True)
        made.unlink()
    return path


@pytest.fixture(scope="session")
def old_sysroot():
    """Debian 11 for armhf as its packages unpack: multiarch, with absolute links. Read only."""
    from filelock import FileLock

    from crosskern.emulator.debian import _mirror
    from crosskern.places import cache_folder

    root = cache_folder("tests") / f"{OLD_SUITE}-armhf-root"
    with FileLock(f"{root}.lock"):
        if not root.is_dir():
            draft = root.with_suffix(".draft")
            shutil.rmtree(draft, ignore_errors=True)
            options = ["--mode=chrootless", "--variant=extract", "--skip=check/chrootless"]
            packages = ["--architectures=armhf", "--include=libc6-dev,libstdc++-10-dev,musl"]
            command = ["mmdebstrap", "--quiet", *options, *packages, OLD_SUITE, draft, *_mirror()]
            subprocess.run(command, check=True)
            draft.rename(root)
    return root
