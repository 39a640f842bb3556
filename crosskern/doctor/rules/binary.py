"""Whether the kernel will start a file at all. Most of this needs no more than its header."""

import posixpath
import shlex
from collections.abc import Iterator

from crosskern.doctor.abi import installed_for, kernel_runs
from crosskern.doctor.case import Case
from crosskern.doctor.resolver import defect, foreign
from crosskern.doctor.rules.wording import MENDABLE, error, shown, some, warning
from crosskern.elf import Elf
from crosskern.findings import Finding

_REBUILD = "rebuild it for this board; `invoke toolchain` writes files for CMake, Meson and make"


def starting(case: Case) -> Iterator[Finding]:
    """At most one finding: each of these hides all that follows."""
    path = case.subject.binary
    if not path:
        return
    node = case.view.find(path).node
    elf = (node and node.elf) or case.subject.header
    finding = (
        (None if case.facts.tool_failure else _file(case, path))
        or (elf and (_machine(case, elf) or _interpreter(case, elf)))
        or _permission(case, path)
    )
    if finding:
        yield finding


def _file(case: Case, path: str) -> Finding | None:
    found = case.view.find(path)
    node = found.node
    if not node:
        summary = {
            "dangling": f"{path} is a link to nothing",
            "loop": f"{path} is a loop of links",
            "denied": f"this account may not enter {found.real}",
        }.get(found.problem, f"there is no {path} on the board")
        chain = [found.chain] if found.links else []
        return error("binary-missing", summary, chain, "give the program's path on the board")
    if node.text.startswith("#!"):
        return error(
            "not-a-binary",
            f"{path} is a script for {node.text[2:].strip()}, not a binary",
            [],
            "give --binary the program that it starts, or --pid while that runs",
        )
    if reason := defect(node):
        fix = "copy it to the board again, in binary mode" if node.access & 4 else "log in as root"
        return error("binary-damaged", f"{shown(path)} cannot run: {reason}", [], fix)
    if node.elf and node.elf.kind in ("object", "other"):
        return error("not-a-binary", f"{path} is not a linked program or library", [], "link it")
    return None


def _machine(case: Case, elf: Elf) -> Finding | None:
    system, name = case.facts.system, shown(case.subject.binary)
    shell = system.shell
    if not shell or not foreign(elf, shell):
        return None
    evidence = [f"uname -m says {system.machine}", f"/bin/sh is {shell.description}"]
    if not kernel_runs(system, elf) or elf.little_endian != shell.little_endian:
        summary = f"{name} is {elf.description}, and the board is {shell.description}"
        return error("wrong-machine", summary, [*evidence, "sh says: Exec format error"], _REBUILD)
    if installed_for(system, elf) or not (elf.needed or elf.interpreter):
        return None
    if elf.interpreter in system.loaders and elf.machine != shell.machine:
        return None
    if elf.machine == shell.machine and elf.bits == shell.bits:
        summary = f"{name} is {elf.float_abi}-float, and the board is {shell.float_abi}-float"
        return error("wrong-float-abi", summary, evidence, _REBUILD)
    return error(
        "wrong-userland",
        f"{name} is {elf.description}, but the board's userland is {shell.description}, "
        "whatever uname says",
        [*evidence, f"there is no {elf.interpreter or 'loader for it'}"],
        _REBUILD,
    )


def _interpreter(case: Case, elf: Elf) -> Finding | None:
    wanted, system = elf.interpreter, case.facts.system
    if not wanted or wanted in system.loaders or case.view.find(wanted).node:
        return None
    if case.facts.tool_failure and posixpath.dirname(wanted) not in ("/lib", "/lib64"):
        return None  # The shell lists only those two folders.
    musl = "musl" in wanted
    same = [abi for abi in installed_for(system, elf) if (abi.libc == "musl") == musl]
    found = case.view.find(wanted)
    return error(
        "interpreter-missing",
        f"{shown(case.subject.binary)} asks for the loader {wanted}, which the board does not have",
        [
            "sh says: not found, or No such file or directory, though the file exists",
            found.chain if found.links else "",
            f"the board has {some(system.loaders)}" if system.loaders else "",
        ],
        f"{MENDABLE}link it with -Wl,--dynamic-linker={same[0].loader}"
        if same
        else f"it was built for {'musl' if musl else 'another C library'}: {_REBUILD}",
    )


def _permission(case: Case, path: str) -> Finding | None:
    found = case.view.find(path)
    mount = case.view.mount(found.real if found.node else path)
    if mount.noexec and path == shown(path):
        return error(
            "noexec",
            f"{path} cannot run: {mount.folder} is mounted noexec",
            ["sh says: Permission denied"],
            f"move it elsewhere, or run `mount -o remount,exec {shlex.quote(mount.folder)}`",
        )
    node = found.node
    if node and node.elf and node.elf.kind == "executable" and not node.access & 1:
        return error(
            "not-executable",
            f"this account may not execute {path}",
            [f"its mode is {node.mode:04o} and its owner {node.uid}"],
            f"run `chmod a+x {shlex.quote(path)}`",
        )
    return None


def running(case: Case) -> Iterator[Finding]:
    stale = [path for path in case.subject.mapped if path.endswith(" (deleted)")]
    if stale:
        yield warning(
            "process-stale",
            f"process {case.subject.pid} still uses libraries that have been replaced or removed",
            stale[:8],
            "restart it",
        )
