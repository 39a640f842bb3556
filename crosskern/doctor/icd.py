"""The files through which an OpenCL ICD loader finds drivers."""

import posixpath
from typing import NamedTuple

from crosskern.doctor.facts import Environment
from crosskern.doctor.filesystem import View
from crosskern.doctor.places import VENDORS


class Icd(NamedTuple):
    file: str  # or the variable that names the library
    library: str  # as loaders take it: everything but one final newline

    @property
    def meant(self) -> str:
        """The name as its author meant it."""
        lines = (line.strip("\ufeff\0 \t\r\"'") for line in self.library.split("\n"))
        return next((line for line in lines if line and line[0] != "#"), "")


def vendors_setting(env: Environment) -> str:
    return env.get("OCL_ICD_VENDORS") or env.get("OPENCL_VENDOR_PATH") or VENDORS


def vendors_pattern(env: Environment) -> str:
    setting = vendors_setting(env)
    if setting.endswith(".icd"):
        return posixpath.join(VENDORS, setting)
    return f"{setting.rstrip('/')}/*.icd"


def read_icds(view: View, env: Environment) -> list[Icd]:
    setting = vendors_setting(env)
    named = [Icd("OCL_ICD_FILENAMES", name) for name in env.get("OCL_ICD_FILENAMES", "").split(":")]
    if ".so" in posixpath.basename(setting):
        named.append(Icd("OCL_ICD_VENDORS", setting))
    files = [Icd(f, view.text(f).removesuffix("\n")) for f in view.glob(vendors_pattern(env))]
    return [*(icd for icd in named if icd.library), *files]
