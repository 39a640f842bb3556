"""The few variables that bear on loaders and drivers. No other is ever recorded."""

import re
from collections.abc import Iterable, Mapping

from crosskern.doctor.facts import Environment, Start

STARTED_BY: dict[Start, str] = {
    "command": "an SSH command",
    "login": "a login shell",
    "process": "the running process",
}
_RELEVANT = re.compile(
    r"(LD_(LIBRARY_PATH|PRELOAD|BIND_NOW)|OCL_ICD_\w+|OPENCL_VENDOR_PATH|(POCL|MALI|RUSTICL)_\w+"
    r"|(CUDA|NVIDIA)_VISIBLE_DEVICES|(WAYLAND_)?DISPLAY)\Z"
)
_SECRET = re.compile("KEY|TOKEN|SECRET|PASS|AUTH|CREDENTIAL", re.IGNORECASE)
_SHORTEST_SECRET = 6


def relevant(env: Mapping[str, str]) -> Environment:
    return {
        name: value
        for name, value in sorted(env.items())
        if _RELEVANT.match(name) and not _SECRET.search(name)
    }


def without_secrets(text: str, env: Mapping[str, str]) -> str:
    """A driver may print the variables that it was started with."""
    for name, value in env.items():
        if _SECRET.search(name) and len(value) >= _SHORTEST_SECRET and value[0] != "/":
            text = text.replace(value, f"(${name})")
    return text


def parse_environment(assignments: Iterable[str]) -> Environment:
    pairs = (line.partition("=") for line in assignments)
    return {name: value for name, equals, value in pairs if equals}


def library_folders(env: Environment) -> list[str]:
    path = env.get("LD_LIBRARY_PATH", "")
    return re.split("[:;]", path) if path else []


def differences(one: Environment, other: Environment) -> list[str]:
    """The names that can change what loads, and that the two disagree on."""
    names = sorted(one.keys() | other.keys())
    return [name for name in names if one.get(name) != other.get(name) and "DISPLAY" not in name]
