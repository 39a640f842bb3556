"""One API's whole stack, from the kernel up. A cause keeps its symptoms from being reported."""

import posixpath
from collections.abc import Iterator

from msgspec.structs import replace

from crosskern.board import Api
from crosskern.doctor.case import Case
from crosskern.doctor.drivers import Driver, content, implementation, is_icd_loader
from crosskern.doctor.places import ALIASES
from crosskern.doctor.routes import Choice, Service, choose, pinned, service, system_route
from crosskern.doctor.rules import driver as one
from crosskern.doctor.rules import kernel, loading, registration
from crosskern.doctor.rules.wording import API_NAMES, MENDABLE, error, outcome, some, warning
from crosskern.findings import Finding


def stack(case: Case, api: Api) -> Iterator[Finding]:
    choice, system = choose(case, api), case.trial(system_route(case, api).name)
    if not system:
        return
    real = [d for d in case.drivers(api) if not d.hollow or service(one.tried(case, d))]
    best = max(service(system), *(service(one.tried(case, d)) for d in real), choice.service)
    gpu_only = not case.facts.profile.allow_cpu or api == "cuda"
    if case.facts.profile.driver and len(case.apis) == 1 and not pinned(case, api):
        summary = f"the chosen driver {case.facts.profile.driver} is no {API_NAMES[api]} driver"
        fix = "correct --driver, or `driver` under [deploy] in the profile"
        yield error("no-driver", summary, (f"the board has {d.path}" for d in real), fix)
    causes = [] if best == Service.GPU else list(_no_gpu(case, api, real, best, gpu_only))
    yield from causes
    if choice.rivals:
        yield _rivals(case, choice)
    if service(system) and service(system) >= best:
        yield from _working(case, api, explained=bool(causes))
    elif best >= (Service.GPU if gpu_only else Service.CPU) or real or not causes:
        yield from _unreached(case, api, choice, real, explained=bool(causes))
    elif own := case.driver_of(case.entry(api).library, api):
        yield one.stub(case, own, _source(case, api))


def _source(case: Case, api: Api) -> str:
    library = case.entry(api).library
    return library.source if library else ""


def _no_gpu(
    case: Case, api: Api, real: list[Driver], best: Service, gpu_only: bool
) -> Iterator[Finding]:
    """No route reaches a GPU: the fault is in the drivers or below them."""
    suspects = [d for d in real if d.family != "other" or not best]
    families = {driver.family for driver in suspects}
    below: list[Finding] = []
    if "mali" in families or (api == "opencl" and kernel.has_mali(case)):
        below += kernel.mali(case)
    if "nvidia" in families:
        below += kernel.nvidia(case)
    findings: dict[str, Finding] = {}
    for driver in suspects:
        if driver.hopeless:
            found = list(one.dependencies(case, driver, hopeless=True))
        else:
            cause = one.mismatch(case, driver) or (None if below else one.failure(case, driver))
            found = [cause] if cause else []
        findings = {finding.code: finding for finding in found} | findings
    yield from below
    yield from findings.values()
    if suspects:
        return
    if files := list(one.unusable_files(case, api)):
        yield files[0]
    elif not below and not best and case.icds and api == "opencl":
        yield from list(registration.broken_entries(case, None)) or [_no_driver(case, api)]
    elif not below and (gpu_only or not best):
        own = case.driver_of(case.entry(api).library, api)
        yield one.stub(case, own, _source(case, api)) if own else _no_driver(case, api)


def _no_driver(case: Case, api: Api) -> Finding:
    system = case.trial(system_route(case, api).name)
    library = case.entry(api).library
    open_driver = {"panfrost", "panthor"} & {*kernel.bound_drivers(case).values()}
    if api == "cuda":
        fix = "install NVIDIA's driver (on a Jetson, nvidia-l4t-cuda; in a container, --gpus all)"
    elif open_driver:
        fix = "install mesa-opencl-icd, and set RUSTICL_ENABLE=panfrost"
    elif case.is_tegra:
        fix = "a Jetson has no OpenCL: use --api cuda"
    else:
        fix = "install the GPU's driver, such as libmali; to use a CPU device, name it by --device"
    return error(
        "no-driver",
        f"the board has no {API_NAMES[api]} driver" + " for a GPU" * bool(service(system)),
        [
            f"{library.path} {outcome(system)}" if library else f"there is no {ALIASES[api][0]}",
            *kernel.mali_gpuinfo(case),
            "the CUDA runtime then says: driver version is insufficient" * (api == "cuda"),
        ],
        f"{fix}. If a driver is in an unusual folder, `invoke doctor --search` finds it",
    )


def _rivals(case: Case, choice: Choice) -> Finding:
    paths = [route.driver.path for route in choice.rivals if route.driver]
    return error(
        "driver-ambiguous",
        f"{len(paths)} different drivers work, and nothing on the board says which is meant",
        (
            f"{path} {outcome(trial)}: {some(d.version for d in trial.devices)}"
            for path, route in zip(paths, choice.rivals, strict=True)
            if (trial := case.trial(route.name))
        ),
        f'choose one: driver = "{paths[0]}" under [deploy] in the profile, or --driver PATH',
    )


