"""Why a library is not found, or is not the right one."""

import posixpath
import shlex
from collections.abc import Iterable, Iterator

from crosskern.doctor.case import Case
from crosskern.doctor.drivers import family, named_like
from crosskern.doctor.environment import STARTED_BY
from crosskern.doctor.filesystem import Found
from crosskern.doctor.linking import IMAGINED, part_of_libc, substitutes
from crosskern.doctor.places import ALIASES, DRIVER_NAMES
from crosskern.doctor.resolver import ABSENT, CACHE, VARIABLE, Need, foreign
from crosskern.doctor.routes import choose
from crosskern.doctor.rules.wording import MENDABLE, error, shown, some, warning, who
from crosskern.doctor.verdict import read_verdict
from crosskern.elf import newest_version
from crosskern.findings import Finding


def program(case: Case) -> Iterator[Finding]:
    """The board's loader is the judge; the resolver supplies the reasons."""
    trial = case.trial("verdict")
    verdict = read_verdict(trial) if trial else None
    unmet = case.process.unmet()
    if unmet and (not verdict or verdict.complaints):
        yield from explain_all(case, unmet)
    elif verdict and verdict.complaints:
        summary = f"the board's loader refuses {case.subject.binary}"
        yield error("loader-refuses", summary, verdict.complaints[:8], "see `invoke ldd`")
    else:
        for file, symbols in verdict.undefined.items() if verdict else ():
            yield undefined(case, file, symbols)
        yield from through_variable(case, case.linked)
    for need in case.process.preloaded:
        if not need.library:
            summary = f"{need.name} is to be preloaded, and cannot be"
            fix = "correct LD_PRELOAD or /etc/ld.so.preload"
            yield warning("preload-failed", summary, passed_over(need), fix)


def explain_all(case: Case, unmet: Iterable[Need]) -> Iterator[Finding]:
    """One finding for each cause, however many libraries it keeps out."""
    causes: dict[tuple[str, str], Finding] = {}
    for need in {need.name: need for need in reversed([*unmet])}.values():
        finding = explain(case, need)
        cause = (finding.code, finding.fix)
        if also := causes.get(cause):
            finding = error(*_merged(finding, also))
        causes[cause] = finding
    return reversed(causes.values())


def _merged(first: Finding, second: Finding) -> tuple[str, str, list[str], str]:
    others = [line for line in second.evidence if line.startswith("also: ")]
    return (
        first.code,
        first.summary,
        [*first.evidence, f"also: {second.summary}", *others],
        first.fix,
    )


def explain(case: Case, need: Need) -> Finding:
    if need.library:
        return _version(case, need)
    others = substitutes(case.view, need, case.program)
    return (
        _obstacle(case, need, others)
        or _other_environment(case, need)
        or _passed_over(case, need, others)
        or (_elsewhere(case, need, others[0]) if others else _nowhere(case, need))
    )


def passed_over(need: Need) -> list[str]:
    return [
        f"{attempt.found.path} ({attempt.source}): {attempt.refusal}"
        for attempt in need.attempts
        if attempt.refusal not in ("", ABSENT, "not listed")
    ]


def _searched(need: Need) -> str:
    folders = (
        CACHE if attempt.source == CACHE else posixpath.dirname(attempt.found.path)
        for attempt in need.attempts
    )
    return "searched: " + some((f for f in folders if not f.startswith(IMAGINED)), 12)


def _obstacle(case: Case, need: Need, others: list[Found]) -> Finding | None:
    attempt = need.obstacle
    if not attempt or not attempt.found.node:
        return None
    found, node = attempt.found, attempt.found.node
    if node.elf and foreign(node.elf, case.program):
        return None
    evidence = [f"{who(case, need.by)} needs {need.name}", f"found through {attempt.source}"]
    evidence += [found.chain if found.links else "", *(f"{o.path} is sound" for o in others[:3])]
    if "noexec" in attempt.refusal:
        folder = shlex.quote(case.view.mount(found.real).folder)
        fix = f"{MENDABLE}move it elsewhere, or run `mount -o remount,exec {folder}`"
        evidence.append("the loader says: failed to map segment from shared object")
        return error("noexec", f"{found.path} cannot be loaded: {attempt.refusal}", evidence, fix)
    if node.text and not node.text.startswith("#!"):
        link = shlex.join(["ln", "-sf", node.text.strip(), found.real])
        summary = f"{found.path} is a link that was turned into a text file"
        return error("library-damaged", summary, evidence, f"{MENDABLE}run `{link}`")
    summary = f"{found.path} cannot be loaded: {attempt.refusal}"
    return error("library-damaged", summary, evidence, f"{MENDABLE}install {found.real} again")


