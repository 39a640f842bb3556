"""Deploy programs, start them, go back to an earlier release, and remove them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Self

from crosskern.board import Api
from crosskern.errors import BadInput, CrosskernError
from crosskern.findings import Finding
from crosskern.pipeline.contents import deployed_manifest, plan_for, shelf_of
from crosskern.pipeline.preparing import forget_prepared
from crosskern.pipeline.releasing import (
    Deployment,
    Plan,
    Starter,
    abandon,
    as_deployed,
    environment,
    leave,
    look_ahead,
    place,
    release_for,
    visit,
)
from crosskern.pipeline.target import Target
from crosskern.program.kinds import KernelProgram
from crosskern.program.manifest import Manifest
from crosskern.progress import log, while_compiling
from crosskern.project import Program
from crosskern.remote.inputs import Inputs
from crosskern.remote.layout import workstation_user
from crosskern.remote.release import Release
from crosskern.remote.store import Command, Removed, Store

if TYPE_CHECKING:
    from numpy.typing import NDArray

__all__ = ["Deployment", "Launch", "deploy", "deploy_all", "launch", "launch_unreleased"]

# How long a build error waits to learn whether a rollback makes it beside the point.
_HOLD_SECONDS = 3


class Launch:
    """A kernel program that serves on `process`. Speak to it by this `manifest` and `api`."""

    def __init__(
        self,
        target: Target,
        store: Store,
        deployment: Deployment,
        manifest: Manifest,
        inputs: Inputs,
    ) -> None:
        assert deployment.record.api
        self.process = store.conversation.process
        self.deployment = deployment
        self.release = deployment.release
        self.manifest = manifest
        self.api: Api = deployment.record.api
        self._target = target
        self._inputs = inputs

    def store_inputs(self, arrays: Mapping[str, NDArray[Any]]) -> dict[str, str]:
        return self._inputs.store(arrays)

    def explain(self) -> list[Finding]:
        """Why it did not start."""
        return explain_start(self._target, self.deployment)

    def close(self) -> None:
        self._inputs.close()
        self.process.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def deploy(target: Target, program: Program, *, explicit: bool) -> Deployment:
    """After a rollback, only an `explicit` deploy changes anything."""
    if explicit:
        [result] = deploy_all(target, [program]).values()
        if isinstance(result, CrosskernError):
            raise result
        return result
    store, deployment = bring_up(target, program)
    leave(target, store)
    return deployment


def deploy_all(
    target: Target, programs: Sequence[Program]
) -> dict[str, Deployment | CrosskernError]:
    """An explicit deploy of all that build and can start, in one remote command and one stream."""
    from crosskern.pipeline.building import build_all

    visiting = visit(target, [shelf_of(program) for program in programs])
    results: dict[str, Deployment | CrosskernError] = {}
    plans: dict[str, Plan] = {}
    releases: dict[str, Release] = {}
    if len(programs) > 1:
        with suppress(CrosskernError):  # Each program's own build tells of its failure.
            build_all(target, programs)
    for program in programs:
        try:
            plans[program.name] = _plan(target, program)
        except CrosskernError as error:
            results[program.name] = error
    if not plans:
        abandon(visiting)
        return results
    store = visiting.result()
    for name, plan in plans.items():
        try:
            releases[name] = release_for(target, store, plan)
        except CrosskernError as error:
            results[name] = error
    if releases:
        fit, keep = [plans[name] for name in releases], target.board.deploy.keep_releases
        placed = place(target, store, fit, keep=keep, releases=list(releases.values()))
        store.resume([plan.shelf for plan in fit if store.shelves[plan.shelf].held])
        results |= zip(releases, placed, strict=True)
    leave(target, store)
    return results


def _plan(target: Target, program: Program) -> Plan:
    from crosskern.pipeline.building import build

    return plan_for(target, program, build(target, program))


def head_start(target: Target, program: Program, meanwhile: Callable[[], object]) -> None:
    """Begin what `bring_up` needs and what sends nothing, and do `meanwhile` as the compiler runs.

    A first build is left for later: it may be long, and a mistyped input should not wait for it.
    """
    from crosskern.pipeline.building import build, was_built

    look_ahead(target, shelf_of(program))
    if was_built(target, program):
        token = while_compiling.set(meanwhile)
        with suppress(CrosskernError):  # `bring_up` meets the same error.
            build(target, program)
        while_compiling.reset(token)


def bring_up(
    target: Target,
    program: Program,
    *,
    deployed: bool = False,
    draft: bool = False,
    start: Starter | None = None,
) -> tuple[Store, Deployment]:
    """Choose the release that is to run, deploying it if need be, and `start` it."""
    shelf = shelf_of(program)
    visiting = visit(target, [shelf])
    plan = None
    try:
        if not deployed:
            plan = _plan(target, program)
    except BaseException as error:
        if draft or not isinstance(error, CrosskernError) or not _is_held(visiting, shelf):
            abandon(visiting)
            raise
    store = visiting.result()
    try:
        if plan and (draft or not store.shelves[shelf].held):
            keep = target.board.deploy.keep_releases
            [deployment] = place(target, store, [plan], keep=keep, draft=draft, start=start)
            return store, deployment
        deployment = as_deployed(store, shelf)
        if deployment.held:
            note = "%s stays at release %s after a rollback, until `invoke deploy`"
            log.info(note, program.name, deployment.release)
        if start:
            store.start(start(store, deployment))
        return store, deployment
    except BaseException:
        store.close()
        raise


def _is_held(visiting: Future[Store], shelf: str) -> bool:
    done, _ = wait([visiting], _HOLD_SECONDS)
    return bool(done) and not visiting.exception() and visiting.result().shelves[shelf].held


def launch(
    target: Target,
    program: KernelProgram,
    *,
    deployed: bool = False,
    first: Mapping[str, NDArray[Any]] | None = None,
) -> Launch:
    """`first` are the arrays that `store_inputs` is about to get."""
    return _launch(target, program, deployed=deployed, draft=False, first=first or {})


def launch_unreleased(target: Target, program: KernelProgram) -> Launch:
    """Run today's build, and leave the board's releases as they are."""
    return _launch(target, program, deployed=False, draft=True, first={})


def _launch(
    target: Target,
    program: KernelProgram,
    *,
    deployed: bool,
    draft: bool,
    first: Mapping[str, NDArray[Any]],
) -> Launch:
    attempts: list[tuple[Manifest, Inputs]] = []

    def serve(store: Store, deployment: Deployment) -> Command:
        old = deployed or deployment.held
        manifest = deployed_manifest(store, program) if old else program.manifest
        attempts.append((manifest, inputs := Inputs(store)))
        argv = [f"{deployment.folder}/{deployment.record.executable}", "--serve"]
        argv += ["--lock", store.lock, "--holder", holder(target, program.name)]
        argv += device_options(target, store)
        env = environment(target, deployment)
        return Command(deployment.folder, argv, env, inputs.foresee(first))

    store, deployment = bring_up(target, program, deployed=deployed, draft=draft, start=serve)
    return Launch(target, store, deployment, *attempts[-1])


def device_options(target: Target, store: Store) -> list[str]:
    """For a kernel program's executable."""
    options = ["--cache", f"{store.folder}/kernels"]
    options += ["--device", target.device] if target.device else []
    return [*options, "--allow-cpu"] if target.emulated else options


