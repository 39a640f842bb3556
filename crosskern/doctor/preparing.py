"""What a release needs beside it to start on one board."""

from collections.abc import Mapping
from pathlib import Path

from crosskern.board import Api
from crosskern.doctor.case import Case
from crosskern.doctor.diagnosis import diagnose
from crosskern.doctor.environment import library_folders
from crosskern.doctor.facts import Node
from crosskern.doctor.launcher import private_fix
from crosskern.doctor.linking import IMAGINED
from crosskern.doctor.preparation import Preparation
from crosskern.doctor.records import with_elf
from crosskern.doctor.routes import (
    Route,
    choose,
    direct_route,
    lacking_functions,
    pinned,
    suits,
    system_route,
)
from crosskern.doctor.rules import binary, loading
from crosskern.doctor.rules.wording import refuse
from crosskern.elf import NotElf, read_elf_file
from crosskern.text import printable


def imagined_release(executable: Path, files: Mapping[str, Path]) -> dict[str, Node]:
    """The ELF files of a release as if they were on the board; none if the program is a script."""
    nodes = {}
    for name, path in {executable.name: executable, **files}.items():
        try:
            nodes[f"{IMAGINED}/{name}"] = with_elf(Node("file"), read_elf_file(path, symbols=True))
        except NotElf:
            if path == executable:
                break
    return nodes


def prepare_release(case: Case) -> Preparation:
    refuse(binary.starting(case))
    if failure := case.facts.tool_failure:
        return Preparation(notes=(printable(f"the board's libraries were not checked: {failure}"),))
    if not case.binary:
        return Preparation()
    chosen = {api: _route(case, api) for api in case.apis}
    fix = private_fix(case, {api: route for api, route in chosen.items() if route})
    refuse(loading.explain_all(case, fix.process.unmet()))
    links = {name: path for name, path in fix.links.items() if not _found_anyway(case, name, path)}
    notes = [f"linked {name} to the board's {path}" for name, path in links.items()]
    env = {}
    if fix.vendors:
        env["OCL_ICD_VENDORS"] = "$RELEASE/vendors/"
        first = next(iter(fix.vendors.values())).strip()
        notes.append(f"registered {first} in a private vendors folder")
    # A library's own RUNPATH makes the loader ignore the program's RPATH.
    libraries = fix.process.libraries
    if links and (not libraries[0].elf.rpath or any(each.elf.runpath for each in libraries)):
        folders = ("$RELEASE/lib", *library_folders(case.env))
        env["LD_LIBRARY_PATH"] = ":".join(folders)
    files = {f"vendors/{name}": text.encode() for name, text in fix.vendors.items()}
    return Preparation(links, files, env, tuple(map(printable, notes)))


def _found_anyway(case: Case, name: str, path: str) -> bool:
    needs = (case.start_any(env).open(name) for env in ({}, case.env))
    wanted = case.view.find(path).identity
    return all(need.library and need.library.found.identity == wanted for need in needs)


def _route(case: Case, api: Api) -> Route | None:
    """One that works; or else one on which the program starts, and can say what it finds."""
    choice = choose(case, api)
    if choice.route and (pinned(case, api) or not case.facts.profile.driver or len(case.apis) > 1):
        return choice.route
    if case.entry(api) not in case.linked:
        return None  # It opens the library itself, and may have a plan for doing without.
    drivers = [driver for driver in case.drivers(api) if not driver.hollow]
    of_gpus = [driver for driver in drivers if driver.family != "other"]
    real = [driver for driver in of_gpus or drivers if not driver.hopeless]
    own = case.driver_of(case.entry(api).library, api)
    routes = [system_route(case, api)] * (not own or own in real)
    routes += [direct_route(driver) for driver in real] * (len(real) == 1)
    if real and not choice.rivals and not choice.route:
        for route in routes:
            if suits(case, route):
                return route
        for route in routes:
            if case.view.find(route.library).node and (lacking := lacking_functions(case, route)):
                linked = case.with_files(
                    {f"{IMAGINED}/lib/{case.entry(api).name}": Node("link", route.library)}
                )
                refuse([loading.undefined(linked, case.subject.binary, lacking)])
    refuse(diagnose(case))
    return None
