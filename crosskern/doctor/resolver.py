"""What the dynamic loader of glibc or musl would load, and why, worked out from a view."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from crosskern.doctor.facts import Environment, Loader, Node
from crosskern.doctor.filesystem import Found, View, inside
from crosskern.elf import Elf

RPATH, RUNPATH, VARIABLE = "RPATH", "RUNPATH", "LD_LIBRARY_PATH"
CACHE, DEFAULT, OWN_PATH = "ld.so.cache", "default folder", "its own path"
ABSENT = "no such file"

_TOKEN = re.compile(r"\$(?:\{(ORIGIN|LIB|PLATFORM)\}|(ORIGIN|LIB|PLATFORM)(?!\w))")
_PART_OF_MUSL = re.compile(r"lib(c|pthread|rt|m|dl|util|xnet)\.")


class Attempt(NamedTuple):
    found: Found
    source: str
    refusal: str = ""  # why the loader does not use it
    fatal: bool = False  # and gives up


@dataclass(eq=False)
class Library:
    """A file that has been loaded. The program is the first."""

    found: Found
    node: Node
    elf: Elf
    source: str = ""
    parent: "Library | None" = None
    names: set[str] = field(default_factory=set)
    needs: "list[Need]" = field(default_factory=list)

    @property
    def path(self) -> str:
        return self.found.path

    def closure(self) -> "list[Library]":
        """This library and all that it needs, breadth first."""
        order = [self]
        for library in order:
            fresh = (need.library for need in library.needs if need.library)
            order += [each for each in dict.fromkeys(fresh) if each not in order]
        return order


@dataclass(eq=False)
class Need:
    name: str
    by: Library
    library: Library | None = None
    attempts: tuple[Attempt, ...] = ()  # empty if it was loaded already
    rest: Iterable[Attempt] = ()  # of the search, had it gone on

    @cached_property
    def shadowed(self) -> list[Attempt]:
        """Other usable files further along the search path."""
        others = {each.found.identity: each for each in self.rest if not each.refusal}
        return [each for key, each in others.items() if key != self.attempts[-1].found.identity]

    @property
    def obstacle(self) -> Attempt | None:
        """The file at which the loader gave up."""
        return self.attempts[-1] if self.attempts and self.attempts[-1].fatal else None

    @property
    def versions(self) -> tuple[str, ...]:
        return self.by.elf.versions_needed.get(self.name, ())

    @property
    def lacking_versions(self) -> list[str]:
        return lacking_versions(self.library.elf, self.versions) if self.library else []

    @property
    def met(self) -> bool:
        return self.library is not None and not self.lacking_versions


def expand_tokens(text: str, values: dict[str, str]) -> str:
    return _TOKEN.sub(lambda token: values.get(token[1] or token[2], token[0]), text)


def lacking_versions(library: Elf, versions: tuple[str, ...]) -> list[str]:
    """A library with no versions at all only draws a remark from the loader."""
    defined = library.versions_defined
    return [version for version in versions if defined and version not in defined]


def foreign(elf: Elf, program: Elf) -> bool:
    """Whether the two cannot share a process. Vendor blobs often state no float ABI."""
    abis = {elf.float_abi, program.float_abi}
    kind = (elf.bits, elf.machine, elf.little_endian)
    return kind != (program.bits, program.machine, program.little_endian) or abis >= {
        "hard",
        "soft",
    }


def defect(node: Node) -> str:
    """Why no loader can map this file."""
    if node.kind != "file":
        return f"it is a {node.kind}, not a file"
    if not node.elf:
        return node.damage or "it cannot be read"
    if node.size and node.size < node.elf.loaded_size:
        return f"it is cut short: {node.size:,} of at least {node.elf.loaded_size:,} bytes"
    return ""


class Process:
    """The start of the program at `path`, which must be ELF. `open` then acts as dlopen."""

    def __init__(
        self,
        view: View,
        loader: Loader,
        path: str,
        env: Environment,
        folder: str = "/",
        ignore_run_path: bool = False,
    ) -> None:
        self.view, self.loader, self.folder = view, loader, folder
        self.musl = loader.kind == "musl"
        self.ignore_run_path = ignore_run_path
        found = view.find(view.find(path).real)
        assert found.node and found.node.elf
        self.env = {} if found.node.mode & 0o6000 else env  # set-id programs distrust it
        self.program = Library(found, found.node, found.node.elf)
        self.libraries = [self.program]
        self.needs: list[Need] = []
        self._expanded = 0
        self._below: dict[str, list[str]] = {}
        self.interpreter = self._load_interpreter()
        preload = [*re.findall(r"[^: ]+", self.env.get("LD_PRELOAD", "")), *loader.preload]
        self.preloaded = [self._find(name, self.program) for name in preload]
        self._load_dependencies()

    def open(self, name: str, by: Library | None = None) -> Need:
        need = self._find(name, by or self.program)
        self.needs.append(need)
        self._load_dependencies()
        return need

    def unmet(self, need: Need | None = None) -> list[Need]:
        """What keeps the program, or one opened library, from loading."""
        root = need.library if need else self.program
        if need and not root:
            return [need]
        assert root
        return [each for library in root.closure() for each in library.needs if not each.met]

    def _load_interpreter(self) -> Library | None:
        found = self.view.find(self.program.elf.interpreter or self.loader.path)
        if not found.node or not found.node.elf:
            return None
        names = {found.path, found.node.elf.soname or found.path}
        return Library(found, found.node, found.node.elf, "interpreter", self.program, names)

    def _load_dependencies(self) -> None:
        while self._expanded < len(self.libraries):
            library = self.libraries[self._expanded]
            self._expanded += 1
            library.needs = [self._find(name, library) for name in library.elf.needed]
            self.needs += library.needs

    def _loaded(self) -> list[Library]:
        return [*self.libraries, *filter(None, [self.interpreter])]

    def _find(self, name: str, by: Library) -> Need:
        if self.musl and _PART_OF_MUSL.match(name) and self.interpreter:
            return Need(name, by, self.interpreter)
        for library in self._loaded():
            if name in library.names:
                return Need(name, by, library)
        attempts: list[Attempt] = []
        search = self._search(name, by)
        for attempt in search:
            attempts.append(attempt)
            if attempt.fatal:
                break
            if not attempt.refusal:
                return Need(name, by, self._load(name, attempt, by), tuple(attempts), search)
        return Need(name, by, None, tuple(attempts))

    def _load(self, name: str, attempt: Attempt, by: Library) -> Library:
        found = attempt.found
        assert found.node and found.node.elf
        same = (each for each in self._loaded() if each.found.identity == found.identity)
        if not (library := next(same, None)):
            library = Library(found, found.node, found.node.elf, attempt.source, by)
            self.libraries.append(library)
        library.names.add(name)
        if library.elf.soname and not self.musl:
            library.names.add(library.elf.soname)
        return library

    def _search(self, name: str, by: Library) -> Iterator[Attempt]:
        if "/" in name:
            yield self._try(self._expand(name, by), OWN_PATH)
            return
        for source, folders in self._musl_order(by) if self.musl else self._glibc_order(by):
            if source == CACHE:
                yield from self._from_cache(name, by)
            for folder in folders:
                for below in self._subfolders(folder):
                    attempt = self._try(posixpath.join(below, name), source)
                    if attempt.found.problem != "absent":
                        yield attempt
                attempt = self._try(posixpath.join(folder, name), source)
                if attempt.found.problem == "loop" and self.musl:
                    attempt = attempt._replace(fatal=True)
                yield attempt
                if attempt.found.problem == "loop" and self._is_folder(folder):
                    break  # glibc drops the rest of a list after an error that it did not expect

    def _subfolders(self, folder: str) -> list[str]:
        if folder not in self._below:
            paths = (posixpath.join(folder, name) for name in self.loader.subfolders)
            self._below[folder] = list(filter(self._is_folder, paths))
        return self._below[folder]

    def _is_folder(self, folder: str) -> bool:
        return self.view.find(posixpath.join(self.folder, folder)).node is not None

    def _from_cache(self, name: str, by: Library) -> Iterator[Attempt]:
        path = self.loader.cache.get(name)
        if not path:
            yield Attempt(Found(name, name, None, (), "absent"), CACHE, "not listed")
        elif by.elf.no_default_libraries and any(inside(path, f) for f in self.loader.defaults):
            yield Attempt(self.view.find(path), CACHE, "linked with -z nodefaultlib")
        else:
            yield self._try(path, CACHE)

    def _glibc_order(self, by: Library) -> Iterator[tuple[str, list[str]]]:
        if by.elf.runpath is None:
            for library in _lineage(by):
                if library.elf.runpath is None:
                    yield RPATH, self._run_path(library, library.elf.rpath)
        yield VARIABLE, self._folders(self.env.get(VARIABLE, "").replace(";", ":"), self.program)
        yield RUNPATH, self._run_path(by, by.elf.runpath)
        yield CACHE, []
        if not by.elf.no_default_libraries:
            yield DEFAULT, list(self.loader.defaults)

    def _musl_order(self, by: Library) -> Iterator[tuple[str, list[str]]]:
        yield VARIABLE, re.findall(r"[^:\n]+", self.env.get(VARIABLE, ""))
        for library in _lineage(by):
            elf = library.elf
            source, path = (RPATH, elf.rpath) if elf.runpath is None else (RUNPATH, elf.runpath)
            yield source, list(filter(None, self._run_path(library, path)))
        yield DEFAULT, list(self.loader.defaults)

    def _run_path(self, library: Library, path: str | None) -> list[str]:
        ignored = self.ignore_run_path and library is self.program
        return [] if ignored else self._folders(path, library)

    def _folders(self, path: str | None, owner: Library) -> list[str]:
        return [self._expand(folder, owner) for folder in path.split(":")] if path else []

    def _expand(self, text: str, owner: Library) -> str:
        return expand_tokens(text, {**self.loader.tokens, "ORIGIN": posixpath.dirname(owner.path)})

    def _try(self, path: str, source: str) -> Attempt:
        found = self.view.find(posixpath.join(self.folder, path))
        node = found.node
        if not node:
            refusals = {
                "dangling": f"a dangling link: {found.chain}",
                "loop": f"a loop of links: {found.chain}",
                "denied": f"this account may not enter {found.real}",
            }
            return Attempt(found, source, refusals.get(found.problem, ABSENT))
        if not node.access & 4:
            return Attempt(found, source, f"this account may not read it (mode {node.mode:04o})")
        if node.elf and foreign(node.elf, self.program.elf):
            return Attempt(found, source, f"it is {node.elf.description}", fatal=self.musl)
        reason = defect(node)
        if not reason and node.elf and node.elf.kind != "library" and not self.musl:
            reason = f"it is an {node.elf.kind} file, not a shared library"
        if not reason and self.view.mount(found.real).noexec:
            reason = f"{self.view.mount(found.real).folder} is mounted noexec"
        return Attempt(found, source, reason, fatal=bool(reason))


def _lineage(library: Library | None) -> Iterator[Library]:
    while library:
        yield library
        library = library.parent
