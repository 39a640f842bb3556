"""Facts, with what follows from them worked out once for all rules and fixes."""

import posixpath
from collections.abc import Mapping
from functools import cache, cached_property

from msgspec.structs import replace

from crosskern.board import APIS, Api
from crosskern.doctor import places
from crosskern.doctor.abi import ABIS, choose_abi
from crosskern.doctor.drivers import (
    Driver,
    answers,
    content,
    family,
    implementation,
    is_icd_loader,
    lasting_name,
    named_like,
)
from crosskern.doctor.facts import Environment, Facts, Node, Trial
from crosskern.doctor.filesystem import Found, View, inside
from crosskern.doctor.icd import Icd, read_icds
from crosskern.doctor.linking import IMAGINED, PRIVATE, complete_links, usable
from crosskern.doctor.resolver import Library, Need, Process, defect, foreign

_ANY_PROGRAM = f"{IMAGINED}/any-program"
_PREFIXES: dict[Api, str] = {"opencl": "cl", "cuda": "cu"}


class Case:
    def __init__(self, facts: Facts) -> None:
        self.facts = facts
        self.subject = facts.subject
        self.env = facts.subject.env
        self.abi = choose_abi(facts.system, facts.subject) or ABIS[0]
        self.program = self.abi.program
        anyone = Node("file", elf=replace(self.program, rpath=PRIVATE))
        own = posixpath.dirname(facts.system.folder)
        self.view = View(facts.files, facts.system.mounts, own).plus({_ANY_PROGRAM: anyone})
        self.entry = cache(self._entry)
        self.drivers = cache(self._drivers)

    def trial(self, name: str) -> Trial | None:
        return self.facts.trials.get(name)

    @cached_property
    def binary(self) -> Found | None:
        """The program in question, if it is one that the board's loader can take."""
        found = self.view.find(self.subject.binary) if self.subject.binary else None
        if not found or not found.node or not found.node.elf or defect(found.node):
            return None
        return None if foreign(found.node.elf, self.program) else found

    def start(
        self, env: Environment, view: View | None = None, ignore_run_path: bool = False
    ) -> Process:
        """The program in question, or else one that needs nothing."""
        path = self.binary.path if self.binary else _ANY_PROGRAM
        view, folder = view or self.view, self.subject.folder
        return Process(view, self.facts.loader, path, env, folder, ignore_run_path)

    def start_any(self, env: Environment, view: View | None = None) -> Process:
        view = view or self.view
        return Process(view, self.facts.loader, _ANY_PROGRAM, env, self.subject.folder)

    @cached_property
    def process(self) -> Process:
        return self.start(self.env)

    @cached_property
    def linked(self) -> list[Need]:
        """What the program needs before `main`."""
        return [need for library in self.process.program.closure() for need in library.needs]

    @cached_property
    def environments(self) -> list[Environment]:
        return [self.env, *self.facts.environments.values()]

    def opened_names(self, api: Api) -> list[tuple[str, Library]]:
        """The driver names in the strings of files that call dlopen, and the file of each."""
        return [
            (name, library)
            for library in self.process.program.closure()
            if library.node.dlopens and implementation(library, api) is not library
            for name in library.node.mentions
            if named_like(name, places.DRIVER_NAMES[api])
            and name not in (*library.elf.needed, library.elf.soname)
        ]

    def _linked_entry(self, api: Api) -> Need | None:
        for need in self.linked:
            calls = any(name.startswith(_PREFIXES[api]) for name in need.by.node.imports)
            provides = (
                need.library is not None and implementation(need.library, api) is need.library
            )
            if named_like(need.name, tuple(f"{name}*" for name in places.ALIASES[api])) or (
                calls and (provides or named_like(need.name, places.DRIVER_NAMES[api]))
            ):
                return need
        return None

    def _entry(self, api: Api) -> Need:
        """How the program, or any program, asks for an API's library."""
        if need := self._linked_entry(api):
            return need
        opened = [self.process.open(name, by) for name, by in self.opened_names(api)]
        opened.sort(key=lambda need: (not need.library, "/" in need.name))
        return opened[0] if opened else self.process.open(places.ENTRY[api])

    @cached_property
    def apis(self) -> tuple[Api, ...]:
        """Those to examine: the program's, or the profile's, or else those that the board has."""
        profile = self.facts.profile
        present = tuple(api for api in APIS if any(not d.hollow for d in self.drivers(api)))
        if not self.subject.binary:
            if profile.apis and not profile.any_api:
                return profile.apis
            hinted = tuple(api for api in APIS if self.entry(api).library)
            found = tuple(dict.fromkeys((*profile.apis, *present)))
            return found or hinted or (("cuda",) if self.is_tegra else ("opencl",))
        if linked := tuple(api for api in APIS if self._linked_entry(api)):
            return linked
        opened = tuple(api for api in APIS if self.opened_names(api))
        # A big library may mention an API that this program never uses.
        own = tuple(
            api
            for api in opened
            if any(
                by is self.process.program or "libcudart" in by.path
                for _, by in self.opened_names(api)
            )
        )
        return tuple(api for api in opened if api in present) or own

    @property
    def is_tegra(self) -> bool:
        return bool(self.view.find("/etc/nv_tegra_release").node)

    @cached_property
    def icds(self) -> list[tuple[Icd, Need]]:
        """Each ICD entry, and what a loader gets when it opens it."""
        loader = self.entry("opencl").library
        icds = read_icds(self.view, self.env)
        return [(icd, self.process.open(icd.library or "(nothing)", loader)) for icd in icds]

    @cached_property
    def icd_loader(self) -> Found | None:
        """The best ICD loader on the board, wherever it is."""
        own = self.entry("opencl").library
        copies = map(self.view.find, self.view.named("libOpenCL.so*"))
        loaders = [
            found
            for found in (*([own.found] if own else []), *copies)
            if is_icd_loader(found) and usable(found, self.program) and self._lasts(found.path)
        ]
        if own and loaders and loaders[0] == own.found:
            return own.found
        defaults = [self.view.find(folder).real for folder in self.facts.loader.defaults]
        loaders.sort(key=lambda found: (posixpath.dirname(found.real) not in defaults, found.links))
        return loaders[0] if loaders else None

    def _lasts(self, path: str) -> bool:
        return self.view.lasts(path) and not inside(path, IMAGINED)

    def candidates(self, api: Api) -> list[Found]:
        """Every file that might be a driver, sound or not."""
        needs = [self.entry(api), *(need for _, need in self.icds if api == "opencl")]
        answering = (implementation(need.library, api) for need in needs)
        paths = [library.found.real for library in answering if library]
        paths += [library.path for need in needs if (library := need.library)]
        if api == "opencl":
            for env in ({}, *self.environments):
                meant = (icd.meant for icd in read_icds(self.view, env))
                paths += [found.path for name in meant for found in self.view.copies(name)]
        paths += self.view.named(*places.DRIVER_NAMES[api])
        return [self.view.find(path) for path in dict.fromkeys(paths) if self._lasts(path)]

    def _drivers(self, api: Api) -> list[Driver]:
        builds: dict[str, list[Found]] = {}
        for found in self.candidates(api):
            if (
                usable(found, self.program)
                and answers(found.node, api)
                and not is_icd_loader(found)
            ):
                builds.setdefault(content(found), []).append(found)
        return [self._driver(api, lasting_name(aliases)) for aliases in builds.values()]

    def _driver(self, api: Api, found: Found) -> Driver:
        assert found.node
        precedents = [self.start_any(env) for env in self.environments]
        as_it_is, *_ = [process.open(found.path) for process in precedents]
        name = places.ENTRY[api]

        def start(view: View) -> Process:
            process = self.start_any({}, view)
            process.open(name)
            return process

        links, hopeless = complete_links(self.view, {name: found.path}, start, precedents)
        del links[name]
        leading = (
            icd
            for icd, need in (self.icds if api == "opencl" else ())
            if (answer := implementation(need.library, api))
            and content(answer.found) == content(found)
        )
        return Driver(
            api,
            found,
            found.node,
            family(found),
            tuple(leading),
            tuple(precedents[0].unmet(as_it_is)),
            self._companions(found, name) | links,
            tuple(hopeless),
        )

    def _companions(self, driver: Found, entry: str) -> dict[str, str]:
        """What NVIDIA's driver opens by name from its own folder, if that is off the path."""
        if family(driver) != "nvidia":
            return {}
        folder = posixpath.dirname(driver.real)
        paths = (p for name in places.NVIDIA_COMPANIONS for p in self.view.glob(f"{folder}/{name}"))
        links = {}
        for found in map(self.view.find, paths):
            name = posixpath.basename(found.path)
            library = self.start_any({}).open(name).library
            reached = library and library.found.identity == found.identity
            opened = found.node and found.node.elf and found.node.elf.soname in (name, None)
            if name != entry and opened and usable(found, self.program) and not reached:
                links[name] = found.path
        return links

    def driver_of(self, library: Library | None, api: Api) -> Driver | None:
        answer = implementation(library, api)
        same = (
            d for d in self.drivers(api) if answer and content(d.found) == content(answer.found)
        )
        return next(same, None)

    def with_files(self, added: Mapping[str, Node]) -> "Case":
        files = View(self.facts.files).plus(added).nodes
        return Case(replace(self.facts, files=dict(files)))
