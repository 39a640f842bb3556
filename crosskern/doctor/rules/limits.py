"""Whether the device that works is the one that the profile, or the program, was built for."""

import re
from collections.abc import Iterator

from crosskern.board import Api, version_tuple
from crosskern.doctor.case import Case
from crosskern.doctor.facts import Device, Platform, Profile
from crosskern.doctor.rules.wording import error, some, warning
from crosskern.findings import Finding


def against_profile(profile: Profile, api: Api, device: Device) -> tuple[list[str], list[str]]:
    """Where the device has less than the profile says, and where it has more."""
    section = profile.opencl if api == "opencl" else profile.cuda
    less: list[str] = []
    more: list[str] = []
    if not section:
        return less, more
    pairs: dict[str, tuple[tuple[int, ...], tuple[int, ...]]] = {}
    for key in ("max_work_group", "max_work_items", "local_memory"):
        if (has := getattr(device, key)) and (wants := getattr(section, key)):
            pairs[key] = ((has,), (wants,)) if isinstance(has, int) else (has[:3], wants)
    for key, (has, wants) in pairs.items():
        if has != wants:
            line = f"{key} is {'x'.join(map(str, has))}, not {'x'.join(map(str, wants))}"
            (less if any(map(int.__lt__, has, wants)) else more).append(line)
    version = re.search(r"OpenCL (\d{1,3}\.\d{1,3})", device.version)
    if version and version[1] != section.version:
        older = version_tuple(version[1]) < version_tuple(section.version)
        (less if older else more).append(f"version is {version[1]}, not {section.version}")
    return less, more


def limits(case: Case, api: Api, platform: Platform, device: Device) -> Iterator[Finding]:
    profile = case.facts.profile
    if not case.subject.binary and (less := against_profile(profile, api, device)[0]):
        summary = f"{device.name} has less than profile {profile.name} counts on"
        fix = "lower these keys in the profile, or write one with `invoke adopt --name NAME`"
        yield warning("below-profile", summary, less, fix)
    if api == "cuda" and re.fullmatch(r"\d{1,3}\.\d{1,3}", platform.version):
        yield from _cuda_version(case, platform)
        yield from _cuda_code(case, device)


def _cuda_version(case: Case, platform: Platform) -> Iterator[Finding]:
    """Within one major version, any driver will do."""
    runtimes = (re.match(r"libcudart\.so\.(\d{1,3})", need.name) for need in case.linked)
    wanted = {f"{found[0]}": int(found[1]) for found in runtimes if found}
    if case.facts.profile.cuda and not case.subject.binary:
        wanted[f"profile {case.facts.profile.name}"] = version_tuple(
            case.facts.profile.cuda.version
        )[0]
    for user, major in wanted.items():
        if major > version_tuple(platform.version)[0]:
            yield error(
                "cuda-driver-old",
                f"{user} needs CUDA {major}, and the driver speaks only {platform.version}",
                ["the CUDA runtime says: driver version is insufficient (35)"],
                f'update the driver, or build for it: version = "{platform.version}" under [cuda]',
            )


def _cuda_code(case: Case, device: Device) -> Iterator[Finding]:
    profile = case.facts.profile
    if case.binary:
        built, code = case.subject.binary, case.process.program.node.gpu_code
    else:
        sms = profile.cuda.sms if profile.cuda else ()
        built = f"profile {profile.name}"
        code = (*(f"sm_{sm}" for sm in sms), *(f"compute_{sm}" for sm in sorted(sms)[-1:]))
    if device.sm and code and not any(_runs_on(target, device.sm) for target in code):
        yield error(
            "wrong-sm",
            f"{built} has code for {some(code)}, and {device.name} is sm_{device.sm}",
            ["CUDA says: no kernel image is available for execution on the device (209)"],
            f"build with -arch=sm_{device.sm}, or set sms = [{device.sm}] under [cuda]",
        )


def _runs_on(target: str, sm: int) -> bool:
    """Machine code serves later GPUs of its own generation; PTX serves all later ones."""
    kind, _, number = target.partition("_")
    return (
        number.isdecimal() and int(number) <= sm and (kind != "sm" or int(number) // 10 == sm // 10)
    )