def holder(target: Target, program: str) -> str:
    """What another run is told while it waits for the GPU."""
    return f"{workstation_user()} ({target.project.root.name}: {program})"


def explain_start(target: Target, deployment: Deployment) -> list[Finding]:
    """The doctor's view of a release that did not start. The next deploy looks anew."""
    from crosskern.pipeline.doctoring import explain

    forget_prepared(target)
    binary = f"{deployment.folder}/{deployment.record.executable}"
    return explain(target, binary, deployment.record.api, environment(target, deployment))


def rollback(target: Target, program: Program) -> tuple[str, str]:
    """Switch to the nearest earlier release that is whole. Returns the names before and after."""
    shelf = shelf_of(program)
    with visit(target, [shelf]).result() as store:
        current = store.shelves[shelf].current or store.current(shelf)
        if not (earlier := store.earlier(shelf)):
            raise BadInput(
                f"'{program.name}' has no whole release before {current.name} on {target.address}",
                "nothing was changed; `keep_releases` under [deploy] says how many are kept",
            )
        store.go_back(shelf, earlier.name)
    return current.name, earlier.name


def undeploy(target: Target, programs: Sequence[str], *, all_projects: bool = False) -> Removed:
    """Remove the programs of these names; with none, all that this project has on the board."""
    forget_prepared(target)
    with visit(target, []).result() as store:
        return store.remove([f"programs/{name}" for name in programs], all_projects=all_projects)