def _other_environment(case: Case, need: Need) -> Finding | None:
    for name, env in case.facts.environments.items():
        there = case.start_any(env).open(need.name).library
        if there and there.source == VARIABLE and env.get(VARIABLE) != case.env.get(VARIABLE):
            here = "this process" if case.subject.pid else "this environment"
            login = name == "login" and not case.subject.pid
            return error(
                "login-only" if login else "needs-variable",
                f"{need.name} is found only through the LD_LIBRARY_PATH of {STARTED_BY[name]}",
                [
                    f"{who(case, need.by)} needs it, and it is {there.path}",
                    f"{STARTED_BY[name]} has LD_LIBRARY_PATH={env[VARIABLE]}",
                    f"{'an SSH command' if login else here} has "
                    + (f"LD_LIBRARY_PATH={own}" if (own := case.env.get(VARIABLE)) else "none"),
                    "SSH commands skip .profile, and leave .bashrc at its early return" * login,
                ],
                MENDABLE + _register(case, posixpath.dirname(there.path)),
            )
    return None


def _register(case: Case, folder: str) -> str:
    if case.facts.loader.kind == "musl":
        return f"add {folder} to /etc/{posixpath.basename(case.abi.loader)[:-5]}.path"
    if case.facts.system.ldconfig:
        return f"name {folder} in a file in /etc/ld.so.conf.d, and run `ldconfig`"
    return f"link the libraries of {folder} into {some(case.facts.loader.defaults[-1:])}"


def _passed_over(case: Case, need: Need, others: list[Found]) -> Finding | None:
    needer = f"{who(case, need.by)} needs {need.name}"
    evidence = [needer, *passed_over(need), *(f"{each.path} would do" for each in others[:3])]
    for attempt in need.attempts:
        found, node = attempt.found, attempt.found.node
        if node and node.elf and foreign(node.elf, case.program):
            return error(
                "wrong-class",
                f"{found.path} is {node.elf.description}, "
                f"and {who(case, need.by)} is {case.program.description}",
                [
                    *evidence,
                    "the loader says: wrong ELF class" * (node.elf.bits != case.program.bits),
                ],
                f"{MENDABLE}install the {case.program.description} build of {need.name}",
            )
        if found.problem in ("dangling", "loop"):
            summary = f"{found.path} is {attempt.refusal.partition(':')[0]}"
            target = shlex.quote(others[0].real) if others else "THE_REAL_FILE"
            fix = f"{MENDABLE}run `ln -sf {target} {shlex.quote(found.path)}`"
            return error("link-broken", summary, evidence, fix)
        walled_in = found.problem == "denied" and attempt.source == CACHE
        if walled_in or (node and not node.access & 4):
            fix = f"run `chmod a+rX {shlex.quote(found.real)}` as root"
            return error("library-unreadable", f"{need.name} is out of reach", evidence, fix)
    return None


def _elsewhere(case: Case, need: Need, copy: Found) -> Finding:
    folder, name = posixpath.split(copy.path)
    loader = case.facts.loader
    evidence = [f"{who(case, need.by)} needs {need.name}", _searched(need), *passed_over(need)]
    if "/" in need.name:
        return error(
            "library-missing",
            f"{who(case, need.by)} asks for the very path {need.name}, which the board lacks",
            [f"the board has {copy.path}", "the library had no SONAME when it was linked"],
            f"{MENDABLE}run `patchelf --replace-needed {shlex.quote(need.name)} {name}` on it",
        )
    if name != need.name:
        link = shlex.join(["ln", "-s", name, f"{folder}/{need.name}"])
        summary = f"{copy.path} lacks its link {need.name}"
        return error("link-missing", summary, evidence, f"{MENDABLE}run `{link}`")
    if folder in (case.view.find(each).real for each in loader.configured):
        soname = copy.node and copy.node.elf and copy.node.elf.soname
        refused = (soname and soname != name) or not name.startswith(("lib", "ld-"))
        why = f"ldconfig lists it only under its SONAME, {soname}" if soname else ""
        link = shlex.join(["ln", "-s", copy.path, some(loader.defaults[:1])])
        return error(
            "cache-stale",
            f"{copy.path} is in a folder of ld.so.conf, but not in ld.so.cache",
            [*evidence, (why or "ldconfig skips names that do not start with lib") * bool(refused)],
            MENDABLE + (f"run `{link}`" if refused else "run `ldconfig` as root"),
        )
    if need.by.parent and case.process.program.elf.runpath:
        evidence.append("the program's RUNPATH serves only its own needs, not its libraries'")
    summary = f"{need.name} is in {folder}, where the loader does not look"
    return error("library-off-path", summary, evidence, MENDABLE + _register(case, folder))


