"""Learn a loader's search order from its cache, its configuration and its own debug output."""

import posixpath
import re
import struct
from collections.abc import Iterator

from crosskern.doctor.abi import Abi
from crosskern.doctor.facts import Loader
from crosskern.doctor.filesystem import View
from crosskern.doctor.records import decode

CONFIGURATION = ("/etc/ld.so.conf", "/etc/ld.so.conf.d/*", "/etc/ld.so.preload", "/etc/ld-musl-*")

# Asked for a library that is nowhere, glibc's loader lists every folder that it tries.
QUESTION = {
    "LD_DEBUG": "libs",
    "LD_LIBRARY_PATH": "/@plain:/@LIB/$LIB/@:/@PLATFORM/$PLATFORM/@",
    "LD_PRELOAD": "libcrosskern-absent.so",
}

_OLD_CACHE, _NEW_CACHE = b"ld.so-1.7.0", b"glibc-ld.so.cache1.1"


def describe_loader(abi: Abi, view: View, answer: str, cache: bytes) -> Loader:
    if abi.libc == "musl":
        path = view.find(f"/etc/{posixpath.basename(abi.loader).removesuffix('.so.1')}.path")
        listed = path.node.text if path.node else "/lib:/usr/local/lib:/usr/lib"
        return Loader("musl", abi.loader, tuple(re.findall(r"[^:\n]+", listed)))
    subfolders = tuple(dict.fromkeys(re.findall(r"/@plain/([^:\s]+)", answer)))
    system = re.search(r"search path=(\S+)\s+\(system search path\)", answer)
    tried = system[1].split(":") if system else ["/lib", "/usr/lib"]
    below = {f"{folder}/{name}" for folder in tried for name in subfolders}
    return Loader(
        "glibc",
        abi.loader,
        defaults=tuple(dict.fromkeys(folder for folder in tried if folder not in below)),
        subfolders=subfolders,
        tokens=dict(re.findall(r"/@(LIB|PLATFORM)/([^@$]+)/@", answer)),
        configured=tuple(dict.fromkeys(_configured(view, "/etc/ld.so.conf", set()))),
        cache=read_cache(cache, abi.cache_flags, subfolders),
        preload=tuple(re.findall(r"[^:\s]+", re.sub("#.*", "", view.text("/etc/ld.so.preload")))),
    )


def _configured(view: View, path: str, seen: set[str]) -> Iterator[str]:
    if view.find(path).real in seen:
        return
    seen.add(view.find(path).real)
    for line in view.text(path).split("\n"):
        line = line.partition("#")[0].strip()
        if line.split()[:1] == ["include"]:
            for pattern in line.split()[1:]:
                for included in view.glob(posixpath.join(posixpath.dirname(path), pattern)):
                    yield from _configured(view, included, seen)
        elif line.startswith("/"):
            yield line.partition("=")[0].rstrip("/") or "/"


def read_cache(data: bytes, flags: tuple[int, ...], subfolders: tuple[str, ...]) -> dict[str, str]:
    """The one path that the loader takes from ld.so.cache for each name. A damaged one is empty."""
    best: dict[str, tuple[int, str]] = {}
    try:
        for entry_flags, name, path, capabilities in _cache_entries(data):
            folder = posixpath.dirname(path)
            ranks = (rank for rank, name in enumerate(subfolders) if folder.endswith(f"/{name}"))
            rank = next(ranks, None) if capabilities else len(subfolders)
            better = rank is not None and (name not in best or rank < best[name][0])
            if entry_flags in flags and rank is not None and better:
                best[name] = rank, path
    except (struct.error, ValueError):
        return {}
    return {name: path for name, (_, path) in best.items()}


def _cache_entries(data: bytes) -> Iterator[tuple[int, str, str, int]]:
    start = data.find(_NEW_CACHE)
    if start >= 0:
        (count,) = struct.unpack_from("<I", data, start + 20)
        rows = struct.iter_unpack("<iII4xQ", data[start + 48 : start + 48 + 24 * count])
    elif data.startswith(_OLD_CACHE):
        (count,) = struct.unpack_from("<I", data, 12)
        start = 16 + 12 * count
        rows = ((*row, 0) for row in struct.iter_unpack("<iII", data[16:start]))
    else:
        return
    for flags, *offsets, capabilities in rows:
        name, path = (decode(data[start + at : data.index(0, start + at)]) for at in offsets)
        yield flags, name, path, capabilities
