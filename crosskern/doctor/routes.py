"""The ways in which a program could reach a driver, and which of them the trials favour."""

import posixpath
from enum import IntEnum
from typing import Literal, NamedTuple

from crosskern.board import Api
from crosskern.doctor.case import Case
from crosskern.doctor.drivers import ICD_ENTRIES, Driver, content, implementation
from crosskern.doctor.facts import Trial
from crosskern.doctor.resolver import lacking_versions


class Service(IntEnum):
    NONE = 0
    CPU = 1
    GPU = 2


class Route(NamedTuple):
    """The board as it is; another ICD loader; a driver behind a loader; or a driver itself."""

    api: Api
    kind: Literal["system", "loader", "icd", "direct"]
    library: str  # what the program opens
    driver: Driver | None = None

    @property
    def name(self) -> str:
        return f"{self.api} {self.kind} {self.driver.path if self.driver else ''}".rstrip()

    @property
    def links(self) -> dict[str, str]:
        return self.driver.links if self.driver else {}


class Choice(NamedTuple):
    route: Route | None = None
    service: Service = Service.NONE
    rivals: tuple[Route, ...] = ()  # different drivers that all work, when nothing decides


def system_route(case: Case, api: Api) -> Route:
    entry = case.entry(api)
    return Route(api, "system", entry.library.path if entry.library else entry.name)


def direct_route(driver: Driver) -> Route:
    return Route(driver.api, "direct", driver.path, driver)


def routes(case: Case, api: Api) -> list[Route]:
    found = [system_route(case, api)]
    loader = case.icd_loader if api == "opencl" else None
    if loader and loader.identity != case.view.find(found[0].library).identity:
        found.append(Route(api, "loader", loader.path))
    for driver in case.drivers(api):
        found.append(direct_route(driver))
        if loader and ICD_ENTRIES & {*driver.node.exports} and not driver.hollow:
            found.append(Route(api, "icd", loader.path, driver))
    return found


def service(trial: Trial | None) -> Service:
    if not trial or trial.died or trial.kernel in ("wrong", "failed"):
        return Service.NONE
    ready = [d for d in trial.devices if d.available is not False and d.compiler is not False]
    return Service.GPU if any(d.is_gpu for d in ready) else Service.CPU if ready else Service.NONE


def lacking_functions(case: Case, route: Route) -> list[str]:
    """What the program imports of this API that the route's library does not export."""
    answer = implementation(case.start_any(case.env).open(route.library).library, route.api)
    prefix = "cl" if route.api == "opencl" else "cu"
    exported = {name for each in (answer.closure() if answer else ()) for name in each.node.exports}
    callers = (need.by for need in case.linked if need.name == case.entry(route.api).name)
    imported = {name for caller in callers for name in caller.node.imports}
    return sorted(name for name in imported - exported if name.startswith(prefix))


def suits(case: Case, route: Route) -> bool:
    """Whether the program in question could be linked to the route's library."""
    node = case.view.find(route.library).node
    if not node or not node.elf or (route.kind == "system" and not case.entry(route.api).library):
        return False
    if route.kind == "direct" and route.driver and not route.driver.whole_api:
        return False
    versions = case.entry(route.api).versions
    return not lacking_versions(node.elf, versions) and not lacking_functions(case, route)


def pinned(case: Case, api: Api) -> Driver | None:
    """The driver that the user has chosen."""
    path = case.facts.profile.driver
    return case.driver_of(case.start_any(case.env).open(path).library, api) if path else None


def wants_gpu(case: Case, api: Api) -> bool:
    """A CPU device is not the answer where a GPU is expected, or has a driver."""
    installed = any(driver.family != "other" and not driver.hollow for driver in case.drivers(api))
    return installed or not case.facts.profile.allow_cpu


def choose(case: Case, api: Api, favoured: str = "") -> Choice:
    candidates = [route for route in routes(case, api) if suits(case, route)]
    if chosen := pinned(case, api):
        own = case.driver_of(case.entry(api).library, api)
        candidates = [
            route
            for route in candidates
            if (route.driver or (own if route.kind == "system" else None)) is chosen
            or (route.kind == "system" and not own and [*chosen.icds] == [i for i, _ in case.icds])
        ]
    best = max((service(case.trial(route.name)) for route in candidates), default=Service.NONE)
    working = [route for route in candidates if best and service(case.trial(route.name)) == best]
    if best == Service.CPU and wants_gpu(case, api):  # Never lead a program away to a CPU.
        working = [route for route in working if route.kind == "system"]
        best = best if working else Service.NONE
    if not working or not working[0].driver:
        return Choice(next(iter(working), None), best)
    # A direct link needs no variable, but only a loader suits every program.
    favoured = favoured or ("direct" if case.binary and not case.entry(api).versions else "icd")
    by_driver: dict[str, Route] = {}
    for route in sorted(working, key=lambda route: route.kind != favoured):
        by_driver.setdefault(route.driver.path if route.driver else "", route)
    rivals = list(by_driver.values())
    registered = [route for route in rivals if route.driver and route.driver.icds]
    for group in (rivals, registered, [route for route in rivals if _selected(case, route)]):
        if len(group) == 1:
            return Choice(group[0], best)
    return Choice(None, best, tuple(rivals))


def _selected(case: Case, route: Route) -> bool:
    """Images with several blobs say which is meant by a link on the loader's path."""
    for name in ("libMaliOpenCL.so.1", "libmali.so.1", "libmali.so"):
        library = case.start_any({}).open(name).library
        if library and library.found.links and (answer := implementation(library, route.api)):
            return route.driver is not None and content(answer.found) == content(route.driver.found)
    return False


def vendor_files(case: Case, route: Route) -> dict[str, str]:
    """A private vendors folder: the route's driver first, then the board's other sound ones."""
    if route.kind != "icd" or not route.driver:
        return {}
    system = case.trial(system_route(case, route.api).name)
    others = [
        driver
        for driver in case.drivers(route.api)
        if driver.icds and driver.family == "other" and not driver.unmet and not driver.links
        if system and not system.died and driver is not route.driver
    ]
    return {
        f"{index}-{posixpath.basename(driver.path).partition('.')[0]}.icd": f"{driver.path}\n"
        for index, driver in enumerate((route.driver, *others))
    }
