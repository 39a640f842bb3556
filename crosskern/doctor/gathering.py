"""The one step that looks at a board. It takes four round trips and changes only our own folder.

1. A shell surveys the board.  2. The tool reads settings and questions the loader and a login
shell.  3. It walks the libraries.  4. It tries the drivers and has the loader judge the program.
"""

import posixpath
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from crosskern.doctor import places
from crosskern.doctor.abi import Abi, choose_abi
from crosskern.doctor.case import Case
from crosskern.doctor.environment import (
    library_folders,
    parse_environment,
    relevant,
    without_secrets,
)
from crosskern.doctor.facts import Environment, Facts, Node, Profile, Start, Trial
from crosskern.doctor.filesystem import View
from crosskern.doctor.icd import read_icds, vendors_pattern
from crosskern.doctor.loader import CONFIGURATION, QUESTION, describe_loader
from crosskern.doctor.records import LONGEST_OUTPUT, read_nodes, read_trials
from crosskern.doctor.resolver import expand_tokens
from crosskern.doctor.survey import Survey, survey
from crosskern.doctor.tool import Orders, Tool, ToolFailed, each, trial
from crosskern.doctor.trials import Depth, plan_trials
from crosskern.transport import Transport

LOGIN_SECONDS = 3
SETTINGS_SECONDS = 30
SEARCH_SECONDS = 900
_LOGIN_MARK = "=crosskern-login="
_PRIVATE_LOG = re.compile(r"command line|serial number|\bSRC=|audit", re.IGNORECASE)


class Request(Struct, frozen=True):
    profile: Profile = Profile()
    binary: str = ""
    pid: int = 0
    env: dict[str, str] = {}
    depth: Depth = "kernel"
    seconds: int = 15  # that a call into a driver may stand still
    search: bool = False  # the whole disk
    unsent: dict[str, Node] = {}  # a program, first, and libraries that are yet to be deployed


def gather(
    transport: Transport, claim: Sequence[str], build_tool: Callable[[Abi], Path], request: Request
) -> Facts:
    seen = survey(transport, claim, request.binary, request.pid)
    subject_env = (seen.process_env if request.pid else seen.command_env) | request.env
    subject = replace(seen.subject, env=relevant(subject_env))
    for path, node in list(request.unsent.items())[:1]:
        subject = replace(subject, binary=path, header=node.elf)
    environments: dict[Start, Environment] = {"command": relevant(seen.command_env)}
    if request.pid:
        environments["process"] = relevant(seen.process_env)
    facts = Facts(seen.system, request.profile, subject, environments=environments)
    try:
        abi = choose_abi(seen.system, subject)
        if not abi:
            raise ToolFailed("the board has no glibc or musl loader for ARM or x86-64")
        tool = Tool(transport, seen, abi, build_tool(abi))
        facts = _read_settings(tool, seen, abi, facts, request)
        facts = _walk(tool, facts, request)
        return _try(tool, facts, request, seen.command_env | request.env)
    except ToolFailed as failure:
        return replace(facts, tool_failure=str(failure))


