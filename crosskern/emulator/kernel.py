"""Debian's kernel and a first filesystem for it, prepared to boot quickly."""

import lzma
import re
import struct
from pathlib import Path

from crosskern.emulator.disks import write_cpio
from crosskern.emulator.machines import Machine

MODULES = (
    *("virtio_mmio", "virtio_blk", "virtio_net", "virtio-rng"),
    *("crc32c_generic", "ext4", "overlay", "9pnet_virtio", "9p"),
)
_ARM_LOAD_ADDRESS = 0x4020_8000  # the start of the virt machine's memory, plus TEXT_OFFSET


def write_kernel(root: Path, machine: Machine, path: Path) -> None:
    [vmlinuz] = root.glob("boot/vmlinuz-*")
    kernel = vmlinuz.read_bytes()
    path.write_bytes(_uncompressed(kernel) if machine.debian_arch == "armhf" else kernel)


def _uncompressed(zimage: bytes) -> bytes:
    """The kernel inside a zImage, as a uImage: it takes seconds to unpack itself under qemu."""
    # The unpacker's own code holds the first copy of the xz signature.
    image = lzma.LZMADecompressor().decompress(zimage[zimage.rindex(b"\xfd7zXZ\0") :])
    linux, arm, kernel, plain = 5, 2, 2, 0
    place = (len(image), _ARM_LOAD_ADDRESS, _ARM_LOAD_ADDRESS)
    return struct.pack(">I8x3I4x4B32x", 0x27051956, *place, linux, arm, kernel, plain) + image


def write_initramfs(root: Path, machine: Machine, path: Path) -> None:
    """BusyBox, the script that mounts the disks, and the modules for them in loading order."""
    libraries = root / "lib" / machine.triplet
    [loader] = libraries.glob("ld-linux*")
    files = {
        "init": Path(__file__).with_name("initramfs.sh").read_bytes(),
        "bin/busybox": (root / "bin/busybox").read_bytes(),
    }
    for library in (loader, libraries / "libc.so.6", libraries / "libresolv.so.2"):
        files[f"lib/{library.name}"] = library.read_bytes()
    for order, (name, module) in enumerate(_modules(root).items()):
        files[f"modules/{order:02}-{name}.ko"] = module
    write_cpio(files, path)


def _modules(root: Path) -> dict[str, bytes]:
    available = {module.stem: module for module in root.rglob("*.ko")}
    ordered: dict[str, bytes] = {}

    def add(name: str) -> None:
        if name in ordered or name not in available:  # the others are built in
            return
        module = available[name].read_bytes()
        [depends] = re.findall(rb"\0depends=([\w,-]*)\0", module)
        for needed in depends.decode().split(","):
            add(needed)
        ordered[name] = module

    for name in MODULES:
        add(name)
    return ordered
