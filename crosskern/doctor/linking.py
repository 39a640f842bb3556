"""Work out which links in a private folder would let a program or a driver load."""

import posixpath
import re
from collections.abc import Callable, Mapping, Sequence

from crosskern.doctor.facts import Node
from crosskern.doctor.filesystem import Found, View
from crosskern.doctor.resolver import Need, Process, defect, foreign, lacking_versions
from crosskern.elf import Elf

IMAGINED = "/@crosskern"  # a folder that exists only in views
PRIVATE = f"{IMAGINED}/lib"
MOST_LINKS = 256

# These belong with one loader: a copy from elsewhere would crash the program.
_C_LIBRARY = re.compile(r"ld-|lib(c|m|dl|rt|pthread|util|resolv|anl|nsl|mvec)\.so")


def part_of_libc(name: str) -> bool:
    return bool(_C_LIBRARY.match(posixpath.basename(name)))


def usable(found: Found, program: Elf) -> bool:
    node = found.node
    if not node or not node.elf or defect(node) or not node.access & 4:
        return False
    return node.elf.kind == "library" and not foreign(node.elf, program)


def substitutes(view: View, need: Need, program: Elf) -> list[Found]:
    """The files anywhere that would meet a need, those nearest to the needing file first."""
    if part_of_libc(need.name):
        return []
    home = posixpath.dirname(need.by.found.real)
    fitting = [
        found
        for found in view.copies(need.name)
        if usable(found, program)
        and found.node
        and found.node.elf
        and not lacking_versions(found.node.elf, need.versions)
        and not view.mount(found.real).noexec
        and "/stubs/" not in found.real
    ]
    return sorted(fitting, key=lambda found: -len(posixpath.commonpath([home, found.real])))


def with_links(view: View, links: Mapping[str, str]) -> View:
    return view.plus({f"{PRIVATE}/{name}": Node("link", target) for name, target in links.items()})


def complete_links(
    view: View,
    links: Mapping[str, str],
    start: Callable[[View], Process],
    precedents: Sequence[Process] = (),
) -> tuple[dict[str, str], list[Need]]:
    """`links` with those that `start` also needs in PRIVATE, and the needs that none can meet.

    Where one of `precedents` finds a library, as through a login shell's variables, that is the
    copy that the user means.
    """
    known = {
        need.name: need.library.path
        for process in reversed(precedents)
        for need in process.needs
        if need.library and need.met
    }
    links = dict(links)
    while True:
        process = start(with_links(view, links))
        unmet = [need for need in process.needs if not need.met]
        added = {}
        for need in unmet:
            if need.name not in links and "/" not in need.name and not part_of_libc(need.name):
                others = substitutes(view, need, process.program.elf)
                if target := known.get(need.name) or next((each.path for each in others), ""):
                    added[need.name] = target
        if not added or len(links) > MOST_LINKS:
            return links, unmet
        links |= added
