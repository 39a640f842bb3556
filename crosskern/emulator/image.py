"""The read-only image that every emulated board of one architecture boots from."""

import hashlib
import re
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock

from crosskern.emulator import debian, kernel, tools
from crosskern.emulator.disks import write_ext4
from crosskern.emulator.machines import Machine
from crosskern.places import cache_folder
from crosskern.progress import working

_HERE = Path(__file__).parent
_RECIPE = ("image.py", "kernel.py", "disks.py", "initramfs.sh")
_PACKAGES = (
    *("busybox", "dropbear-bin", "libc-bin", "base-files", "gdbserver"),
    *("ocl-icd-libopencl1", "pocl-opencl-icd", "clinfo", "bash", "musl"),
)
# Pulled in by Clang, but never used by PoCL.
_UNUSED_PACKAGES = re.compile(r"libclang1-|lib\w+san\d|libobjc|libgc1|llvm-.*-linker-tools")
_UNUSED_PATHS = (
    *(f"usr/share/{name}" for name in ("doc", "info", "locale", "man", "lintian")),
    *("usr/lib/*/gconv", "usr/lib/llvm-*/lib/libPolly*", "usr/lib/llvm-*/lib/clang/*/lib"),
    *("usr/bin/*gold", "usr/bin/*dwp", "usr/lib/linux-image-*", "etc/ld-musl*"),
)
# PoCL needs a linker. The other programs are put out of the way, as on a minimal board.
_ON_PATH = re.compile(r"busybox|dropbear|ldconfig|gdbserver|clang.*|(.*-)?ld(\.bfd)?")
_OFF_PATH = ("bash", "clinfo", "ldd")


def _key() -> str:
    guest = sorted(path for path in (_HERE / "guest").rglob("*") if path.is_file())
    recipe = [path.read_bytes() for path in (*(_HERE / name for name in _RECIPE), *guest)]
    return hashlib.sha256(b"\0".join([debian.SUITE.encode(), *recipe])).hexdigest()[:12]


def image_for(machine: Machine) -> Path:
    """The folder with `kernel`, `initramfs` and `root.img`, built on first use."""
    images = cache_folder("emulator", "images")
    image = images / f"{machine.debian_arch}-{_key()}"
    if image.is_dir():
        return image
    tools.require(machine.qemu, "mmdebstrap", "dpkg-deb", "tar", "mke2fs", "debugfs")
    with (
        working(f"building the emulated {machine.debian_arch} board (once)", 3) as advance,
        FileLock(images / f"{machine.debian_arch}.lock"),
    ):
        if image.is_dir():
            return image
        # Boards that still use an older image hold their own links to its files.
        for older in images.glob(f"{machine.debian_arch}-*"):
            shutil.rmtree(older)
        with TemporaryDirectory(prefix=f"{machine.debian_arch}-", dir=images) as temporary:
            work = Path(temporary)
            wanted = (machine.kernel_package, *_PACKAGES)
            debs = debian.download(machine.debian_arch, wanted, work / "debs")
            advance(1)
            used = [deb for deb in debs if not _UNUSED_PACKAGES.match(deb.name)]
            debian.unpack(used, work / "root", _UNUSED_PATHS)
            advance(1)
            _assemble(machine, work / "root", work / "image")
            (work / "image").rename(image)
            advance(1)
    return image


def _assemble(machine: Machine, root: Path, image: Path) -> None:
    image.mkdir()
    kernel.write_kernel(root, machine, image / "kernel")
    kernel.write_initramfs(root, machine, image / "initramfs")
    for used_up in ("boot", "lib/modules"):
        shutil.rmtree(root / used_up)
    _keep_minimal_tools(root)
    for source in (_HERE / "guest").rglob("*"):
        target = root / source.relative_to(_HERE / "guest")
        if source.is_dir():
            target.mkdir(exist_ok=True)
        else:
            target.write_bytes(source.read_bytes())
    for folder in ("var/cache/pocl", "var/cache/ldconfig", "usr/local/lib", "data", "mnt"):
        (root / folder).mkdir(parents=True, exist_ok=True)
    for path in root.rglob("*"):  # whatever the user's umask was
        if not path.is_symlink():
            path.chmod(0o755 if path.stat().st_mode & 0o100 else 0o644)
    (root / "var/tmp").chmod(0o1777)
    (root / "var/run").rmdir()
    (root / "var/run").symlink_to("../run")
    write_ext4(root, image / "root.img", "600M", "-O", "^has_journal")


def _keep_minimal_tools(root: Path) -> None:
    (root / "opt/tools").mkdir(parents=True)
    for folder in ("bin", "sbin", "usr/bin", "usr/sbin"):
        for tool in list((root / folder).iterdir()):
            if tool.name in _OFF_PATH:
                tool.rename(root / "opt/tools" / tool.name)
            elif not _ON_PATH.fullmatch(tool.name):
                tool.unlink()
    [musl] = root.glob("lib/*-musl*/libc.so")
    [loader] = root.glob("lib/ld-musl-*")
    musl.rename(root / "opt/tools" / loader.name)
    musl.parent.rmdir()
    loader.unlink()
    ldd = root / "opt/tools/ldd"
    ldd.write_bytes(ldd.read_bytes().replace(b"/bin/bash", b"/opt/tools/bash", 1))
    # BusyBox cannot be run here to list its tools, so read its table of their names.
    [names] = re.findall(rb"\[\0\[\[\0.*?\0zcat", (root / "bin/busybox").read_bytes(), re.DOTALL)
    for name in names.decode().split("\0"):
        (root / "bin" / name).symlink_to("busybox")
    (root / "usr/bin/env").symlink_to("../../bin/busybox")
