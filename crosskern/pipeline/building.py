"""Build a target's programs: once for a command line, and once for boards that are alike."""

import filecmp
import shutil
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from crosskern.artifact import Artifact
from crosskern.board import Api, Board
from crosskern.build.builder import Builder, Order
from crosskern.errors import CrosskernError
from crosskern.pipeline import tuned
from crosskern.pipeline.target import Target
from crosskern.places import replacing
from crosskern.program.kinds import KernelProgram
from crosskern.project import Program

FLEET = "fleet"  # the workspace keeps the names of a command's boards under this key

_Key = tuple[Program, Api, tuple[tuple[str, int], ...]]


class _Builds:
    """One board's results. A program that is read again is a new object, and so is built again."""

    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self._done: dict[_Key, Artifact | CrosskernError] = {}
        self._lock = threading.Lock()

    def get(self, orders: Sequence[Order]) -> list[Artifact | CrosskernError]:
        keys = [(order.program, order.api, tuple(order.tune.items())) for order in orders]
        with self._lock:
            missing = {k: o for k, o in zip(keys, orders, strict=True) if k not in self._done}
            if missing:
                # What was in those folders is about to be replaced.
                folders = {(program.name, api) for program, api, _ in missing}
                self._done = {
                    k: v for k, v in self._done.items() if (k[0].name, k[1]) not in folders
                }
                self._done |= zip(missing, self.builder.build([*missing.values()]), strict=True)
            return [self._done[key] for key in keys]


def build(target: Target, program: Program) -> Artifact:
    """Up to date and audited."""
    (built,) = _build(target, [_order(target, program)])
    if isinstance(built, CrosskernError):
        raise built
    return built


def was_built(target: Target, program: Program) -> bool:
    """Whether a build would only take up edits."""
    return builder(target).folder_for(program, target.api_for(program)).is_dir()


def build_all(target: Target, programs: Sequence[Program]) -> None:
    """Build side by side. `build` then gives each one's result, or raises its error, at once."""
    orders = []
    for program in programs:
        try:
            orders.append(_order(target, program))
        except CrosskernError:
            continue
    _build(target, orders)


def render(target: Target, program: Program) -> list[Path]:
    return builder(target).render(_order(target, program))


def tool(target: Target, name: str, board: Board | None = None) -> Path:
    """One of host_src/tools/, for the target's profile or for another `board`."""
    chosen = Builder(target.project, board) if board else builder(target)
    return target.workspace.keep(("tool", name, chosen.choice.key), lambda: chosen.tool(name))


def kernel_code(target: Target, program: KernelProgram, tune: Mapping[str, int]) -> bytes:
    """What a job brings to replace the built-in kernels."""
    from crosskern.build.kernel_program import kernels

    return kernels(builder(target), program, target.api_for(program), tune).code


def tune_values(target: Target, program: Program) -> dict[str, int]:
    """The board's saved winner, or else the defaults."""
    return tuned.for_build(target, program) if isinstance(program, KernelProgram) else {}


def forget(target: Target) -> None:
    """Look at the files again on the next build."""
    for name in (target.board.name, _leader(target).name):
        target.workspace.drop(("builds", name))


def sysroot(target: Target) -> Path | None:
    """The profile's, its SDK's or the pulled one, with its links mended."""
    return builder(target).toolchain().overlay


def library_folders(target: Target) -> list[Path]:
    """Where the toolchain finds libraries, such as its own libstdc++."""
    from crosskern.build.compilers import own_library_folders

    toolchain = builder(target).toolchain()
    return [*toolchain.library_folders, *own_library_folders(toolchain)]


def builder(target: Target) -> Builder:
    return _builds(target, target.board).builder


def _builds(target: Target, board: Board) -> _Builds:
    return target.workspace.keep(
        ("builds", board.name, *([] if board.name else [board.arch])),
        lambda: _Builds(Builder(target.project, board)),
    )


def _order(target: Target, program: Program) -> Order:
    return Order(program, target.api_for(program), tune_values(target, program))


def _build(target: Target, orders: list[Order]) -> list[Artifact | CrosskernError]:
    own, leader = _builds(target, target.board), _builds(target, _leader(target))
    shared = [order for order in orders if leader is not own and _can_share(target, order)]
    done: dict[Program, Artifact | CrosskernError] = {}
    for (program, api, _), built in zip(shared, leader.get(shared), strict=True):
        if isinstance(built, Artifact):
            built = _copied(built, leader.builder.folder, own.builder.folder)
        else:
            shutil.rmtree(own.builder.folder_for(program, api), ignore_errors=True)
        done[program] = built
    rest = [order for order in orders if order.program not in done]
    done |= zip((order.program for order in rest), own.get(rest), strict=True)
    return [done[order.program] for order in orders]


def _can_share(target: Target, order: Order) -> bool:
    """A user's template can read all of a profile, and a board may have tuned its own values."""
    program = order.program
    if isinstance(program, KernelProgram):
        bundled_only = len(target.project.folders("templates")) == 1
        return bundled_only and order.tune == program.manifest.default_tune
    return not program.templates


def _leader(target: Target) -> Board:
    """The first board of the fleet that needs the same binaries."""
    workspace, names = target.workspace, tuple(target.workspace.get(FLEET) or ())
    if target.board.name not in names:
        return target.board

    def leaders() -> dict[str, Board]:
        first: dict[str, Board] = {}
        for name in names:
            try:
                board = target.project.board(name)
                first.setdefault(_builds(target, board).builder.choice.key, board)
            except CrosskernError:
                continue
        return first

    return workspace.keep(("leaders", names), leaders).get(builder(target).choice.key, target.board)


def _copied(built: Artifact, source: Path, folder: Path) -> Artifact:
    def copy(path: Path) -> Path:
        if not path.is_relative_to(source):
            return path
        own = folder / path.relative_to(source)
        if not (own.is_file() and filecmp.cmp(path, own)):
            with replacing(own) as draft:
                shutil.copy2(path, draft)
        return own

    return replace(
        built,
        executable=copy(built.executable),
        files={name: copy(path) for name, path in built.files.items()},
        libraries=tuple(map(copy, built.libraries)),
    )
