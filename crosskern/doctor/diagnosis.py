"""Run the rules in the order of causes, and say what `--fix` could do about each finding."""

import shlex
from collections.abc import Iterator

from msgspec.structs import replace

from crosskern.board import Api
from crosskern.doctor.case import Case
from crosskern.doctor.facts import Device, Platform
from crosskern.doctor.launcher import Launcher, plan_launcher
from crosskern.doctor.routes import Service, choose, service, system_route, wants_gpu
from crosskern.doctor.rules import binary, board, loading
from crosskern.doctor.rules.limits import limits
from crosskern.doctor.rules.stack import stack
from crosskern.doctor.rules.wording import API_NAMES, BY_HAND, MENDABLE
from crosskern.doctor.system_plan import plan_system
from crosskern.doctor.verdict import read_verdict
from crosskern.findings import Finding

_ORDER = {"error": 0, "warning": 1, "note": 2}


def diagnose(case: Case) -> list[Finding]:
    findings = list(dict.fromkeys(_findings(case)))
    if any(MENDABLE in finding.fix for finding in findings):
        findings = _with_fixes(case, findings)
    return sorted(findings, key=lambda finding: _ORDER[finding.severity])


def _findings(case: Case) -> Iterator[Finding]:
    blocking = [*binary.starting(case), *board.profile(case)]
    yield from blocking
    yield from board.own_folder(case)
    if any(finding.severity == "error" for finding in blocking):
        return
    if failure := list(board.tool(case)):
        yield from failure
        return
    yield from binary.running(case)
    above = list(loading.program(case))
    below = [finding for api in case.apis for finding in _of_api(case, api)]
    # Without a driver, that the program cannot find one is no news.
    if any(f.code in ("no-driver", "library-damaged", "wrong-class") for f in below):
        entries = tuple(f"{case.entry(api).name} " for api in case.apis)
        above = [
            f for f in above if not (f.code == "library-missing" and f.summary.startswith(entries))
        ]
    said = {finding.code for finding in above if finding.severity == "error"}
    yield from (finding for finding in below if finding.code not in said)
    yield from above


def _of_api(case: Case, api: Api) -> Iterator[Finding]:
    yield from stack(case, api)
    if chosen := chosen_device(case, api):
        yield from limits(case, api, *chosen)


def chosen_device(case: Case, api: Api) -> tuple[Platform, Device] | None:
    """The device that crosskern's programs would get."""
    trial = case.trial((choose(case, api).route or system_route(case, api)).name)
    pairs = [(p, device) for p in (trial.platforms if trial else ()) for device in p.devices]
    return min(pairs, key=lambda pair: not pair[1].is_gpu, default=None)


def launcher_works(case: Case) -> bool:
    """Whether the launcher that is on the board was tried, and did all that can be done."""
    verdict = case.trial("launcher verdict")
    if verdict and any(read_verdict(verdict)[1:]):
        return False
    tried = [(case.trial(f"launcher {api}"), choose(case, api).service) for api in case.apis]
    served = [service(trial) >= best for trial, best in tried if best > Service.NONE]
    return bool(verdict or served) and all(served)


def helpful_launcher(case: Case) -> Launcher | None:
    """One that gets around a finding. It is no cure for a GPU that no route reaches."""
    if not any(map(_links_could_mend, _findings(case))):
        return None
    for api in case.apis:
        if wants_gpu(case, api) and choose(case, api).service == Service.CPU:
            return None
    return plan_launcher(case)


def _links_could_mend(finding: Finding) -> bool:
    return finding.fix.startswith(MENDABLE) and finding.code != "device-denied"


def _with_fixes(case: Case, findings: list[Finding]) -> list[Finding]:
    launcher = helpful_launcher(case)
    bypassed = launcher and launcher.installed(case.view) and launcher_works(case)
    steps = plan_system(case)
    result = []
    for finding in findings:
        offers = []
        if launcher and _links_could_mend(finding):
            command = shlex.quote(launcher.path) + ("" if case.binary else " PROGRAM")
            private = "`--fix` writes a launcher that needs no root"
            offers.append(f"it works through `{command}`" if bypassed else private)
            if bypassed and finding.severity == "error":
                finding = replace(finding, severity="warning")
        nodes = finding.code == "device-denied"
        planned = any((step.kind == "mode") == nodes for step in steps)
        if finding.fix.startswith(MENDABLE) and planned and (nodes or launcher):
            offers.append("`--fix --system` mends it for every program")
        by_hand = finding.fix.replace(MENDABLE, "")
        result.append(replace(finding, fix=f"{'; '.join(offers)}{BY_HAND * bool(offers)}{by_hand}"))
    return result


def what_works(case: Case) -> list[str]:
    """What was tried as things are, and went well."""
    verdict = case.trial("verdict")
    loads = verdict and not any(read_verdict(verdict)[1:]) and not [*binary.starting(case)]
    lines = [f"the board's loader accepts {case.subject.binary}"] if loads else []
    for api in case.apis:
        route = system_route(case, api)
        trial = case.trial(route.name)
        if trial and trial.kernel == "right" and case.entry(api).met:
            device = min(trial.devices, key=lambda device: not device.is_gpu)
            lines.append(
                f"{API_NAMES[api]} ran a kernel on {device.name} ({device.type}), "
                f"through {route.library}"
            )
    return lines
