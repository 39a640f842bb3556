"""Plan the least change to the system that lets every program reach what the trials showed."""

import posixpath
from pathlib import PurePosixPath
from typing import Literal

from msgspec import Struct

from crosskern.board import Api
from crosskern.doctor import places
from crosskern.doctor.case import Case
from crosskern.doctor.drivers import Driver, implementation, is_icd_loader, named_like
from crosskern.doctor.facts import Node
from crosskern.doctor.filesystem import inside
from crosskern.doctor.launcher import private_fix
from crosskern.doctor.linking import IMAGINED, usable
from crosskern.doctor.resolver import Need
from crosskern.doctor.routes import Route, choose
from crosskern.doctor.rules.driver import mismatch, tried
from crosskern.doctor.rules.kernel import restricted_nodes
from crosskern.doctor.rules.registration import icd_name

CACHE = "/etc/ld.so.cache"


class Step(Struct, frozen=True):
    kind: Literal["folder", "link", "file", "remove", "cache", "mode"]
    path: str
    content: str = ""  # a link's target, a file's text, ldconfig, or modes and groups
    replaces: bool = False

    def __str__(self) -> str:
        action = {
            "folder": f"make the folder {self.path}",
            "link": f"link {self.path} -> {self.content}",
            "file": f"write {self.path}: {'; '.join(self.content.splitlines())}",
            "remove": f"set aside {self.path}",
            "cache": f"run ldconfig to rebuild {self.path}",
            "mode": f"let the group video use {self.path}",
        }[self.kind]
        return action + " (the present one is kept)" * (self.replaces and self.kind != "remove")


def plan_system(case: Case, use_cache: bool = True) -> list[Step]:
    if case.facts.tool_failure or (case.subject.binary and not case.binary):
        return []
    planner = _Planner(case, use_cache)
    choices = {api: choose(case, api, favoured="icd").route for api in case.apis}
    chosen = {api: route for api, route in choices.items() if route}
    names = {name for api in chosen for name in (*places.ALIASES[api], case.entry(api).name)}
    for name, target in private_fix(case, chosen).links.items():
        if name not in names:
            planner.provide(name, target)
    for api, route in chosen.items():
        planner.reach(api, route)
    planner.interpreter()
    planner.device_nodes()
    return planner.finished()


