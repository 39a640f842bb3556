"""Run a custom program, or any deployed executable, under the supervisor."""

import re
import zlib
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from crosskern.errors import CrosskernError, ProgramFailed, TimedOut
from crosskern.pipeline.deploying import bring_up, explain_start, holder
from crosskern.pipeline.releasing import Deployment, environment
from crosskern.pipeline.target import Target
from crosskern.program.custom import CustomProgram
from crosskern.progress import log
from crosskern.remote.collecting import collect
from crosskern.remote.release import SENT, SUPERVISOR
from crosskern.remote.store import Command, Store
from crosskern.remote.supervised import (
    EXITED,
    SIGNALLED,
    NotStarted,
    Supervised,
    crash,
    signal_name,
    supervisor_arguments,
)
from crosskern.transport import Sink

MOST_OUTPUT = 64 << 20
_LOADER_SPEAKS = re.compile(
    rb"error while loading shared|symbol lookup error|version `\S+' not found|Error (load|reloc)"
)


class Ended(Struct, frozen=True):
    """`status` is 128+N after signal N. `error` is set unless the program exited with 0."""

    status: int
    signal: str = ""
    collected: tuple[Path, ...] = ()
    error: CrosskernError | None = None


class CustomResult(Struct, frozen=True):
    stdout: str
    folder: Path
    status: int
    release: str = ""
    collected: tuple[Path, ...] = ()

    def digest(self) -> int:
        """For comparing boards: of the collected files, or with none, of what it printed."""
        running = 0
        for path in sorted(self.collected) or [self.folder / "stdout.txt"]:
            with path.open("rb") as stream:
                while piece := stream.read(1 << 20):
                    running = zlib.crc32(piece, running)
        return running


def supervise(
    target: Target,
    store: Store,
    deployment: Deployment,
    argv: Sequence[str],
    *,
    timeout: float | None,
    env: Mapping[str, str] = {},
    collecting: bool = False,
    locked: bool = True,
) -> Command:
    choice = {"CROSSKERN_DEVICE": target.device} if target.device else {}
    choice |= {"CROSSKERN_ALLOW_CPU": "1"} if target.emulated else {}
    arguments = supervisor_arguments(
        f"{store.folder}/work",
        argv,
        sent=f"{deployment.folder}/{SENT}",
        lock=store.lock if locked else "",
        holder=holder(target, deployment.record.executable),
        env={**environment(target, deployment), **choice, **env},
        timeout=timeout,
        collect=collecting,
    )
    return Command(deployment.folder, [f"{deployment.folder}/{SUPERVISOR}", *arguments])


def follow(
    target: Target,
    store: Store,
    deployment: Deployment,
    *,
    stdout: Sink,
    stderr: Sink,
    timeout: float | None,
    stdin: int | None = None,
    patterns: Sequence[str] = (),
    folder: Path = Path(),
    reserved: Collection[str] = (),
    debug_flags: Sequence[str] = (),
) -> Ended:
    """See a supervised program to its end, and collect its files even if it failed."""
    name, last_words = deployment.record.executable, bytearray()

    def overhear(data: bytes) -> None:
        last_words[:] = (last_words + data)[-4096:]
        stderr(data)

    def waiting(other: str) -> None:
        log.info("waiting for the GPU, which is held by %s", other)

    try:
        with Supervised(store.conversation.process) as run:
            how, number = run.follow(stdout, overhear, waiting, stdin=stdin, timeout=timeout)
            collected = tuple(collect(run, patterns, folder, reserved)) if patterns else ()
    except NotStarted as error:
        raise with_findings(target, deployment, error) from None
    if how == SIGNALLED:
        died = crash(name, number, target.board.name, debug_flags)
        return Ended(min(128 + number, 255), signal_name(number), collected, died)
    if how != EXITED:
        late = TimedOut(
            f"{name} took more than {timeout or 0:g} s, and was stopped", "raise --timeout"
        )
        return Ended(124, "", collected, late)
    if not number:
        return Ended(0, "", collected)
    failure = ProgramFailed(f"{name} exited with status {number}")
    if _LOADER_SPEAKS.search(last_words):
        failure = with_findings(target, deployment, failure)
    return Ended(number, "", collected, failure)


def with_findings(target: Target, deployment: Deployment, error: ProgramFailed) -> ProgramFailed:
    found = [each for each in explain_start(target, deployment) if each.severity == "error"]
    detail = "\n".join(f"{each.summary}\n  {each.fix}" for each in found)
    return ProgramFailed(error.message, "" if found else "run `invoke doctor`", detail=detail)


def run_custom(
    target: Target,
    program: CustomProgram,
    folder: Path,
    *,
    timeout: float | None,
    deployed: bool = False,
    draft: bool = False,
    on_output: Callable[[bytes, bool], None] = lambda data, is_stderr: None,
) -> CustomResult:
    """Fill `folder` with stdout.txt and the collected files. Raises unless the status is 0."""

    def start(store: Store, deployment: Deployment) -> Command:
        record = deployment.record
        argv = [f"{deployment.folder}/{record.executable}", *record.args]
        return supervise(
            target, store, deployment, argv, timeout=timeout, collecting=bool(record.collect)
        )

    def save(data: bytes) -> None:
        if stream.tell() + len(data) > MOST_OUTPUT:
            raise ProgramFailed(
                f"{program.name} printed more than the limit of {MOST_OUTPUT >> 20} MiB",
                "let it write a file, and name that under `collect` in its program.toml",
            )
        stream.write(data)
        on_output(data, False)

    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "stdout.txt").open("w+b") as stream:
        store, deployment = bring_up(target, program, deployed=deployed, draft=draft, start=start)
        ended = follow(
            target,
            store,
            deployment,
            stdout=save,
            stderr=lambda data: on_output(data, True),
            timeout=timeout,
            patterns=deployment.record.collect,
            folder=folder,
            reserved=("stdout.txt", "result.json"),
            debug_flags=("--program", program.name),
        )
        if ended.error:
            raise ended.error
        stream.seek(0)
        text = stream.read().decode(errors="replace")
    return CustomResult(text, folder, ended.status, deployment.release, ended.collected)
