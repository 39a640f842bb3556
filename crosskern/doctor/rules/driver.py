"""Why one driver, tried on its own, does not serve."""

import posixpath
import re
from collections.abc import Iterator

from crosskern.board import Api
from crosskern.doctor.case import Case
from crosskern.doctor.drivers import Driver, family, is_icd_loader, named_like
from crosskern.doctor.facts import Trial
from crosskern.doctor.filesystem import Found
from crosskern.doctor.places import MALI_NAMES
from crosskern.doctor.resolver import defect, foreign
from crosskern.doctor.routes import Service, direct_route, service
from crosskern.doctor.rules import kernel, loading
from crosskern.doctor.rules.wording import (
    API_NAMES,
    MENDABLE,
    ending,
    error,
    error_name,
    outcome,
    said,
    some,
    warning,
)
from crosskern.elf import Elf
from crosskern.findings import Finding

_INTERFACE = re.compile(r"compatible version \(user (\d+\.\d+), kernel (\d+\.\d+)\)")
_VARIANT = re.compile(r"libmali-[a-z]+-([tg]\d+x?)-[a-z]\d+p\d+(?:-(r\dp\d))?")
_REINSTALL = "install the driver build that belongs to this board's kernel"


def tried(case: Case, driver: Driver) -> Trial | None:
    return case.trial(direct_route(driver).name)


def dependencies(case: Case, driver: Driver, hopeless: bool) -> Iterator[Finding]:
    for finding in loading.explain_all(case, driver.hopeless if hopeless else driver.unmet):
        headless = re.search("wayland|X11|xcb", finding.summary) and driver.family == "mali"
        yield error(
            "driver-dependency" if finding.code == "library-missing" else finding.code,
            f"the driver {driver.path} cannot load: {finding.summary}",
            [*finding.evidence, "an ICD loader skips such a driver without a word"],
            finding.fix + ("; or use the gbm build of libmali" if headless else ""),
        )


def mismatch(case: Case, driver: Driver) -> Finding | None:
    """The driver's own words, which outrank whatever the kernel's side suggests."""
    trial = tried(case, driver)
    if not trial:
        return None
    evidence = [driver.found.chain, *said(trial)]
    if versions := _INTERFACE.search(trial.output):
        return error(
            "interface-mismatch",
            f"{driver.path} speaks interface {versions[1]}, and the kernel driver {versions[2]}",
            [*evidence, *kernel.mali_versions(case)],
            f"{MENDABLE}install a libmali whose interface is {versions[2].partition('.')[0]}.x: "
            "the one shipped with this kernel",
        )
    gpuinfo = kernel.mali_gpuinfo(case)
    gpu = gpuinfo[0].partition(": ")[2] if gpuinfo else ""
    variant = _VARIANT.match(posixpath.basename(driver.found.real))
    misnamed = (
        variant
        and re.match(r"Mali-[TG]\d", gpu)
        and not trial.devices
        and not kernel.closed_nodes(case)
        and case.view.glob("/dev/mali*")
        and any(part and part not in gpu.lower() for part in variant.groups())
    )
    if misnamed or "not compatible with any of the Mali GPUs" in trial.output:
        return error(
            "wrong-gpu-build",
            f"{driver.found.real} was built for another Mali GPU or revision"
            + (f" than this {gpu}" if gpu else ""),
            [*evidence, *gpuinfo],
            f"{MENDABLE}install the libmali built for {gpu or 'this GPU'}",
        )
    if trial.failed.get("cuInit") in (35, 803, 804):
        return error(
            "interface-mismatch",
            f"{driver.found.real} does not match NVIDIA's kernel module",
            [*evidence, f"it {outcome(trial)}", *kernel.nvidia_version(case)],
            f"{MENDABLE}reboot if the driver was just updated; otherwise remove this copy, such "
            "as a cuda-compat package, or install the driver again",
        )
    return None


def failure(case: Case, driver: Driver) -> Finding | None:
    """What is left to say when nothing else explains it."""
    trial = tried(case, driver)
    if not trial or service(trial) == Service.GPU:
        return None
    if service(trial) == Service.CPU and driver.family == "other":
        return None
    return misbehaviour(case, driver.path, trial)


