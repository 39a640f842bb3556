"""Whether the board suits its profile, and whether crosskern can work on it at all."""

from collections.abc import Iterator

from crosskern.board import version_tuple
from crosskern.doctor.abi import ABIS, installed_for
from crosskern.doctor.case import Case
from crosskern.doctor.rules.wording import error, warning
from crosskern.elf import newest_version
from crosskern.findings import Finding

_OTHER_FOLDER = "or set another `folder` under [deploy] in the board's profile"
_ADOPT = "choose another --board, or write a profile for it with `invoke adopt --name NAME`"


def own_folder(case: Case) -> Iterator[Finding]:
    system = case.facts.system
    mount = case.view.mount(system.folder or case.subject.folder)
    if system.folder and mount.noexec:
        yield warning(
            "noexec",
            f"programs cannot run from crosskern's folder: {mount.folder} is mounted noexec",
            [f"the folder is {system.folder}"],
            f"run `mount -o remount,exec {mount.folder}`, {_OTHER_FOLDER}",
        )
    elif not system.folder or mount.read_only:
        read_only = "Read-only" in system.folder_problem or mount.read_only
        yield warning(
            "folder-unusable",
            "nothing can be deployed: crosskern's folder "
            + ("is on a read-only file system" if read_only else "cannot be used"),
            system.folder_problem.replace("@refused ", "").split("\n"),
            f"run `mount -o remount,rw {mount.folder}`, {_OTHER_FOLDER}"
            if read_only
            else f"make it writable for this account, {_OTHER_FOLDER}",
        )


def tool(case: Case) -> Iterator[Finding]:
    if failure := case.facts.tool_failure:
        shell = case.facts.system.shell
        yield error(
            "probe-failed",
            "the probe tool cannot run on this board, so its libraries were not examined",
            [*failure.split("\n"), f"/bin/sh is {shell.description}" if shell else ""],
            "it needs glibc or musl, and a folder with 200 KiB free that is not mounted noexec: "
            "set one as `folder` under [deploy] in the board's profile",
        )
    elif (header := case.subject.header) and header.interpreter and not case.binary:
        yield error(
            "probe-failed",
            f"the libraries of a program for {header.description} cannot be examined",
            [],
            "crosskern knows the loaders of ARM and x86-64; try the board's own ldd",
        )


def profile(case: Case) -> Iterator[Finding]:
    expected, system = case.facts.profile, case.facts.system
    shell = system.shell
    if not expected.name or not shell or case.subject.binary:
        return
    arch, arm = expected.cpu.arch, expected.cpu.arch == "arm"
    wanted = (arch, expected.cpu.float_abi if arm else "hard", expected.libc.kind)
    others = [abi for abi in ABIS if abi.loader in system.loaders]
    if not any(abi[:3] == wanted for abi in others):
        libc = "".join(f" with {abi.libc}" for abi in installed_for(system, shell)[:1])
        floats = f" {expected.cpu.float_abi}-float" if arm else ""
        yield error(
            "wrong-userland",
            f"profile {expected.name} builds for {arch}{floats} with {expected.libc.kind}, "
            f"but the board's userland is {shell.description}{libc}",
            [f"uname -m says {system.machine}", f"/bin/sh is {shell.description}"],
            _ADOPT,
        )
    elif (has := glibc_version(case)) and has < version_tuple(expected.libc.version or "0"):
        number = ".".join(map(str, has))
        yield warning(
            "libc-too-old",
            f"the board has glibc {number}, and profile {expected.name} "
            f"builds for {expected.libc.version}",
            [],
            f'set version = "{number}" under [libc] in the profile',
        )


def glibc_version(case: Case) -> tuple[int, ...]:
    """A release that added no symbol counts as the one before it, and runs the same programs."""
    libc = case.start_any({}).open("libc.so.6").library
    return newest_version(libc.elf.versions_defined) if libc else ()
