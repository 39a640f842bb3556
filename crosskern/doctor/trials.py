"""Decide what to try on the board: each route to a driver, and the loader's own verdict."""

import posixpath
from collections.abc import Mapping
from typing import Literal

from crosskern.board import Api
from crosskern.doctor.case import Case
from crosskern.doctor.launcher import IGNORE_RUN_PATH, launcher_folder
from crosskern.doctor.linking import IMAGINED
from crosskern.doctor.places import ENTRY
from crosskern.doctor.resolver import expand_tokens
from crosskern.doctor.routes import Route, routes, wants_gpu
from crosskern.doctor.tool import Orders, Tool, trial

# The loader's verdict alone; devices, as few trials as settle it; every driver; a kernel too.
Depth = Literal["loading", "devices", "drivers", "kernel"]

Changes = dict[str, str | None]


def plan_trials(case: Case, tool: Tool, given: Mapping[str, str], depth: Depth) -> Orders:
    # Trials start with an SSH command's variables, and should have the subject's.
    env: Changes = {**dict.fromkeys(case.facts.environments["command"]), **case.env, **given}
    caches = case.facts.system.folder or tool.scratch
    env = {"XDG_CACHE_HOME": f"{caches}/cache", "CUDA_CACHE_PATH": f"{caches}/cache/cuda", **env}
    launcher = launcher_folder(case)
    through = case.view.text(f"{launcher}/run")
    first = _verdict(case, "verdict", env)
    if through:
        launched = _private(env, launcher, bool(case.view.glob(f"{launcher}/vendors/*")))
        first += _verdict(case, "launcher verdict", launched, IGNORE_RUN_PATH[0] in through)
    later: Orders = []
    for api in case.apis if depth != "loading" else ():
        needs_gpu = wants_gpu(case, api)
        for index, route in enumerate(routes(case, api)):
            covered = _covered(case, route)
            run = depth == "kernel"
            orders, library, route_env = _stage(case, route, f"{tool.scratch}/{api}{index}", env)
            orders += trial(route.name, _command(tool, api, library, needs_gpu, run), route_env)
            if covered and (depth != "drivers" or route.kind == "icd"):
                later += orders
            else:
                first += orders
        if through and depth == "kernel":
            command = _command(tool, api, case.entry(api).name, needs_gpu, True)
            first += trial(f"launcher {api}", command, launched)
    return [*first, ("run", "always"), *later, ("run", "if-failed")]


def _command(tool: Tool, api: Api, library: str, needs_gpu: bool, run: bool) -> tuple[str, ...]:
    return tool.path, api, library, "gpu" if needs_gpu else "any", "run" if run else "list"


def _covered(case: Case, route: Route) -> bool:
    """Whether the trial of the board as it is says all about this route, if it succeeds."""
    library = case.entry(route.api).library
    if not route.driver or not library or not case.entry(route.api).met:
        return False
    own = case.driver_of(library, route.api)
    return route.driver is own if own else bool(route.driver.icds and not route.driver.unmet)


def _stage(case: Case, route: Route, folder: str, env: Changes) -> tuple[Orders, str, Changes]:
    """The links and files that a route is made of, the library to open, and the variables."""
    if route.kind == "system":
        return [], route.library, _before(env, _run_path(case))
    orders: Orders = []
    for name, target in {**route.links, ENTRY[route.api]: route.library}.items():
        orders += [("link", f"{folder}/lib/{name}"), ("is", target)]
    if route.kind == "icd" and route.driver:
        orders += [("file", f"{folder}/vendors/driver.icd"), ("is", f"{route.driver.path}\n")]
    library = f"{folder}/lib/{ENTRY[route.api]}"
    if route.kind == "direct" and route.driver and not route.driver.whole_api:
        library = route.library  # as an ICD loader would open it; it may look beside itself
    return orders, library, _private(env, folder, route.kind == "icd")


def _run_path(case: Case) -> list[str]:
    """A program's RPATH also serves its libraries, and the tool has to stand in for it."""
    program = case.process.program
    if not case.binary or not program.elf.rpath or program.elf.runpath is not None:
        return []
    values = {**case.facts.loader.tokens, "ORIGIN": posixpath.dirname(program.path)}
    return expand_tokens(program.elf.rpath, values).split(":")


def _before(env: Changes, folders: list[str]) -> Changes:
    path = ":".join(filter(None, [*folders, env.get("LD_LIBRARY_PATH")]))
    return {**env, "LD_LIBRARY_PATH": path or None}


def _private(env: Changes, folder: str, vendors: bool) -> Changes:
    named: Changes = {"OCL_ICD_VENDORS": f"{folder}/vendors/", "OCL_ICD_FILENAMES": None}
    return _before(env, [f"{folder}/lib"]) | (named if vendors else {})


def _verdict(case: Case, name: str, env: Changes, ignore_run_path: bool = False) -> Orders:
    """Have the board's loader bind the program without running it, as `ldd -r` does."""
    binary = case.binary
    if not binary or binary.path.startswith(IMAGINED) or not case.process.program.elf.needed:
        return []
    loader = case.facts.loader
    if loader.kind == "musl":
        return trial(name, (loader.path, "--list", binary.real), env)
    trace = dict.fromkeys(("LD_TRACE_LOADED_OBJECTS", "LD_WARN", "LD_BIND_NOW"), "1")
    options = IGNORE_RUN_PATH if ignore_run_path else ()
    return trial(name, (loader.path, *options, binary.real), env | trace)
