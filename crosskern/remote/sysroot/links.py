"""A board's links and linker scripts, made to mean the same inside a folder."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping

from crosskern.remote.sysroot.listing import is_plain

_MOST_HOPS = 40
_WORTH_FOLLOWING = re.compile(r"\.(so|a|o|h|hpp|pc)\Z|\.so[.-]|(^|/)include/")
_NEVER = ("proc", "sys", "dev")
_SCRIPT = re.compile(rb"\b(GROUP|INPUT)\s*\(")
_ABSOLUTE = re.compile(rb"/\*.*?(?:\*/|\Z)|(?<=[\s(,])=?(/[^\s(),]+)", re.DOTALL)
_SEARCHED = re.compile(r"(usr/)?lib(32|64)?(/[^/]*-linux-[^/]*)?")


def inside(folder: str, target: str) -> str:
    """The name that `target` has from the root, above which `..` cannot lead. "" is the root."""
    return posixpath.normpath(posixpath.join("/", folder, target)).lstrip("/")


def relative(name: str, target: str) -> str:
    """The way from the folder of `name` to `target`."""
    return posixpath.relpath(f"/{target}", posixpath.dirname(f"/{name}"))


def resolve(name: str, links: Mapping[str, str]) -> str | None:
    """Where `name` ends up through `links`, which map names to names; None in a loop."""
    for _ in range(_MOST_HOPS):
        if (link := next((above for above in lineage(name) if above in links), None)) is None:
            return name
        name = (links[link] + name[len(link) :]).lstrip("/")
    return None


def lineage(name: str) -> Iterator[str]:
    """`usr`, `usr/lib`, `usr/lib/x` for the last."""
    end = 0
    while (end := name.find("/", end + 1)) > 0:
        yield name[:end]
    yield name


def places_beyond(
    places: Iterable[str], wanted: Iterable[str], links: Mapping[str, str]
) -> set[str]:
    """What else to list: where `wanted` folders and links to libraries lead out of `places`."""
    covered = set(places)
    followed = (name for name in links if name in covered or _WORTH_FOLLOWING.search(name))
    beyond = set()
    ends = filter(None, (resolve(name, links) for name in (*wanted, *followed)))
    for end in sorted(ends):
        usable = is_plain(end) and end.partition("/")[0] not in _NEVER
        if usable and covered.isdisjoint(lineage(end)):
            beyond.add(end)
            covered.add(end)
    return beyond


def mend_script(name: str, content: bytes) -> bytes:
    """A linker script without its absolute paths, which would reach the workstation's files."""
    if b"\0" in content or not _SCRIPT.search(content):
        return content

    def mend(found: re.Match[bytes]) -> bytes:
        if not found[1]:
            return found[0]  # a comment
        target = inside("", found[1].decode(errors="replace"))
        folder, file = posixpath.split(target)
        return (file if _SEARCHED.fullmatch(folder) else relative(name, target)).encode()

    return _ABSOLUTE.sub(mend, content)