def _read_settings(tool: Tool, seen: Survey, abi: Abi, facts: Facts, request: Request) -> Facts:
    patterns = [vendors_pattern(env) for env in ({}, facts.subject.env)]
    log = f"dmesg >/dev/null && echo readable && dmesg | grep -iE '{places.KERNEL_LOG}'"
    # Interactive, because that is what users compare with, and .bashrc returns early otherwise.
    login = (seen.command_env.get("SHELL") or "/bin/sh", "-l", "-i", "-c")
    while True:
        orders = [
            *each("read", (*CONFIGURATION, *places.READ, *patterns, "/etc/group")),
            *each("look", places.LOOKED_AT),
            ("seconds", str(max(SETTINGS_SECONDS, request.seconds))),
            *trial("loader", (tool.path, "do"), QUESTION),
            *trial("log", ("/bin/sh", "-c", log), {}),
            ("seconds", str(max(LOGIN_SECONDS, request.seconds // 6))),
            *trial("login", (*login, f"echo; echo {_LOGIN_MARK}; exec env"), {"HISTFILE": ""}),
            ("run", "always"),
        ]
        try:
            records = tool.obey(orders, 180 + 4 * request.seconds)
            break
        except ToolFailed:
            if not tool.move_on():
                raise
    files, trials = read_nodes(records), read_trials(records)
    view = View(files)
    groups = re.findall(r"^([^:\n]+):[^:\n]*:(\d+):", view.text("/etc/group"), re.MULTILINE)
    files.pop(view.find("/etc/group").real, None)
    used = {node.gid for node in files.values() if node.kind == "device"}
    _, logged_in, assignments = trials["login"].output.rpartition(_LOGIN_MARK)
    login_env = relevant(parse_environment(assignments.split("\n")))
    return replace(
        facts,
        environments=facts.environments | ({"login": login_env} if logged_in else {}),
        loader=describe_loader(abi, view, trials["loader"].output, seen.cache),
        files=files,
        groups={
            int(gid): name
            for name, gid in groups
            if int(gid) in used or name in ("video", "render")
        },
        kernel_log=_kernel_log(trials["log"]),
    )


def _kernel_log(log: Trial) -> tuple[str, ...] | None:
    first, *lines = log.output.splitlines() or [""]
    kept = [line[:300] for line in lines if not _PRIVATE_LOG.search(line)]
    return tuple(kept[:100] + kept[100:][-100:]) if first == "readable" else None


def _walk(tool: Tool, facts: Facts, request: Request) -> Facts:
    loader, subject, view = facts.loader, facts.subject, View(facts.files)
    environments = (subject.env, *facts.environments.values())
    icds = [icd for env in ({}, *environments) for icd in read_icds(view, env)]
    preloaded = re.findall(r"[^: ]+", subject.env.get("LD_PRELOAD", ""))
    unsent = [node.elf for node in request.unsent.values() if node.elf]
    on_board = subject.binary if not unsent else ""
    beside = posixpath.dirname(on_board)
    folders = (
        *loader.defaults,
        *loader.configured,
        *map(posixpath.dirname, loader.cache.values()),
        *(folder for env in environments for folder in library_folders(env)),
        *(posixpath.dirname(icd.meant) for icd in icds if icd.meant.startswith("/")),
        *map(posixpath.dirname, subject.mapped),
        *(beside + below for below in ("", "/lib*", "/../lib*", "/../lib*/*") if beside),
        *places.LIBRARY_FOLDERS,
    )
    names = (
        loader.path,
        *loader.preload,
        *preloaded,
        *(name for icd in icds for name in (icd.library, icd.meant, posixpath.basename(icd.meant))),
        *(name for elf in unsent for name in elf.needed),
        (subject.header.interpreter if subject.header else None) or loader.path,
        "libc.so.6",
    )
    driver_names = (pattern for patterns in places.DRIVER_NAMES.values() for pattern in patterns)
    orders: Orders = [
        ("cd", subject.folder),
        ("look", "."),
        *each("subfolder", loader.subfolders),
        *each("token", map("=".join, loader.tokens.items())),
        *each("mention", places.MENTIONS),
        *each("folder", _expanded(dict.fromkeys(folders), loader.tokens, beside)),
        *each("program", filter(None, [on_board])),
        *each("want", dict.fromkeys(names)),
        *each("match", (*driver_names, *places.NVIDIA_COMPANIONS)),
        ("search", "/") if request.search else ("settle", ""),
        *each("read", map(vendors_pattern, environments)),
    ]
    if own := facts.system.folder:
        orders += each("read", (f"{own}/launch/*/*", f"{own}/launch/*/vendors/*"))
        orders += each("look", (own, f"{own}/launch/*/lib/*"))
    walked = read_nodes(
        tool.obey(orders, SEARCH_SECONDS if request.search else 60 + request.seconds)
    )
    # A path that was only passed on the way must not lose what was read of it before.
    files = walked | {path: node for path, node in facts.files.items() if node.text}
    files = dict(View(facts.files | files).plus(request.unsent).nodes)
    known = {posixpath.basename(path) for path in files}
    known |= {name for node in files.values() if node.elf for name in node.elf.needed}
    known |= {*names, *places.ALIASES["opencl"], *places.ALIASES["cuda"]}
    cache = {name: path for name, path in loader.cache.items() if name in known}
    mounts = tuple(m for m in facts.system.mounts if m.folder in files or m.folder == "/")
    system = replace(facts.system, mounts=mounts)
    return replace(facts, system=system, files=files, loader=replace(loader, cache=cache))


def _expanded(folders: Mapping[str, None], tokens: Mapping[str, str], origin: str) -> list[str]:
    return [expand_tokens(folder, {**tokens, "ORIGIN": origin}) for folder in folders]


def _try(tool: Tool, facts: Facts, request: Request, env: Mapping[str, str]) -> Facts:
    orders = plan_trials(Case(facts), tool, request.env, request.depth)
    count = sum(order == "trial" for order, _ in orders)
    if not count:
        return facts
    orders = [("cd", facts.subject.folder), ("seconds", str(request.seconds)), *orders]
    trials = read_trials(tool.obey(orders, 60 + 8 * request.seconds * count))
    return replace(
        facts,
        trials={
            name: replace(
                tried, output=_kept(name, without_secrets(tried.output, env), tool.scratch)
            )
            for name, tried in trials.items()
        },
    )


def _kept(name: str, output: str, scratch: str) -> str:
    return output.replace(scratch, "(trial)")[: LONGEST_OUTPUT * (16 if "verdict" in name else 1)]
