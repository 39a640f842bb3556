"""Tell drivers, ICD loaders and link stubs apart by what they export, whatever their names."""

import posixpath
from fnmatch import fnmatchcase
from typing import Literal, NamedTuple

from crosskern.board import Api
from crosskern.doctor.facts import Node
from crosskern.doctor.filesystem import Found
from crosskern.doctor.icd import Icd
from crosskern.doctor.linking import part_of_libc
from crosskern.doctor.places import MALI_NAMES
from crosskern.doctor.resolver import Library, Need

Family = Literal["mali", "nvidia", "other"]

ICD_ENTRIES = {"clGetExtensionFunctionAddress", "clIcdGetPlatformIDsKHR"}
_ENTRIES: dict[Api, set[str]] = {"opencl": {"clGetPlatformIDs", *ICD_ENTRIES}, "cuda": {"cuInit"}}
_LARGEST_STUB = 512 << 10


class Driver(NamedTuple):
    api: Api
    found: Found  # under the name that is most likely to outlive an update
    node: Node
    family: Family
    icds: tuple[Icd, ...]  # those that lead a loader to it
    unmet: tuple[Need, ...]  # what keeps it from loading as things are
    links: dict[str, str]  # what it needs beside it in a private folder
    hopeless: tuple[Need, ...]  # what it lacks even then

    @property
    def path(self) -> str:
        return self.found.path

    @property
    def whole_api(self) -> bool:
        """Whether programs can call it with no ICD loader in between."""
        return self.api == "cuda" or {"clGetPlatformIDs", "clGetDeviceIDs"} <= {*self.node.exports}

    @property
    def hollow(self) -> bool:
        """Whether it looks like a link stub: it has no way to reach a device."""
        if "/stubs/" in self.found.real:
            return True
        assert self.node.elf
        reaches_out = self.node.imports or not all(map(part_of_libc, self.node.elf.needed))
        return self.family != "mali" and self.node.size < _LARGEST_STUB and not reaches_out


def named_like(path: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(posixpath.basename(path), pattern) for pattern in patterns)


def answers(node: Node | None, api: Api) -> bool:
    return node is not None and not _ENTRIES[api].isdisjoint(node.exports)


def implementation(library: Library | None, api: Api) -> Library | None:
    """The file that answers for a library, which may be an empty wrapper."""
    closure = library.closure() if library else []
    return next((each for each in closure if answers(each.node, api)), None)


def content(found: Found) -> str:
    """Equal for copies of one build."""
    return (found.node and found.node.digest) or found.identity


def family(found: Found) -> Family:
    elf = found.node and found.node.elf
    names = (found.real, *found.links, (elf and elf.soname) or found.path)
    if any(named_like(name, MALI_NAMES) for name in names) or (
        elf and "LIBMALI_1.0" in elf.versions_defined
    ):
        return "mali"
    nvidia = any(named_like(name, ("libnvidia-*", "libcuda.so*")) for name in names)
    return "nvidia" if nvidia else "other"


def is_icd_loader(found: Found) -> bool:
    node = found.node
    if not node or "clGetPlatformIDs" not in node.exports or family(found) != "other":
        return False
    return any("OCL_ICD_" in text or "OpenCL/vendors" in text for text in node.mentions)


def lasting_name(aliases: list[Found]) -> Found:
    """The SONAME outlives an update; a libOpenCL link is one that a fix may want to replace."""

    def order(found: Found) -> tuple[bool, bool, bool, int]:
        name, elf = posixpath.basename(found.path), found.node and found.node.elf
        soname = elf.soname if elf else None
        return name.startswith("libOpenCL"), name != soname, bool(found.links), len(found.path)

    return min(aliases, key=order)
