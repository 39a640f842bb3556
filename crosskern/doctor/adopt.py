"""A short, commented profile from what a live board says of itself."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple, get_args, get_type_hints

from crosskern.board import Api, Board
from crosskern.board.profile import OpenCl
from crosskern.doctor.facts import Device
from crosskern.doctor.inventory import Probe
from crosskern.doctor.scripts import script
from crosskern.transport import Transport

# Arm's part numbers, each core before those that can do more. Code must run on a board's least.
_CORES = {
    0xB76: "arm1176jzf-s",
    0xC05: "cortex-a5",
    0xC08: "cortex-a8",
    0xC09: "cortex-a9",
    0xC07: "cortex-a7",
    0xC0F: "cortex-a15",
    0xC0D: "cortex-a17",  # an RK3288's cores give the number of the A12, as they were first called
    0xC0E: "cortex-a17",
    0xD04: "cortex-a35",
    0xD03: "cortex-a53",
    0xD07: "cortex-a57",
    0xD08: "cortex-a72",
    0xD09: "cortex-a73",
    0xD05: "cortex-a55",
    0xD0A: "cortex-a75",
    0xD0B: "cortex-a76",
    0xD0D: "cortex-a77",
    0xD41: "cortex-a78",
    0xD42: "cortex-a78",
}
_OPENCL_VERSIONS: tuple[str, ...] = get_args(get_type_hints(OpenCl)["version"])
_LARGEST_LIMIT = 1 << 62

Row = tuple[str, object, str]  # key, value, comment


class Site(NamedTuple):
    """What a profile needs and a probe does not tell."""

    cpu_model: str = ""
    folder: str = ""  # where programs can go, if they cannot go in the home folder


class Draft(NamedTuple):
    text: str
    warnings: list[str]


def look(transport: Transport) -> Site:
    said = transport.run(script("adopt.sh"), most=1 << 20).stdout.decode(errors="replace")
    folders = re.findall(r"^folder (/[\w/]+)$", said, re.MULTILINE)
    return Site(cpu_model(said), "".join(folders[:1]))


def cpu_model(cpuinfo: str) -> str:
    """Empty unless every core is known, which leaves the compiler's baseline."""
    makers = set(re.findall(r"^CPU implementer\s*: (\S+)", cpuinfo, re.MULTILINE))
    found = re.findall(r"^CPU part\s*: (0x[0-9a-f]{1,4})$", cpuinfo, re.MULTILINE)
    parts = {int(part, 16) for part in found}
    if makers != {"0x41"} or not parts <= _CORES.keys():
        return ""
    return next((model for part, model in _CORES.items() if part in parts), "")


def matching_profile(probe: Probe, profiles: Iterable[Board]) -> Board | None:
    """A device tree lists its names from the most specific to the least."""
    known = {name: profile for profile in profiles for name in profile.compatible}
    return next((known[name] for name in probe.compatible if name in known), None)


def draft_profile(
    probe: Probe, site: Site, base: Board | None, at: str, *, allow_cpu: bool = False
) -> Draft:
    # On a board that should have a GPU, a CPU device is a fault, and no fact to write down.
    allow_cpu = allow_cpu or not base or bool(base.opencl and base.opencl.device == "any")
    devices = {api: each for api, each in probe.chosen.items() if allow_cpu or _is_gpu(api, each)}
    apis = sorted(devices, key=lambda api: (not _is_gpu(api, devices[api]), api))
    warnings = []
    if not devices:
        warnings.append(
            "no GPU answers, so the profile "
            + (f"keeps the GPU of {base.name}" if base else "assumes OpenCL 1.1")
            + "; `invoke doctor` says why, and `adopt --force` then fills it in"
        )
    top: list[Row] = [("extends", base.name, "")] if base else []
    top += [
        ("description", _description(probe, [devices[api] for api in apis]), ""),
        ("at", at, ""),
    ]
    if apis and (len(apis) > 1 or (base and tuple(apis) != base.apis)):
        top.append(("apis", apis, "the first is the default"))
    sections = {"cpu": list(_cpu(probe, site, base)), "libc": list(_libc(probe))}
    for api in apis:
        sections[api] = [*_api(probe, api, devices[api]), *_limits(devices[api])]
    if not apis and not base:
        sections["opencl"] = [("version", _OPENCL_VERSIONS[0], "assumed: no device answered")]
    if site.folder:
        why = "the home folder cannot hold programs"
        sections["deploy"] = [("folder", f"{site.folder}/crosskern", why)]
    blocks = [f"# Written by `invoke adopt` from the live board. Edit it freely.\n{_rows(top)}"]
    blocks += [f"[{name}]\n{_rows(rows)}" for name, rows in sections.items()]
    return Draft("\n".join(blocks), warnings)