class _Planner:
    def __init__(self, case: Case, use_cache: bool) -> None:
        self.before = self.case = case  # `case` follows the links that have been planned
        self.loader = case.facts.loader
        self.steps: dict[str, Step] = {}
        self.listed: list[str] = []  # folders for ld.so.conf.d
        self.ldconfig = case.facts.system.ldconfig if use_cache else ""
        self.stale_cache = False
        existing = (found.real for found in map(case.view.find, self.loader.defaults) if found.node)
        self.home = next(existing, "/usr/lib")

    def add(self, step: Step) -> None:
        view = self.before.view
        path, entry = view.place(step.path), view.entry(step.path)
        same = entry and step.kind == "file" and (entry.text, entry.access & 4) == (step.content, 4)
        if same or (entry and entry.kind == "folder") or "\n" in path:
            return
        if not view.find(folder := posixpath.dirname(path)).node:
            self.add(Step("folder", folder))
        self.steps[path] = Step(step.kind, path, step.content, entry is not None)

    def link(self, path: str, target: str) -> None:
        view = self.case.view
        driver_files = {d.found.real for api in self.before.apis for d in self.before.drivers(api)}
        in_use = view.place(path) in (view.place(target), view.find(target).real)
        toolkit = "/stubs/" in path and view.place(path) in driver_files
        if view.lasts(path) and not (
            in_use or toolkit or inside(path, IMAGINED) or self.stays(path)
        ):
            self.add(Step("link", path, target))
            self.case = self.case.with_files({path: Node("link", target)})

    def stays(self, path: str) -> bool:
        """The SSH server may run on a sound library, and the display on a sound libmali."""
        before = self.before
        if not usable(before.view.find(path), before.program):
            return False
        if named_like(path, places.MALI_NAMES):
            driver = before.driver_of(before.start_any({}).open(path).library, "opencl")
            return not (driver and mismatch(before, driver))
        return not any(named_like(path, names) for names in places.DRIVER_NAMES.values())

    def needs(self, name: str) -> list[Need]:
        return [self.case.start(env).open(name) for env in (self.case.env, {})]

    def point(self, name: str, target: str) -> None:
        """Make `name` load `target`, by taking the place of whatever the loader stops at."""
        for index in range(2):
            need = self.needs(name)[index]
            broken = (a for a in need.attempts if a.found.problem in ("dangling", "loop"))
            if need.library:
                # One that was loaded under another name answers to its SONAME, and has no link.
                same = need.library.found.identity == self.case.view.find(target).identity
                if not same and posixpath.basename(need.library.path) == posixpath.basename(name):
                    self.link(need.library.path, target)
            elif stop := need.obstacle or next(broken, None):
                self.link(stop.found.path, target)
            else:
                self.link(posixpath.join(self.home, name), target)

    def provide(self, name: str, target: str) -> None:
        """A library that is on the board, where the loader does not look."""
        folder, node = posixpath.dirname(target), self.case.view.find(target).node
        real = [self.case.view.find(each).real for each in self.loader.configured]
        blocked = any(need.obstacle or need.lacking_versions for need in self.needs(name))
        cacheable = (
            self.ldconfig
            and self.loader.kind == "glibc"
            and name.startswith("lib")
            and name == posixpath.basename(target)
            and (node and node.elf and node.elf.soname) in (name, None)
            and not blocked
            and not self.case.start({}).open(name).library
        )
        if cacheable and self.case.view.find(folder).real in real:
            self.stale_cache = True
        elif cacheable and self.home in real and self.may_list(folder):
            self.listed.append(folder)
        else:
            self.point(name, target)

    def may_list(self, folder: str) -> bool:
        """Whoever can write to a folder of ld.so.conf chooses libraries for root's programs."""
        view = self.case.view
        real = PurePosixPath(view.find(folder).real)
        nodes = (view.find(str(path)).node for path in (real, *real.parents))
        roots_own = all(node and node.uid == 0 and not node.mode & 0o022 for node in nodes)
        return roots_own and view.find("/etc/ld.so.conf.d").node is not None

    def reach(self, api: Api, route: Route) -> None:
        before = self.before
        entry = before.entry(api)
        driver = route.driver or before.driver_of(entry.library, api)
        for name in dict.fromkeys((entry.name, *places.ALIASES[api])):
            present, library = (need.library for need in self.needs(name))
            hidden = present and not is_icd_loader(present.found)
            sound = library and (
                route.kind == "system"
                or (route.kind != "direct" and is_icd_loader(library.found) and not hidden)
                or (name != entry.name and before.driver_of(library, api) is driver)
            )
            if not sound and (name != "libcuda.so" or name == entry.name):
                self.point(name, route.library)
        if route.driver and route.driver.family == "mali":
            for name in ("libmali.so.1", "libmali.so"):
                self.point(name, route.driver.path)
        if api == "opencl" and is_icd_loader(before.view.find(route.library)):
            self.icds(route.driver)

    def icds(self, wanted: Driver | None) -> None:
        case = self.before
        registered = not wanted
        stale = []
        for icd, need in case.icds:
            if not inside(icd.file, places.VENDORS):
                continue
            driver = case.driver_of(need.library, "opencl")
            trial = driver and tried(case, driver)
            meant = self.case.start(case.env).open(icd.meant or "(nothing)").library
            if driver and wanted and driver is not wanted and trial and trial.died:
                self.add(Step("remove", icd.file))
            elif implementation(meant, "opencl"):
                registered |= case.driver_of(meant, "opencl") is wanted
                if icd.meant != icd.library:
                    self.add(Step("file", icd.file, f"{icd.meant}\n"))
            elif wanted and wanted.family in f"{icd.file} {icd.meant}".lower():
                stale.append(icd.file)
        if wanted and not registered:
            path = next(iter(stale), icd_name(wanted))
            if not stale and case.view.entry(path):
                path = path.replace(".icd", "-crosskern.icd")
            self.add(Step("file", path, f"{wanted.path}\n"))

    def interpreter(self) -> None:
        """The board's own loader under another name of its family, such as ld-lsb."""
        wanted = self.before.process.program.elf.interpreter or ""
        family = ("musl" in wanted) == (self.loader.kind == "musl") and "uClibc" not in wanted
        if wanted.startswith("/lib") and family and not self.before.view.find(wanted).node:
            self.link(wanted, self.loader.path)

    def device_nodes(self) -> None:
        case = self.before
        video = next((gid for gid, name in case.facts.groups.items() if name == "video"), None)
        nodes = restricted_nodes(case)
        if video is None or not nodes:
            return
        rules = case.view.text(places.UDEV_RULE).splitlines()
        for path, node in nodes.items():
            rules.append(f'KERNEL=="{path.removeprefix("/dev/")}", MODE="0660", GROUP="video"')
            self.steps[path] = Step("mode", path, f"660 {video} {node.mode:o} {node.gid}")
        if case.view.find(posixpath.dirname(places.UDEV_RULE)).node:
            self.add(Step("file", places.UDEV_RULE, "\n".join(dict.fromkeys(rules)) + "\n"))

    def finished(self) -> list[Step]:
        if self.listed:
            earlier = self.before.view.text(places.LOADER_CONFIGURATION).splitlines()
            folders = dict.fromkeys((*earlier, *self.listed))
            self.add(Step("file", places.LOADER_CONFIGURATION, "\n".join(folders) + "\n"))
        if self.listed or self.stale_cache:
            self.steps[CACHE] = Step("cache", CACHE, self.ldconfig)
        return list(self.steps.values())