def _unreached(
    case: Case, api: Api, choice: Choice, real: list[Driver], explained: bool
) -> Iterator[Finding]:
    """Why programs do not get to a driver. With `explained`, no driver would work anyway."""
    entry = case.entry(api)
    route = choice.route or next(iter(choice.rivals), None)
    wanted = route.driver if route else None
    own = case.driver_of(entry.library, api)
    if entry in case.linked and case.process.unmet():
        return  # said with the program's other libraries
    if not entry.library:
        finding = loading.explain(case, entry)
        served = any(driver.whole_api for driver in real)
        if finding.code != "library-missing" or not (served and (explained or choice.rivals)):
            yield finding
    elif own and own.hollow:
        yield one.stub(case, own, entry.library.source)
    elif explained:
        return
    elif own:
        yield from _failing(case, own, wanted)
    elif unmet := case.process.unmet(entry):
        yield from loading.explain_all(case, unmet)
    elif not implementation(entry.library, api):
        yield error(
            "driver-without-opencl" if api == "opencl" else "stub-library",
            f"{entry.library.path} has no {API_NAMES[api]} in it",
            [entry.library.found.chain, f"{wanted.path} works" if wanted else ""],
            f"{MENDABLE}link it to a driver that has",
        )
    else:
        findings = list(registration.broken_entries(case, wanted))
        for driver in real:
            if driver.icds and (driver is not wanted or driver.unmet):
                findings += _failing(case, driver, wanted)
        if route and wanted and not any(f.severity == "error" for f in findings):
            findings.append(registration.unregistered(case, route))
        system = case.trial(system_route(case, api).name)
        assert system
        yield from findings or [one.misbehaviour(case, entry.library.path, system)]


def _failing(case: Case, driver: Driver, wanted: Driver | None) -> Iterator[Finding]:
    """A driver that programs get, and that fails while another works."""
    if driver.unmet or case.process.unmet(case.entry(driver.api)):
        unmet = driver.unmet or tuple(case.process.unmet(case.entry(driver.api)))
        yield from one.dependencies(case, driver._replace(unmet=unmet), hopeless=False)
    elif finding := one.mismatch(case, driver) or one.failure(case, driver):
        entry = case.entry(driver.api)
        hidden = (attempt.found for attempt in entry.shadowed)
        if wanted and any(content(found) == content(wanted.found) for found in hidden):
            finding = replace(finding, summary=f"{finding.summary}, and it hides a working copy")
        works = (f"{wanted.path} {outcome(one.tried(case, wanted))}",) if wanted else ()
        yield replace(finding, evidence=(*finding.evidence, *works))


def _working(case: Case, api: Api, explained: bool) -> Iterator[Finding]:
    route = system_route(case, api)
    system, entry = case.trial(route.name), case.entry(api)
    assert system
    if service(system) == Service.GPU:
        yield from kernel.access(case)
    yield from one.oddities(route.library, system)
    needs = [] if entry in case.linked else [entry]
    if entry.library and is_icd_loader(entry.library.found):
        needs += [need for _, need in case.icds]
        if not explained:
            yield from _spare_entries(case, service(system))
    closures = (each for need in needs if need.library for each in need.library.closure())
    yield from loading.through_variable(case, [*needs, *(n for e in closures for n in e.needs)])
    yield from _copies(case, api)
    if api == "opencl" and not case.binary and not case.process.open("libOpenCL.so").library:
        summary = "there is no libOpenCL.so, which only programs that dlopen that very name need"
        yield Finding("link-missing", "note", summary, (), "`doctor --fix --system` adds it")


def _spare_entries(case: Case, served: Service) -> Iterator[Finding]:
    """A broken entry beside one that works is an error only if it may be costing the GPU."""
    findings = list(registration.broken_entries(case, None))
    for driver in case.drivers("opencl"):
        if driver.icds and driver.unmet:
            findings += one.dependencies(case, driver, hopeless=False)
    for finding in findings:
        yield replace(finding, severity="warning") if served == Service.GPU else finding


def _copies(case: Case, api: Api) -> Iterator[Finding]:
    """Different builds of the driver, of which a change in search order would pick another."""
    drivers = {content(d.found): d for d in case.drivers(api) if not d.hollow}
    by_name: dict[str, dict[str, Driver]] = {}
    for found in case.candidates(api):
        if driver := drivers.get(content(found)):
            by_name.setdefault(posixpath.basename(found.path), {})[driver.path] = driver
    for name, copies in by_name.items():
        need = case.start_any(case.env).open(name)
        # NVIDIA's compat packages keep a second libcuda on purpose.
        if len(copies) > 1 and any(driver.family != "nvidia" for driver in copies.values()):
            trials = (one.tried(case, driver) for driver in copies.values())
            yield warning(
                "library-shadowed",
                f"there are {len(copies)} different builds of {name}",
                [
                    f"the name leads to {need.library.path}" if need.library else "",
                    *(
                        f"{path} {outcome(trial) if trial else 'is in use'}"
                        for path, trial in zip(copies, trials, strict=True)
                    ),
                ],
                "remove the one that is not meant: which one loads depends on the search order",
            )
            return
