"""Why an ICD loader does not find a driver."""

import posixpath
import shlex
from collections.abc import Iterator

from crosskern.doctor.case import Case
from crosskern.doctor.drivers import Driver, implementation
from crosskern.doctor.icd import Icd, read_icds, vendors_setting
from crosskern.doctor.places import VENDORS
from crosskern.doctor.resolver import Need
from crosskern.doctor.routes import Route, service, system_route
from crosskern.doctor.rules import loading
from crosskern.doctor.rules.driver import tried
from crosskern.doctor.rules.wording import MENDABLE, error, outcome, some
from crosskern.findings import Finding


def broken_entries(case: Case, wanted: Driver | None) -> Iterator[Finding]:
    for icd, need in case.icds:
        if not need.library or not implementation(need.library, "opencl"):
            yield _broken(case, icd, need, wanted)


def _broken(case: Case, icd: Icd, need: Need, wanted: Driver | None) -> Finding:
    silent = "ICD loaders skip such an entry without a word: programs see -1001, or fewer platforms"
    meant = case.process.open(icd.meant) if icd.meant else None
    right = icd.meant if meant and meant.library and meant is not need else wanted and wanted.path
    rewrite = f"run `echo {shlex.quote(right)} > {shlex.quote(icd.file)}`" if right else ""
    fix = MENDABLE + (rewrite or f"install the driver that it names, or remove {icd.file}")
    found = case.view.find(icd.file)
    if icd.file.startswith("/") and not (found.node and found.node.access & 4):
        problem = "is not readable by this account" if found.node else "is a link to nothing"
        return error("icd-broken", f"{icd.file} {problem}", [found.chain, silent], fix)
    if not icd.meant:
        return error("icd-broken", f"{icd.file} is empty", [silent], fix)
    if icd.meant != icd.library:
        flaw = "a Windows line ending" if icd.library.endswith("\r") else "stray characters"
        summary = f"{icd.file} has {flaw}, which loaders take as part of the name"
        return error("icd-broken", summary, [f"it holds {icd.library!a}", silent], fix)
    if need.library and not (unmet := case.process.unmet(need)):
        summary = f"{icd.file} names {need.library.path}, which has no OpenCL"
        return error("driver-without-opencl", summary, [need.library.found.chain, silent], fix)
    cause = loading.explain(case, unmet[0] if need.library else need)
    if cause.code == "library-missing" and not need.library:
        summary = f"{icd.file} names {icd.meant}, which is not on the board"
        return error("icd-broken", summary, [*cause.evidence[1:], silent], fix)
    summary = f"{icd.file} names {icd.meant}, which does not load: {cause.summary}"
    code = "driver-dependency" if cause.code == "library-missing" else cause.code
    return error(code, summary, [*cause.evidence, silent], cause.fix)


def unregistered(case: Case, route: Route) -> Finding:
    """For a driver that works, and that the board's ICD loader does not offer."""
    driver = route.driver
    assert driver
    system = case.trial("opencl system")
    evidence = [
        f"tried on its own, it {outcome(tried(case, driver))}",
        f"the ICD loader {outcome(system)}",
    ]
    setting = vendors_setting(case.env)
    for name, env in (("", {}), *case.facts.environments.items()):
        if env != case.env and _registers(case, env, driver) and not driver.icds:
            if name == "login" and not case.subject.pid and not _registers(case, {}, driver):
                summary = f"{driver.path} is registered only by a variable of the login shell"
                there = [f"{key}={value}" for key, value in env.items() if "ICD" in key]
                return error("login-only", summary, [*there, *evidence], _register(driver))
            if setting != vendors_setting(env):
                summary = f"the ICD loader is sent to {setting}, away from {vendors_setting(env)}"
                fix = f"{MENDABLE}unset OCL_ICD_VENDORS and OPENCL_VENDOR_PATH"
                return error("icd-missing", summary, evidence, fix)
    through = case.trial(route._replace(kind="icd").name)
    if not service(through) and (driver.icds or route.kind == "direct"):
        link = shlex.join(["ln", "-sf", driver.path, system_route(case, "opencl").library])
        return error(
            "icd-unsupported",
            f"{driver.path} works when programs call it directly, but not behind an ICD loader",
            [*evidence, "old drivers lack the cl_khr_icd extension"],
            f"{MENDABLE}run `{link}`",
        )
    listed = some(posixpath.basename(icd.file) for icd, _ in case.icds)
    return error(
        "icd-missing",
        f"{driver.path} works, but no .icd file names it",
        [*evidence, f"{setting} has {listed or 'no .icd file'}"],
        _register(driver),
    )


def _registers(case: Case, env: dict[str, str], driver: Driver) -> bool:
    process = case.start_any(env)
    libraries = (process.open(icd.library).library for icd in read_icds(case.view, env))
    return any(case.driver_of(library, "opencl") is driver for library in libraries)


def icd_name(driver: Driver) -> str:
    name = posixpath.basename(driver.path).partition(".")[0].removeprefix("lib")
    return f"{VENDORS}/{name if driver.family == 'other' else driver.family}.icd"


def _register(driver: Driver) -> str:
    return f"{MENDABLE}run `echo {shlex.quote(driver.path)} > {shlex.quote(icd_name(driver))}`"