def misbehaviour(case: Case, path: str, trial: Trial) -> Finding:
    log = [line for line in case.facts.kernel_log or () if re.search("fault|Reset|Stop|Xid", line)]
    evidence = [*said(trial), *log[-3:]]
    if trial.died:
        code = "driver-hangs" if ending(trial).startswith("hangs") else "driver-crashes"
        slow = "; on a very slow board, raise --timeout" if code == "driver-hangs" else ""
        return error(code, f"{path} {ending(trial)}", evidence, MENDABLE + _REINSTALL + slow)
    if trial.load_error or trial.lacks:
        return error("driver-unloadable", f"{path} {outcome(trial)}", evidence, _REINSTALL)
    if any(device.compiler is False for device in trial.devices):
        return error(
            "no-compiler",
            f"{path} has no kernel compiler, as in the minicl builds of libmali",
            evidence,
            f"{MENDABLE}install a full build of the driver",
        )
    if trial.kernel in ("wrong", "failed"):
        return error(
            "kernel-failed",
            f"{path} cannot run a small kernel",
            [f"it {outcome(trial)}", *trial.build_log.strip().split("\n")[:6], *evidence],
            "if other programs hold the GPU or its memory, stop them; otherwise " + _REINSTALL,
        )
    queries = [
        f"asked for {query} devices, {platform.name} gives {error_name(code)}"
        for platform in trial.platforms
        for query, code in platform.failed.items()
        if query in ("ALL", "GPU")
    ]
    if trial.platforms and family(case.view.find(path)) == "mali":
        screens = case.view.glob("/sys/class/drm/*/status")
        return error(
            "gpu-hidden",
            f"{path} has a platform, but gives no device when asked for a GPU",
            [
                f"it {outcome(trial)}",
                *queries,
                *evidence,
                *(f"{each}: {case.view.text(each).strip()}" for each in screens[:4]),
            ],
            "some RK3288 drivers show the GPU only once the display is up: connect one, or start "
            "X or Wayland and pass --env DISPLAY=:0; or use the gbm build of libmali",
        )
    summary = f"{path} finds no device"
    return error("no-device", summary, [f"it {outcome(trial)}", *queries, *evidence], _REINSTALL)


def stub(case: Case, driver: Driver, source: str) -> Finding:
    real = (d.path for d in case.drivers(driver.api) if service(tried(case, d)))
    return error(
        "stub-library",
        f"{driver.path} is a stub for linking, not a driver",
        [
            f"found through {source}",
            f"it {outcome(tried(case, driver))}",
            *said(tried(case, driver)),
            *(f"{path} is a real driver" for path in real),
        ],
        f"{MENDABLE}remove it from the board, or take {posixpath.dirname(driver.path)} "
        f"out of {source}",
    )


def unusable_files(case: Case, api: Api) -> Iterator[Finding]:
    """Files that are named like a driver, when the board has no real one."""
    seen: dict[str, Found] = {}
    for found in case.candidates(api):
        if family(found) != "other" and "hook" not in found.path and not is_icd_loader(found):
            seen.setdefault(found.real, found)
    for found in seen.values():
        node, chain = found.node, [found.chain if found.links else ""]
        fix = "install the GPU driver again"
        if not node:
            what = "a loop of links" if found.problem == "loop" else "a link to nothing"
            yield error("link-broken", f"{found.path} is {what}", chain, fix)
        elif not node.access & 4:
            fix = f"run `chmod a+r {found.real}` as root"
            yield error("library-unreadable", f"this account may not read {found.real}", chain, fix)
        elif reason := defect(node):
            yield error("library-damaged", f"{found.real} cannot be loaded: {reason}", chain, fix)
        elif node.elf and foreign(node.elf, case.program):
            yield error(
                "wrong-class",
                f"{found.real} is {node.elf.description}, "
                f"and the board's programs are {case.program.description}",
                chain,
                f"install the {case.program.description} build of the driver",
            )
        elif node.elf and not node.exports and not _wraps_libmali(node.elf):
            yield error(
                "driver-without-opencl",
                f"{found.real} was built without {API_NAMES[api]}",
                [*chain, "it exports no clGetPlatformIDs"],
                "install a build that has OpenCL: not a `nocl` or `without-cl` one",
            )


def _wraps_libmali(elf: Elf) -> bool:
    return any(named_like(name, MALI_NAMES) and "hook" not in name for name in elf.needed)


def oddities(path: str, trial: Trial) -> Iterator[Finding]:
    """Of a driver that works."""
    if trial.group_refused:
        size, limit, code = trial.group_refused
        yield warning(
            "kernel-group-limit",
            f"the device allows work-groups of {size}, but even a tiny kernel only {limit}",
            [f"a launch with {size} gives {error_name(code)}", f"the driver is {path}"],
            f"keep local sizes within {limit}, or ask clGetKernelWorkGroupInfo; in a manifest, "
            "leave `local` out or make it a [tune] value",
        )
    if hidden := [device.name for device in trial.devices if "ALL" not in device.listed_as]:
        yield warning(
            "gpu-hidden",
            f"{some(hidden)} is found when asked for as a GPU, but not among all devices",
            [f"the driver is {path}"],
            "ask clGetDeviceIDs for CL_DEVICE_TYPE_GPU",
        )
