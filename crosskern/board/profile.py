"""What a profile holds. Each record is one section of `boards/NAME.toml`."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from crosskern.errors import BadInput, suggest

Api = Literal["opencl", "cuda"]
APIS: tuple[Api, ...] = ("opencl", "cuda")
Arch = Literal["arm", "aarch64", "x86_64"]

Version = Annotated[str, Meta(pattern=r"^[0-9]{1,3}\.[0-9]{1,3}(\.[0-9]{1,3})?\Z")]
Word = Annotated[str, Meta(pattern=r"^[A-Za-z0-9_.+-]*\Z")]
Variable = Annotated[str, Meta(pattern=r"^[A-Za-z_][A-Za-z0-9_]*\Z")]
Positive = Annotated[int, Meta(gt=0, lt=1 << 62)]


def version_tuple(version: str) -> tuple[int, ...]:
    return tuple(int(part) for part in version.split("."))


class Cpu(Struct, frozen=True):
    arch: Arch | None = None  # a loaded profile always has one: the workstation's by default
    model: Word = ""
    float_abi: Literal["hard", "soft"] = "hard"


class Libc(Struct, frozen=True):
    kind: Literal["glibc", "musl"] = "glibc"
    version: Version | None = None  # without a floor, only the board itself can refuse a binary


class Toolchain(Struct, frozen=True):
    kind: Literal["zig", "gcc", "clang", "sdk"] | None = None  # zig, or gcc where zig is absent
    prefix: str = ""
    sysroot: str = ""
    sdk: str = ""
    cflags: tuple[str, ...] = ()
    ldflags: tuple[str, ...] = ()


class OpenCl(Struct, frozen=True):
    """A limit that is left out is whatever the device reports."""

    version: Literal["1.1", "1.2", "2.0", "2.1", "2.2", "3.0"] = "1.2"
    device: Literal["gpu", "any"] = "gpu"
    max_work_group: Positive | None = None
    max_work_items: tuple[Positive, Positive, Positive] | None = None
    local_memory: Positive | None = None
    unified_memory: bool | None = None


class Cuda(Struct, frozen=True):
    version: Version = "12.0"  # the oldest CUDA that the board's driver may speak
    sms: Annotated[tuple[Positive, ...], Meta(min_length=1)] = (75,)
    max_work_group: Positive = 1024
    max_work_items: tuple[Positive, Positive, Positive] = (1024, 1024, 64)
    local_memory: Positive = 48 << 10
    unified_memory: bool | None = None


class Deploy(Struct, frozen=True):
    folder: str = ".crosskern"  # from the home folder on the board, unless absolute
    transport: Literal["fabric", "openssh"] = "fabric"
    env: dict[Variable, str] = {}
    driver: str = ""  # the GPU driver's path on a board that has several which work
    keep_releases: Annotated[int, Meta(ge=2)] = 3
    cache_mb: Annotated[int, Meta(ge=0)] = 64
    gpu_lock: Annotated[str, Meta(pattern=r"^(/[^\x00]+)?\Z")] = ""  # by default one for the board


class Board(Struct, frozen=True):
    name: str = ""
    extends: str = ""
    description: str = ""
    at: str = ""
    compatible: tuple[str, ...] = ()  # device-tree names by which `adopt` knows this board
    apis: tuple[Api, ...] = ()  # the default first; a loaded profile lists all that it has
    cpu: Cpu = Cpu()
    libc: Libc = Libc()
    toolchain: Toolchain = Toolchain()
    opencl: OpenCl | None = None
    cuda: Cuda | None = None
    deploy: Deploy = Deploy()

    @property
    def arch(self) -> Arch:
        assert self.cpu.arch
        return self.cpu.arch

    @property
    def bits(self) -> int:
        return 32 if self.arch == "arm" else 64

    def gpu(self, api: str) -> OpenCl | Cuda:
        """The section for `api`, which the board must have."""
        section = self.opencl if api == "opencl" else self.cuda
        if api not in self.apis or section is None:
            raise BadInput(f"board '{self.name}' has no API '{api}'", suggest(api, self.apis))
        return section