def _nowhere(case: Case, need: Need) -> Finding:
    name = posixpath.basename(need.name)
    opened = need not in need.by.needs and case.binary
    needer = f"{who(case, need.by)} {'opens it with dlopen' if opened else 'needs it'}"
    evidence = [needer, _searched(need), *passed_over(need)]
    for api, names in DRIVER_NAMES.items():
        if (
            named_like(name, names)
            and (route := choose(case, api).route)
            and need is case.entry(api)
        ):
            folder = some(case.facts.loader.defaults[:1])
            link = shlex.join(["ln", "-s", route.library, f"{folder}/{name}"])
            return error(
                "link-missing",
                f"there is no {name}, though {route.library} would serve",
                [*evidence, f"the loader says: {name}: cannot open shared object file"],
                f"{MENDABLE}run `{link}`",
            )
    near = case.view.named(f"{name.partition('.so')[0]}.so*") if ".so" in name else []
    evidence += [f"the board has {some(near, 4)}" if near else ""]
    fix = f"install the package that has {name}; if it is on the board, add --search"
    if named_like(name, ALIASES["opencl"]):
        fix = "install an ICD loader, such as the package ocl-icd-libopencl1"
        evidence += [f"{driver.path} is an OpenCL driver" for driver in case.drivers("opencl")]
    return error("library-missing", f"{name} is not on the board", evidence, fix)


def _version(case: Case, need: Need) -> Finding:
    assert need.library
    library, lacking, needer = need.library, need.lacking_versions, who(case, need.by)
    evidence = [f"the loader says: version `{lacking[-1]}' not found", library.found.chain]
    series = lacking[-1].rpartition("_")[0]
    wants, has = (newest_version(v, series) for v in (lacking, library.elf.versions_defined))
    numbers = [".".join(map(str, version)) for version in (wants, has)]
    if part_of_libc(need.name):
        newest = ".".join(map(str, newest_version(library.elf.versions_defined)))
        return error(
            "libc-too-old",
            f"{needer} needs glibc {numbers[0] or lacking[-1]}, and the board has {newest}",
            evidence,
            f'rebuild it for the older library: with version = "{newest}" under [libc] in the '
            "profile, `invoke toolchain` writes the files for that",
        )
    others = substitutes(case.view, need, case.program)
    evidence += [f"it defines {some(reversed(library.elf.versions_defined), 3)}"]
    evidence += [f"{each.path} would do" for each in others[:3]]
    if named_like(need.name, ("libOpenCL.so*",)) and not has:
        kind = "libmali" if family(library.found) == "mali" else "a driver"
        return error(
            "driver-as-loader",
            f"{needer} was linked against an ICD loader, and {library.path} is {kind} itself",
            evidence,
            f"{MENDABLE}install an ICD loader (ocl-icd-libopencl1) in its place, or rebuild "
            "with `invoke toolchain`, whose programs take either",
        )
    if others:
        summary = f"{library.path} is too old for {needer}, and hides {others[0].path}"
        return error("library-shadowed", summary, evidence, f"{MENDABLE}remove {library.path}")
    summary = f"{needer} needs {some(lacking, 3)} of {need.name}, which {library.path} lacks"
    fix = f"ship a newer {need.name} with it, as `invoke exec` does, or build against the board's"
    return error("version-missing", summary, evidence, fix)


def undefined(case: Case, file: str, symbols: list[str]) -> Finding:
    gpu = [name for name in symbols if name.startswith("cl") and name[2:3].isupper()]
    if gpu and (library := case.entry("opencl").library):
        offered = any(name.startswith("cl") for e in library.closure() for name in e.node.exports)
        return error(
            "function-missing" if offered else "driver-without-opencl",
            f"{shown(file)} calls {some(gpu, 3)}, which {library.path} does not have"
            + ("" if offered else ": it has no OpenCL at all"),
            [library.found.chain, f"the loader says: undefined symbol: {gpu[0]}"],
            f"{MENDABLE}build it for the driver's OpenCL version (CL_TARGET_OPENCL_VERSION=110 "
            "for 1.1), or install a newer driver"
            if offered
            else f"{MENDABLE}install a build of the driver that has OpenCL",
        )
    owner = next((each for each in case.process.libraries if each.path == file), None)
    certain = not owner or owner.elf.kind == "executable" or owner.elf.bind_now or case.process.musl
    shadowing = [need for need in case.linked if need.shadowed and need.library]
    return (error if certain else warning)(
        "symbol-missing",
        f"{file} needs {some(symbols, 3)}, which no loaded library defines",
        (f"{n.library.path} hides {n.shadowed[0].found.path}" for n in shadowing if n.library),
        "one of its libraries is not the build that it was linked against: see `invoke ldd`",
    )


def through_variable(case: Case, needs: Iterable[Need]) -> Iterator[Finding]:
    """What works now, and will not under sudo, cron or a service manager."""
    bare = case.start({})
    fragile = [
        need.library
        for need in needs
        if need.library and need.attempts and need.attempts[-1].source == VARIABLE
        if not bare.open(need.name).library
    ]
    if fragile:
        yield warning(
            "needs-variable",
            f"{some(posixpath.basename(each.path) for each in fragile)} can be found only through "
            "LD_LIBRARY_PATH, which sudo and services drop",
            [f"LD_LIBRARY_PATH={case.env[VARIABLE]}", *(each.path for each in fragile[:6])],
            MENDABLE + _register(case, posixpath.dirname(fragile[0].path)),
        )
