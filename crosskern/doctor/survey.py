"""The first round trip: what a shell alone can tell, which is enough to choose the tool."""

import os
import posixpath
import re
from collections.abc import Sequence
from typing import NamedTuple

from crosskern.doctor.environment import parse_environment
from crosskern.doctor.facts import Environment, Mount, Subject, System, User
from crosskern.doctor.records import decode, read_header
from crosskern.doctor.scripts import script
from crosskern.errors import BadInput, ProgramFailed
from crosskern.text import printable
from crosskern.transport import Transport


class Survey(NamedTuple):
    system: System
    subject: Subject
    command_env: Environment  # whole, so not for keeping
    process_env: Environment
    cache: bytes
    tools: list[str]  # the names of those that the board has already
    temporary: list[str]


def survey(transport: Transport, claim: Sequence[str], binary: str = "", pid: int = 0) -> Survey:
    """`claim` is the script that makes crosskern's folder, after its two arguments."""
    mark = f"@{os.urandom(8).hex()}"
    binary = re.sub(r"\A~/", "./", binary)
    done = transport.run(script("survey.sh"), *claim, mark, binary, str(pid or ""))
    sections = (part.partition(b"\n") for part in done.stdout.split(f"\n{mark} ".encode())[1:])
    raw = {decode(name): content for name, _, content in sections}
    if "end" not in raw:
        raise ProgramFailed(
            f"the shell on {transport.address} stopped with status {done.status}",
            "crosskern needs a POSIX sh with cat, dd, env and mkdir",
            detail=printable(decode(done.stderr)),
        )
    parts = {name: decode(content) for name, content in raw.items() if name != "cache"}
    kernel, _, machine = parts["uname"].strip().partition(" ")
    refused = "@refused" in parts["folder"] or not parts["folder"].startswith("/")
    system = System(
        machine=machine,
        kernel=kernel,
        shell=read_header(raw["shell"]),
        loaders=tuple(parts["loaders"].splitlines()),
        user=_user(parts["status"]),
        mounts=_mounts(parts["mounts"]),
        folder="" if refused else parts["folder"],
        folder_problem=parts["folder"] if refused else "",
        journal="journal" in parts["kept"].split(),
        ldconfig=parts["ldconfig"].strip(),
    )
    return Survey(
        system,
        _subject(parts, raw.get("binary-header", b""), pid, transport.address),
        parse_environment(parts["env"].split("\n")),
        parse_environment(parts.get("process-environ", "").split("\0")),
        raw["cache"],
        parts["kept"].split(),
        parts["temporary"].splitlines(),
    )


def _subject(parts: dict[str, str], header: bytes, pid: int, address: str) -> Subject:
    here = parts["here"].removesuffix("\n")
    binary = parts.get("binary", "").removesuffix(" (deleted)").removeprefix("./")
    if not pid:
        return Subject(binary and posixpath.join(here, binary), read_header(header), folder=here)
    if not parts["process-status"]:
        raise BadInput(f"there is no process {pid} on {address}", "look it up with `ps`")
    if not binary:
        raise BadInput(
            f"this account cannot see which program process {pid} runs on {address}",
            "log in as its owner or as root; a kernel thread has no program",
        )
    mapped = re.findall(r" (/.*\.so\b.*)$", parts["process-maps"], re.MULTILINE)
    return Subject(
        binary,
        read_header(header),
        pid,
        _user(parts["process-status"]),
        tuple(dict.fromkeys(mapped)),
        parts["process-folder"].removesuffix("\n") or "/",
    )


def _user(status: str) -> User:
    ids = dict(re.findall(r"^(Uid|Gid|Groups):(.*)", status, re.MULTILINE))
    groups = {*ids.get("Gid", "").split()[-1:], *ids.get("Groups", "").split()}
    return User(int(ids.get("Uid", "0").split()[-1]), tuple(sorted(map(int, groups))))


def _mounts(table: str) -> tuple[Mount, ...]:
    """Sources and most options are left out: they can hold addresses and passwords."""
    mounts = []
    for _, folder, _, options in (row[:4] for row in map(str.split, table.split("\n")) if row[3:]):
        folder = re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), folder)
        flags = options.split(",")
        mounts.append(Mount(folder, "ro" in flags, "noexec" in flags))
    return tuple(mounts)
