"""Private fixes: a folder of links and ICD files, for a release or behind a launcher."""

import hashlib
import posixpath
import re
import shlex
from collections.abc import Mapping
from typing import NamedTuple

from crosskern.board import Api
from crosskern.doctor.case import Case
from crosskern.doctor.filesystem import View
from crosskern.doctor.linking import PRIVATE, complete_links, with_links
from crosskern.doctor.places import ALIASES
from crosskern.doctor.resolver import Need, Process
from crosskern.doctor.routes import Route, choose, vendor_files
from crosskern.doctor.scripts import script

IGNORE_RUN_PATH = ("--inhibit-rpath", "")


class Private(NamedTuple):
    links: dict[str, str]  # in lib/
    vendors: dict[str, str]
    unmet: list[Need]
    process: Process  # the program as it starts with these


class Launcher(NamedTuple):
    folder: str
    links: dict[str, str]
    files: dict[str, str]

    @property
    def path(self) -> str:
        return f"{self.folder}/run"

    def installed(self, view: View) -> bool:
        entries = (*view.glob(f"{self.folder}/*"), *view.glob(f"{self.folder}/*/*"))
        there = {
            posixpath.relpath(path, self.folder): node.target or node.text
            for path in entries
            if (node := view.entry(path)) and node.kind != "folder"
        }
        return there == self.links | self.files


def private_fix(case: Case, chosen: Mapping[Api, Route], ignore_run_path: bool = False) -> Private:
    """What takes the program along these routes, whichever variables it is started with."""
    links: dict[str, str] = {}
    vendors: dict[str, str] = {}
    opened: list[str] = []
    for api, route in chosen.items():
        entry = case.entry(api)
        names = [entry.name] if case.binary else ALIASES[api]
        names = [name for name in names if "/" not in name]
        opened += names
        if route.kind != "system":
            links |= route.links | dict.fromkeys(names, route.library)
            vendors |= vendor_files(case, route)
        if route.kind in ("system", "loader"):
            own = case.driver_of(entry.library, api) if route.kind == "system" else None
            for driver in case.drivers(api):
                if driver is own or (not own and driver.icds and not driver.unmet):
                    links = driver.links | links
                    opened += [icd.library for icd in driver.icds if not own]
            if not case.binary:
                links |= dict.fromkeys(names, route.library)

    def start(view: View, env: dict[str, str] | None = None) -> Process:
        private = {"LD_LIBRARY_PATH": PRIVATE}
        process = case.start(private if env is None else env, view, ignore_run_path and env is None)
        for name in opened:
            process.open(name)
        return process

    precedents = [start(case.view, env) for env in case.environments]
    links, unmet = complete_links(case.view, links, start, precedents)
    return Private(links, vendors, unmet, start(with_links(case.view, links)))


def launcher_folder(case: Case) -> str:
    binary = case.subject.binary
    name = re.sub(r"[^\w.+-]", "_", posixpath.basename(binary), flags=re.ASCII).lstrip(".")[:40]
    digest = hashlib.sha256(binary.encode()).hexdigest()[:8]
    return f"{case.facts.system.folder}/launch/{f'{name}-{digest}' if binary else 'any'}"


def plan_launcher(case: Case) -> Launcher | None:
    """None where links cannot make the program, or programs at large, work."""
    if not case.facts.system.folder or case.facts.tool_failure:
        return None
    if case.subject.binary and not case.binary:
        return None
    choices = {api: choose(case, api).route for api in case.apis}
    chosen = {api: route for api, route in choices.items() if route}
    if len(chosen) < len(choices) if case.binary else not chosen:
        return None
    fix = private_fix(case, chosen)
    # An RPATH comes before any variable, so only the loader's own option gets around it.
    overruled = case.facts.loader.kind == "glibc" and any(
        need.name in fix.links and not need.attempts[-1].found.path.startswith(PRIVATE)
        for need in fix.process.needs
        if need.attempts
    )
    if overruled:
        fix = private_fix(case, chosen, ignore_run_path=True)
    if fix.unmet:
        return None
    command = [case.binary.path] if case.binary else []
    if case.binary and (overruled or not fix.process.interpreter):
        options = IGNORE_RUN_PATH if overruled else ()
        command = [case.facts.loader.path, *options, case.binary.real]
    folder = launcher_folder(case)
    values = {"@FOLDER@": shlex.quote(folder), "@COMMAND@": shlex.join(command)}
    run = re.sub("|".join(values), lambda found: values[found[0]], script("launcher.sh"))
    return Launcher(
        folder,
        {f"lib/{name}": target for name, target in fix.links.items()},
        {"run": run, **{f"vendors/{name}": text for name, text in fix.vendors.items()}},
    )
