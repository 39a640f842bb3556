"""What `probe` shows: a board's platforms and devices, whichever way they can be reached."""

from collections.abc import Iterator

import msgspec
from msgspec import Struct

from crosskern.board import APIS, Api, Arch
from crosskern.doctor.case import Case
from crosskern.doctor.diagnosis import chosen_device
from crosskern.doctor.facts import Device, Platform
from crosskern.doctor.routes import direct_route, system_route
from crosskern.doctor.rules import kernel
from crosskern.doctor.rules.board import glibc_version
from crosskern.doctor.rules.limits import against_profile
from crosskern.doctor.rules.wording import API_NAMES, error_name, outcome
from crosskern.text import table

_UNSTEADY = {"clock_mhz", "failed", "devices"}
_SIZES = ("memory", "max_allocation")


class Tried(Struct, frozen=True):
    api: Api
    library: str
    outcome: str
    default: bool = False  # what a program gets when it asks for the API by name


class Probe(Struct, frozen=True):
    machine: str  # as uname has it
    kernel: str
    arch: Arch  # of the userland
    float_abi: str
    libc: str
    libc_version: str  # empty for musl
    model: str
    compatible: tuple[str, ...]
    kernel_driver: tuple[str, ...]
    drivers: tuple[Tried, ...]
    platforms: dict[Api, tuple[Platform, ...]]
    chosen: dict[Api, Device]  # the device that programs would run on
    differences: tuple[str, ...] = ()  # from the profile
    changes: tuple[str, ...] = ()  # since the last probe


def inventory(case: Case) -> Probe:
    drivers: list[Tried] = []
    platforms: dict[Api, dict[object, Platform]] = {}
    for api in case.apis:
        for route in (system_route(case, api), *map(direct_route, case.drivers(api))):
            trial = case.trial(route.name)
            drivers.append(Tried(api, route.library, outcome(trial), route.kind == "system"))
            for platform in trial.platforms if trial else ():
                key = (platform.name, platform.version, *(d.name for d in platform.devices))
                platforms.setdefault(api, {}).setdefault(key, platform)
    chosen = {api: pair[1] for api in case.apis if (pair := chosen_device(case, api))}
    profile = case.facts.profile
    differences = []
    for api in APIS if profile.name else ():
        if api in chosen:
            less, more = against_profile(profile, api, chosen[api])
            differences += [f"LESS: {api} {line}" for line in less]
            differences += [f"more: {api} {line}" for line in more]
        elif api in profile.apis:
            differences.append(f"LESS: there is no {api} device")
    if profile.name and profile.cpu.arch != case.abi.arch:
        differences.append(f"the userland is {case.abi.arch}, not {profile.cpu.arch}")
    return Probe(
        case.facts.system.machine,
        case.facts.system.kernel,
        case.abi.arch,
        case.abi.float_abi,
        case.abi.libc,
        ".".join(map(str, glibc_version(case))),
        "".join(_device_tree(case, "model")),
        _device_tree(case, "compatible"),
        (*kernel.mali_gpuinfo(case), *kernel.mali_versions(case), *kernel.nvidia_version(case)),
        tuple(drivers),
        {api: tuple(found.values()) for api, found in platforms.items()},
        chosen,
        tuple(differences),
    )


def _device_tree(case: Case, name: str) -> tuple[str, ...]:
    folders = ("/proc/device-tree", "/sys/firmware/devicetree/base")
    text = next(filter(None, (case.view.text(f"{folder}/{name}") for folder in folders)), "")
    return tuple(filter(None, text.split("\0")))


def _values(record: Platform | Device) -> Iterator[tuple[str, str]]:
    for key, value in msgspec.structs.asdict(record).items():
        if key in record.failed:
            yield key, f"failed: {error_name(record.failed[key])}"
        elif isinstance(value, bool):
            yield key, "yes" if value else "no"
        elif isinstance(value, int) and key.endswith(_SIZES):
            yield key, f"{value} ({_size(value)})"
        elif isinstance(value, tuple) and value and key != "devices":
            yield key, (" x " if key == "max_work_items" else " ").join(map(str, value))
        elif isinstance(value, int | str) and value != "":
            yield key, str(value)


def _size(size: int) -> str:
    power = min(3, max(size.bit_length() - 1, 0) // 10)
    return f"{size / 1024**power:.4g} {('bytes', 'KiB', 'MiB', 'GiB')[power]}"


def lasting_values(probe: Probe) -> dict[str, str]:
    """What should stay the same from one probe to the next."""
    values = {"kernel": probe.kernel, "libc": f"{probe.libc} {probe.libc_version}".strip()}
    values |= {line.partition(": ")[0]: line.partition(": ")[2] for line in probe.kernel_driver}
    working = (each for each in probe.drivers if each.api in probe.platforms)
    values |= {f"{each.api} driver {each.library}": each.outcome for each in working}
    for api, platforms in probe.platforms.items():
        for index, platform in enumerate(platforms):
            parts = {f"{api} platform {index}": platform} | {
                f"{api} device {index}.{n}": device for n, device in enumerate(platform.devices)
            }
            for label, part in parts.items():
                values |= {f"{label} {k}": v for k, v in _values(part) if k not in _UNSTEADY}
    return values


def changes(before: dict[str, str], now: dict[str, str]) -> Iterator[str]:
    for key in dict.fromkeys([*now, *before]):
        old, new = before.get(key), now.get(key)
        if old and new and old != new and key.endswith("extensions"):
            marks = {"+": {*new.split()} - {*old.split()}, "-": {*old.split()} - {*new.split()}}
            old, new = (
                "",
                " ".join(m + name for m, names in marks.items() for name in sorted(names)),
            )
            yield f"{key}: {new}"
        elif old != new:
            yield f"{key}: {old or 'none'} -> {new or 'none'}"


def probe_text(probe: Probe) -> str:
    floats = f" {probe.float_abi}-float" if probe.arch == "arm" else ""
    system = f"Linux {probe.kernel}, {probe.arch}{floats}, {probe.libc} {probe.libc_version}"
    lines = [*filter(None, [probe.model]), system.strip(), *probe.kernel_driver, ""]
    for tried in probe.drivers:
        label = f"{API_NAMES[tried.api]} by default:" if tried.default else "  on its own:"
        lines.append(f"{label} {tried.library} {tried.outcome}")
    for api, platforms in probe.platforms.items():
        for platform in platforms:
            lines += ["", f"{API_NAMES[api]} platform {platform.name}", *_rows(platform, "  ")]
            for query in ("ALL", "GPU"):
                if query in platform.failed:
                    lines.append(f"  no device as {query}: {error_name(platform.failed[query])}")
            for device in platform.devices:
                lines += [f"  device {device.name}", *_rows(device, "    ")]
    if not probe.chosen:
        lines += ["", "No device answers. `invoke doctor` says why."]
    for title, items in (
        ("Against the profile", probe.differences),
        ("Changed since the last probe", probe.changes),
    ):
        lines += ["", f"{title}:", *(f"  {item}" for item in items)] if items else []
    return "\n".join(lines)


def _rows(record: Platform | Device, indent: str) -> list[str]:
    rows = [(key.replace("_", " "), value) for key, value in _values(record) if key != "name"]
    return [indent + line for line in table(rows).splitlines()]
