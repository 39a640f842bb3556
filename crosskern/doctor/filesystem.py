"""A view of a filesystem that is only data: a board's, a saved case's or a planned one."""

import posixpath
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Literal, NamedTuple

from crosskern.doctor.facts import Mount, Node

MOST_LINKS = 40
FOLDER = Node("folder")

Problem = Literal["", "absent", "dangling", "loop", "denied"]


class Found(NamedTuple):
    path: str
    real: str  # with a problem, the path at which following stopped
    node: Node | None
    links: tuple[str, ...] = ()  # the targets of the chain of links that `path` starts
    problem: Problem = ""

    @property
    def chain(self) -> str:
        return " -> ".join((self.path, *self.links[:8]))

    @property
    def identity(self) -> str:
        return (self.node and self.node.identity) or self.real


class View:
    def __init__(
        self, nodes: Mapping[str, Node], mounts: Iterable[Mount] = (), own: str = ""
    ) -> None:
        """What is in the folder `own` comes and goes, so `named` and `copies` leave it out."""
        self.own = own
        self.nodes = nodes
        self.mounts = tuple(mounts)
        self._found: dict[str, Found] = {}

    def find(self, path: str) -> Found:
        if path not in self._found:
            self._found[path] = self._follow(path)
        return self._found[path]

    def _follow(self, path: str) -> Found:
        rest, real, node = path.split("/")[::-1], "/", FOLDER
        links: list[str] = []
        for _ in range(MOST_LINKS + 1):
            while rest and node.kind != "link":
                name = rest.pop()
                if node.kind != "folder":
                    return Found(path, real, None, tuple(links), "absent")
                if name in ("", "."):
                    continue
                if not node.access & 1:
                    return Found(path, real, None, tuple(links), "denied")
                real = posixpath.dirname(real) if name == ".." else posixpath.join(real, name)
                if real != "/" and real not in self.nodes:
                    return Found(path, real, None, tuple(links), "dangling" if links else "absent")
                node = self.nodes.get(real, FOLDER)
            if node.kind != "link":
                return Found(path, real, node, tuple(links))
            if not rest:
                links.append(node.target)
            rest += node.target.split("/")[::-1]
            real, node = "/" if node.target[:1] == "/" else posixpath.dirname(real), FOLDER
        return Found(path, real, None, tuple(links), "loop")

    def place(self, path: str) -> str:
        """`path` with links in its folders followed, but not a link at its end."""
        folder, name = posixpath.split(path)
        found = self.find(folder)
        if found.node or folder == path:
            return posixpath.join(found.real, name)
        return posixpath.join(self.place(folder), name)

    def entry(self, path: str) -> Node | None:
        return self.nodes.get(self.place(path))

    def text(self, path: str) -> str:
        node = self.find(path).node
        return node.text if node else ""

    def glob(self, pattern: str) -> list[str]:
        """The entries that match, where `*` stands for part of one name."""
        paths = ["/"]
        for part in filter(None, pattern.split("/")):
            paths = [
                posixpath.join(path, name)
                for path in paths
                if self.find(path).node
                for name in self._children.get(self.find(path).real, ())
                if (fnmatchcase(name, part) if "*" in part else name == part)
            ]
        return paths

    def named(self, *patterns: str) -> list[str]:
        """Every known entry whose own name matches."""
        return [
            path
            for name, paths in self._by_name.items()
            if any(fnmatchcase(name, pattern) for pattern in patterns)
            for path in paths
        ]

    def copies(self, name: str) -> list[Found]:
        """The different files, anywhere, that have this name or carry it as their SONAME."""
        name = posixpath.basename(name)
        carrying = (p for p, node in self.nodes.items() if node.elf and node.elf.soname == name)
        unique: dict[str, Found] = {}
        for found in map(self.find, (*self._by_name.get(name, ()), *filter(self.lasts, carrying))):
            if found.node:
                unique.setdefault(found.identity, found)
        return list(unique.values())

    def lasts(self, path: str) -> bool:
        return not self.own or not inside(path, self.own)

    def mount(self, real: str) -> Mount:
        """The mount that holds a real path. One mounted later hides what was there."""
        holding = (m for m in reversed(self.mounts) if m.folder != "/" and inside(real, m.folder))
        roots = (m for m in reversed(self.mounts) if m.folder == "/")
        return next(holding, None) or next(roots, Mount("/"))

    def plus(self, added: Mapping[str, Node]) -> "View":
        """This view with more entries, and the folders that they need."""
        nodes = dict(self.nodes)
        for path, node in added.items():
            nodes[path := self.place(path)] = node
            while (path := posixpath.dirname(path)).strip("/") and path not in nodes:
                nodes[path] = FOLDER
        return View(nodes, self.mounts, self.own)

    @cached_property
    def _children(self) -> dict[str, list[str]]:
        children: dict[str, list[str]] = {}
        for folder, name in map(posixpath.split, sorted(self.nodes)):
            children.setdefault(folder, []).append(name)
        return children

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        by_name: dict[str, list[str]] = {}
        for path in sorted(filter(self.lasts, self.nodes)):
            by_name.setdefault(posixpath.basename(path), []).append(path)
        return by_name


def inside(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")