def _is_gpu(api: Api, device: Device) -> bool:
    return api == "cuda" or device.is_gpu


def _description(probe: Probe, devices: list[Device]) -> str:
    names = dict.fromkeys(device.name for device in devices)
    return _plain(" with ".join(filter(None, (probe.model or probe.machine, *names))))


def _cpu(probe: Probe, site: Site, base: Board | None) -> Iterator[Row]:
    narrower = probe.arch == "arm" and probe.machine in ("aarch64", "armv8l")
    yield "arch", probe.arch, "a 32-bit userland on a 64-bit CPU" if narrower else ""
    if probe.arch == "arm":
        yield "float_abi", probe.float_abi, ""
    inherited = base.cpu.model if base else ""
    if base and inherited and base.arch == probe.arch:
        return
    if site.cpu_model or inherited:
        yield "model", site.cpu_model, "the least of its cores" if site.cpu_model else "unknown"


def _libc(probe: Probe) -> Iterator[Row]:
    yield "kind", probe.libc, ""
    if probe.libc == "glibc" and re.fullmatch(r"\d\.\d{1,3}(\.\d{1,3})?", probe.libc_version):
        yield "version", probe.libc_version, "lower it to serve older boards too"


def _api(probe: Probe, api: Api, device: Device) -> Iterator[Row]:
    platforms = [each for each in probe.platforms.get(api, ()) if device in each.devices]
    stated = [each.version for each in platforms[:1]] + ([device.version] * (api == "opencl"))
    found = (re.search(r"[0-9]{1,2}\.[0-9]", text) for text in stated)
    version = min((match[0] for match in found if match), key=float, default="")
    if api == "cuda":
        if version:
            yield "version", version, "the newest that its driver speaks"
        if device.sm and device.sm > 0:
            yield "sms", [device.sm], _plain(device.name)
        return
    known = [each for each in _OPENCL_VERSIONS if each <= version] or _OPENCL_VERSIONS[:1]
    yield "version", known[-1], _plain(device.name)
    if not device.is_gpu:
        yield "device", "any", 'it shows no GPU; "gpu" would refuse a CPU device'


def _limits(device: Device) -> Iterator[Row]:
    def sound(*limits: int | None) -> bool:
        return all(limit and 0 < limit < _LARGEST_LIMIT for limit in limits)

    if sound(device.max_work_group):
        yield "max_work_group", device.max_work_group, ""
    if len(items := device.max_work_items[:3]) == 3 and sound(*items):
        yield "max_work_items", items, ""
    if sound(device.local_memory):
        yield "local_memory", device.local_memory, "bytes"
    if device.unified_memory is not None:
        yield "unified_memory", device.unified_memory, ""


def _plain(text: str) -> str:
    """A board's words as part of one line."""
    return " ".join("".join(c if c.isprintable() else " " for c in text[:200]).split())


def _rows(rows: list[Row]) -> str:
    lines = (
        (f"{key} = {json.dumps(value, ensure_ascii=False)}", note) for key, value, note in rows
    )
    return "".join(f"{line:28} # {note}\n" if note else f"{line}\n" for line, note in lines)
