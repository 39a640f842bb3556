"""What `ldd` shows: each library, how the loader came to it, and what it passed over."""

import posixpath
from collections.abc import Iterator

from msgspec import Struct

from crosskern.board import APIS
from crosskern.doctor.case import Case
from crosskern.doctor.environment import STARTED_BY, differences
from crosskern.doctor.linking import substitutes
from crosskern.doctor.resolver import CACHE, Need, Process


class Searched(Struct, frozen=True):
    path: str
    through: str
    reason: str


class Entry(Struct, frozen=True):
    name: str
    needed_by: str
    depth: int
    how: str  # needed, preloaded or dlopen
    path: str | None = None
    through: str = ""
    links: tuple[str, ...] = ()
    shadows: tuple[str, ...] = ()
    lacking_versions: tuple[str, ...] = ()
    searched: tuple[Searched, ...] = ()  # all places if it is missing; else those with a reason
    elsewhere: tuple[str, ...] = ()
    repeated: bool = False


class Tree(Struct, frozen=True):
    binary: str
    description: str
    interpreter: str | None
    libraries: tuple[Entry, ...]
    environment: tuple[str, ...]  # what other ways of starting it would change
    loaded: tuple[str, ...]  # what else the running process has mapped


def library_tree(case: Case) -> Tree:
    process = case.start(case.env)
    program = process.program
    roots = [(need, "preloaded") for need in process.preloaded]
    roots += [(need, "needed") for need in program.needs]
    opened = {name: by for api in APIS for name, by in case.opened_names(api)}
    roots += [(process.open(name, by), "dlopen") for name, by in opened.items()]
    known = {library.found.real for library in (*process.libraries, process.interpreter) if library}
    return Tree(
        case.subject.binary,
        program.elf.description,
        program.elf.interpreter,
        tuple(_entries(case, roots)),
        tuple(_other_environments(case)),
        tuple(path for path in case.subject.mapped if path not in known),
    )


def _entries(case: Case, roots: list[tuple[Need, str]]) -> Iterator[Entry]:
    """A library's own needs are shown where the loader first came to it."""
    waiting = [(need, how, 0) for need, how in reversed(roots)]
    while waiting:
        need, how, depth = waiting.pop()
        library = need.library
        first = library is not None and library.parent is need.by and bool(need.attempts)
        first = first and library is not None and need.attempts[-1].found == library.found
        refused = (
            a for a in need.attempts if a.refusal and (not library or a.found.links or a.found.node)
        )
        yield Entry(
            need.name,
            need.by.path,
            depth,
            how,
            library.path if library else None,
            library.source if library else "",
            library.found.links if library else (),
            tuple(attempt.found.path for attempt in need.shadowed),
            tuple(need.lacking_versions),
            tuple(Searched(a.found.path, a.source, a.refusal) for a in refused),
            () if need.met else tuple(f.path for f in substitutes(case.view, need, case.program)),
            library is not None and not first,
        )
        if library and first:
            waiting += [(below, "needed", depth + 1) for below in reversed(library.needs)]


def _paths(process: Process) -> dict[str, str]:
    needs = reversed(process.needs)
    return {need.name: need.library.found.real if need.library else "not found" for need in needs}


def _other_environments(case: Case) -> Iterator[str]:
    here = _paths(case.start(case.env))
    for name, env in case.facts.environments.items():
        for variable in differences(case.env, env):
            there, own = (
                f"{variable}={e[variable]}" if variable in e else f"no {variable}"
                for e in (env, case.env)
            )
            yield f"{STARTED_BY[name]} has {there}; this has {own}"
        for library, path in _paths(case.start(env)).items():
            if here.get(library, path) != path:
                yield f"  in {STARTED_BY[name]}, {library} is {path}"


def tree_text(tree: Tree) -> str:
    loader = f"loader {tree.interpreter}" if tree.interpreter else "no loader"
    lines = [f"{tree.binary}  ({tree.description}, {loader})"]
    for entry in tree.libraries:
        indent = "  " * (entry.depth + 1)
        how = "" if entry.how == "needed" else f" ({entry.how})"
        if entry.repeated and entry.depth and not entry.lacking_versions:
            continue
        chain = " -> ".join((entry.path, *entry.links)) if entry.path else ""
        where = f"{chain}  [{entry.through}]" if entry.path else "NOT FOUND"
        lines.append(f"{indent}{entry.name}{how}  {where}")
        lines += (f"{indent}  | {line}" for line in _remarks(entry))
    if not tree.libraries:
        lines.append("  it needs no libraries")
    if tree.loaded:
        lines += ["also loaded by the process:", *(f"  {path}" for path in tree.loaded)]
    return "\n".join([*lines, *tree.environment])


def _remarks(entry: Entry) -> Iterator[str]:
    if entry.lacking_versions:
        yield f"LACKS the versions {', '.join(entry.lacking_versions)}"
    for place in entry.searched:
        unlisted = place.through == CACHE and not posixpath.isabs(place.path)
        yield f"{place.through}: {'' if unlisted else f'{place.path}: '}{place.reason}"
    yield from (f"shadows {path}" for path in entry.shadows)
    yield from (f"it is really at {path}" for path in entry.elsewhere)
