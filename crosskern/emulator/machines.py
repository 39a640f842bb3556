"""The kinds of board that can be emulated."""

from msgspec import Struct

from crosskern.errors import BadInput


class Machine(Struct, frozen=True):
    debian_arch: str
    triplet: str
    kernel_package: str
    qemu: str
    options: tuple[str, ...]


MACHINES = {
    # qemu has no Cortex-A17; the A15 has the same instructions.
    "arm": Machine(
        "armhf",
        "arm-linux-gnueabihf",
        "linux-image-armmp",
        "qemu-system-arm",
        ("-machine", "virt,highmem=off", "-cpu", "cortex-a15"),
    ),
    "aarch64": Machine(
        "arm64",
        "aarch64-linux-gnu",
        "linux-image-arm64",
        "qemu-system-aarch64",
        ("-machine", "virt", "-cpu", "cortex-a76"),
    ),
}


def machine_for(arch: str) -> Machine:
    if arch not in MACHINES:
        raise BadInput(
            f"there is no emulated board for {arch}, only for {' and '.join(MACHINES)}",
            "use --at local for this workstation, or --at USER@ADDRESS for a real board",
        )
    return MACHINES[arch]
