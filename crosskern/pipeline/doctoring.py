"""The doctor at work on a target: before a deploy, after a failed start, and when asked."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import replace

from crosskern.artifact import Artifact
from crosskern.board import Api
from crosskern.doctor.applying import CacheWouldChange, Journal, install_launcher, remove_launchers
from crosskern.doctor.case import Case
from crosskern.doctor.diagnosis import diagnose, helpful_launcher
from crosskern.doctor.gathering import Request
from crosskern.doctor.preparation import Preparation
from crosskern.doctor.preparing import imagined_release, prepare_release
from crosskern.doctor.routes import service, system_route
from crosskern.doctor.rules import binary, board
from crosskern.doctor.rules.wording import refuse
from crosskern.doctor.survey import survey
from crosskern.doctor.system_plan import Step, plan_system
from crosskern.doctor.tree import Tree, library_tree
from crosskern.errors import BadInput, CrosskernError, ProgramFailed
from crosskern.findings import Finding
from crosskern.pipeline.examining import claim, examine, request_for
from crosskern.pipeline.preparing import forget_prepared
from crosskern.pipeline.target import Target
from crosskern.progress import log


class Mended(NamedTuple):
    case: Case  # as the board is now
    done: list[str]


def prepare(target: Target, artifact: Artifact) -> Preparation:
    """Raises ProgramFailed, with the cause, if the artifact cannot start on this board."""
    unsent = imagined_release(artifact.executable, artifact.files)
    if not unsent:
        return Preparation()
    request = replace(request_for(target), depth="devices", unsent=unsent)
    return prepare_release(examine(target, request))


def explain(
    target: Target, binary_on_board: str, api: Api | None, env: Mapping[str, str]
) -> list[Finding]:
    """It follows another error, which a failure of its own must not hide."""
    request = request_for(target, binary=binary_on_board, env=env)
    profile = replace(request.profile, apis=(api,) if api else ())
    try:
        findings = diagnose(examine(target, replace(request, profile=profile, depth="devices")))
    except CrosskernError as error:
        log.info("the doctor could not examine the board: %s", error.message)
        return []
    return [finding for finding in findings if finding.severity != "note"]


def libraries(target: Target, request: Request) -> tuple[Tree, list[Finding]]:
    if not request.binary and not request.pid:
        raise BadInput("ldd needs a program", "add --binary PATH_ON_BOARD or --pid N")
    case = examine(target, replace(request, depth="loading"))
    problems = list(binary.starting(case))
    if not case.binary:
        absent = any(finding.code in ("binary-missing", "not-a-binary") for finding in problems)
        refuse([*problems, *board.tool(case)], BadInput if absent else ProgramFailed)
    return library_tree(case), diagnose(case)


def fix_privately(target: Target, request: Request, case: Case) -> Mended:
    launcher = helpful_launcher(case)
    if not launcher or launcher.installed(case.view):
        return Mended(case, [])
    install_launcher(target.transport, launcher)
    done = [f"linked {launcher.folder}/{name} -> {path}" for name, path in launcher.links.items()]
    done += [f"wrote {launcher.folder}/{name}" for name in launcher.files]
    return Mended(examine(target, request), done)


def fix_system(target: Target, request: Request, case: Case) -> Mended:
    try:
        return _carry_out(target, request, case, plan_system(case))
    except CacheWouldChange as refusal:
        log.info("%s, so that plan was undone, and links take its place", refusal.message)
        return _carry_out(target, request, case, plan_system(case, use_cache=False))


def _carry_out(target: Target, request: Request, case: Case, steps: list[Step]) -> Mended:
    if not steps:
        return Mended(case, [])
    log.info("%s", "\n  ".join(["the plan:", *map(str, steps)]))
    if not case.facts.system.folder:
        raise ProgramFailed(
            "nothing was changed: the journal of fixes needs crosskern's folder on the board",
            "make it writable, or set another `folder` under [deploy] in the board's profile",
            detail=case.facts.system.folder_problem.replace("@refused ", ""),
        )
    journal = Journal(target.transport, case.facts.system.folder, target.workspace.ask)
    batch = journal.apply(steps)
    forget_prepared(target)
    sound = False
    try:
        after = examine(target, request)
        sound = not _worse(after, case)
    finally:
        if not sound:  # A fix that could not be checked does not stay either.
            journal.undo(batch)
    if not sound:
        return Mended(case, ["the plan made things worse, and was undone"])
    return Mended(after, list(map(str, steps)))


def _worse(after: Case, before: Case) -> bool:
    return bool(after.facts.tool_failure) or any(
        _served(after, api) < _served(before, api) for api in before.apis
    )


def _served(case: Case, api: Api) -> int:
    return service(case.trial(system_route(case, api).name))


def undo(target: Target) -> list[str]:
    """Needs only a shell on the board, however broken its libraries are."""
    system = survey(target.transport, claim(target)).system
    if not system.folder:
        raise ProgramFailed(
            "the journal of fixes is out of reach: crosskern's folder on the board cannot be used",
            "make it writable again",
            detail=system.folder_problem.replace("@refused ", ""),
        )
    journal = Journal(target.transport, system.folder, target.workspace.ask)
    done = journal.undo() if system.journal else []
    forget_prepared(target)
    return done + remove_launchers(target.transport, system.folder)
