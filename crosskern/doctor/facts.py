"""All that the doctor knows of a board. Rules see nothing else, so a saved case is a whole one."""

from typing import Literal

from msgspec import Struct

from crosskern.board import Api
from crosskern.board.profile import Cpu, Cuda, Libc, OpenCl
from crosskern.elf import Elf

FORMAT = 1
TIMED_OUT = -1

Environment = dict[str, str]
Start = Literal["command", "login", "process"]


class Record(Struct, frozen=True, omit_defaults=True):
    pass


class Node(Record, frozen=True):
    """One entry of a folder, as lstat sees it, and what was read of it."""

    kind: Literal["file", "folder", "link", "device", "other"]
    target: str = ""
    mode: int = 0o755
    uid: int = 0
    gid: int = 0
    size: int = 0
    identity: str = ""  # device and inode
    access: int = 7  # what the account that we logged in as may do: 4 read, 2 write, 1 execute
    text: str = ""  # of a small file, or the start of one that is not ELF
    elf: Elf | None = None
    damage: str = ""  # why a library or program cannot be read as ELF
    exports: tuple[str, ...] = ()  # of symbols, only those that say something about GPUs
    imports: tuple[str, ...] = ()
    mentions: tuple[str, ...] = ()  # strings that name a GPU library or an ICD variable
    dlopens: bool = False
    gpu_code: tuple[str, ...] = ()  # as sm_75 and compute_75
    digest: str = ""


class Mount(Record, frozen=True):
    folder: str
    read_only: bool = False
    noexec: bool = False


class User(Record, frozen=True):
    uid: int = 0
    groups: tuple[int, ...] = ()


class System(Record, frozen=True):
    """What a shell alone can tell."""

    machine: str = ""
    kernel: str = ""
    shell: Elf | None = None  # the header of /bin/sh, which is the truth about the userland
    loaders: tuple[str, ...] = ()
    user: User = User()
    mounts: tuple[Mount, ...] = ()
    folder: str = ""  # the doctor's own; empty if it cannot be made
    folder_problem: str = ""
    journal: bool = False  # system fixes are applied
    ldconfig: str = ""


class Loader(Record, frozen=True):
    """The dynamic loader's habits, as it states them itself."""

    kind: Literal["glibc", "musl"] = "glibc"
    path: str = ""
    defaults: tuple[str, ...] = ()
    subfolders: tuple[str, ...] = ()  # tried before each folder itself, as glibc-hwcaps/x86-64-v3
    tokens: dict[str, str] = {}  # the values of $LIB and $PLATFORM
    configured: tuple[str, ...] = ()  # the folders of ld.so.conf
    cache: dict[str, str] = {}
    preload: tuple[str, ...] = ()


class Subject(Record, frozen=True):
    """The program that was asked about, if any, and what it runs with."""

    binary: str = ""
    header: Elf | None = None
    pid: int = 0
    user: User | None = None  # of the process
    mapped: tuple[str, ...] = ()  # the libraries that the process has loaded
    folder: str = "/"  # its working folder
    env: Environment = {}


class Profile(Record, frozen=True):
    """What the user expects of the board. Without a name, whatever it has is right."""

    name: str = ""
    apis: tuple[Api, ...] = ()
    any_api: bool = False  # look at others too
    cpu: Cpu = Cpu()
    libc: Libc = Libc()
    opencl: OpenCl | None = None
    cuda: Cuda | None = None
    allow_cpu: bool = True
    driver: str = ""


class Device(Record, frozen=True):
    """A limit that the driver would not tell is None, and its error is in `failed`."""

    name: str = ""
    vendor: str = ""
    version: str = ""
    driver: str = ""
    language: str = ""
    profile: str = ""
    type: str = ""
    listed_as: tuple[str, ...] = ()  # the queries that return it: ALL, GPU
    available: bool | None = None
    compiler: bool | None = None
    compute_units: int | None = None
    clock_mhz: int | None = None
    max_work_group: int | None = None
    max_work_items: tuple[int, ...] = ()
    global_memory: int | None = None
    max_allocation: int | None = None
    local_memory: int | None = None
    constant_memory: int | None = None
    argument_bytes: int | None = None
    unified_memory: bool | None = None
    images: bool | None = None
    sm: int | None = None
    extensions: tuple[str, ...] = ()
    failed: dict[str, int] = {}

    @property
    def is_gpu(self) -> bool:
        return "GPU" in self.listed_as


class Platform(Record, frozen=True):
    name: str = ""
    vendor: str = ""
    version: str = ""  # for CUDA, the newest that the driver speaks, as "12.2"
    profile: str = ""
    extensions: tuple[str, ...] = ()
    devices: tuple[Device, ...] = ()
    failed: dict[str, int] = {}


class Trial(Record, frozen=True):
    """How one process on the board fared."""

    status: int = 0  # 128+N after signal N, or TIMED_OUT
    output: str = ""
    step: str = ""  # the call that never returned
    load_error: str = ""
    lacks: str = ""  # a function that the library does not have
    failed: dict[str, int] = {}
    platforms: tuple[Platform, ...] = ()
    kernel: Literal["", "right", "wrong", "failed"] = ""
    build_log: str = ""
    group_refused: tuple[int, ...] = ()  # the size tried, the kernel's own limit, the error

    @property
    def devices(self) -> list[Device]:
        return [device for platform in self.platforms for device in platform.devices]

    @property
    def died(self) -> bool:
        return bool(self.step) or self.status == TIMED_OUT or self.status > 128


class Facts(Record, frozen=True):
    system: System = System()
    profile: Profile = Profile()
    subject: Subject = Subject()
    tool_failure: str = ""  # with one, there is nothing below
    environments: dict[Start, Environment] = {}
    loader: Loader = Loader()
    files: dict[str, Node] = {}  # by real folder and own name; what is not here does not exist
    groups: dict[int, str] = {}
    kernel_log: tuple[str, ...] | None = None  # None where it may not be read
    trials: dict[str, Trial] = {}
