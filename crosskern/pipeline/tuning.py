"""`tune`: search a program's [tune] values on the board, and keep the best that is right."""

import re
import time
from collections.abc import Iterator, Mapping
from contextlib import closing
from pathlib import Path

from msgspec import Struct
from xxhash import xxh3_128_hexdigest

from crosskern.build.kernel_source import kernel_source
from crosskern.build.stamp import digest, digest_of_files
from crosskern.errors import BadInput, Unreachable
from crosskern.pipeline.running import Runner
from crosskern.pipeline.testing import try_cases
from crosskern.pipeline.trying import Trier
from crosskern.program.job import Device, Job
from crosskern.progress import log, working
from crosskern.tuning import winners
from crosskern.tuning.journal import Journal, Tried
from crosskern.tuning.space import Guide, Space, Tune
from crosskern.tuning.spread import Spread
from crosskern.validate.reference import Reference

SEARCH_SHARE = 0.9  # of the budget; the rest is for the final between the best few
FINALISTS = 4
FINAL_ROUNDS = 3
MOST_OVERTIME_CANDIDATES = 8  # whose cases are run once the budget is spent
LEAST_GAIN = 0.02  # over the present values, below which they stay
SMALL_SPACE = 32  # configurations left, which are not worth a model


class Tuned(Struct, frozen=True):
    """`best` is None if nothing was right, and `present` if the values built in are not."""

    device: Device
    size: int
    tried: list[Tried]
    resumed: int
    excluded: int  # by the constraints and the profile's limits, of those that were reached
    complete: bool
    guided: bool
    seconds: float  # of the search alone
    present: Tried | None
    best: Tried | None
    file: Path | None


def tune(runner: Runner, jobs: list[Job], *, budget: float, timeout: float, fresh: bool) -> Tuned:
    """The runner's own tune values stay as they are, and the rest are searched."""
    target, program = runner.target, runner.program
    if not Reference(program).can_judge:
        raise BadInput(
            f"'{program.name}' has no reference, and only values that validate can win",
            "write cases() and reference() in its reference.py",
        )
    device = runner.device
    began = time.monotonic()  # a first build, or an emulator's boot, is no part of the search
    text = " ".join(
        (kernel_source(program, device.api).text, *program.manifest.options[device.api])
    )
    space = Space(_choices(runner), set(re.findall(r"\w+", text)))
    name = f"{program.name}.{device.api}.{digest(target.address, device.name)}.jsonl"
    path = target.project.private_folder / "tuning" / target.board.name / name
    with (
        closing(Journal(path, _subject(runner, jobs, text), fresh=fresh)) as journal,
        closing(Trier(runner, space, jobs, timeout, budget)) as trier,
    ):
        search = _Search(runner, space, trier, journal, began + budget * SEARCH_SHARE)
        search.run()
        best, present = search.final(timeout or 60)
        if search.complete:
            journal.discard()
    file = None
    if best and not target.emulated:
        file = winners.save(target.project, program.name, target.board.name, device, best.values)
    return Tuned(
        device,
        space.size,
        list(search.tried.values()),
        len(journal.earlier),
        len(search.excluded),
        search.complete,
        search.guide is not None,
        search.seconds,
        present,
        best,
        file,
    )


def _choices(runner: Runner) -> Mapping[str, tuple[int, ...]]:
    listed = runner.program.manifest.tune
    for name, value in runner.tune.items():
        if value not in listed[name]:
            raise BadInput(f"[tune] does not list {name} = {value}", "add it to the list")
    return listed | {name: (value,) for name, value in runner.tune.items()}


def _subject(runner: Runner, jobs: list[Job], text: str) -> str:
    program, device = runner.program, runner.device
    data = [(job.values, [xxh3_128_hexdigest(a.data) for a in job.arrays.values()]) for job in jobs]
    files = digest_of_files([program.manifest.path, *Reference(program).script.files])
    return digest(text, files, data, device.name, device.driver, runner.tune)


class _Search:
    """All in order while that fits the time, and else as the guide proposes."""

    def __init__(
        self, runner: Runner, space: Space, trier: Trier, journal: Journal, deadline: float
    ) -> None:
        self._runner, self._space, self._trier = runner, space, trier
        self._journal, self._deadline = journal, deadline
        self._present = runner.tune_values
        self.tried = {space.key(each.values): each for each in journal.earlier}
        self.excluded: set[tuple[int, ...]] = set()
        self.guide: Guide | None = None
        self.seconds = 0.0

    @property
    def complete(self) -> bool:
        return not self._left

    @property
    def _left(self) -> int:
        return self._space.size - len(self.tried) - len(self.excluded)

    @property
    def _in_time(self) -> bool:
        return time.monotonic() < self._deadline

    def run(self) -> None:
        began, name = time.monotonic(), self._runner.program.name
        if self.tried:
            log.info("resuming: %d configurations of %s are done", len(self.tried), name)
        try:
            with working(f"tuning {name}", self._space.size, "configurations") as advance:
                for tune in self._proposals():
                    left = self._left
                    self._record(self._trier(tune))
                    advance(left - self._left)
        except (KeyboardInterrupt, Unreachable):
            log.info("%d configurations are done; the same command goes on", len(self.tried))
            raise
        self.seconds = time.monotonic() - began

    def _record(self, tried: Tried) -> None:
        self.tried[self._space.key(tried.values)] = tried
        self._journal.add(tried)
        log.debug("%s", tried)
        if self.guide:
            self.guide.tell(tried.values, _cost(tried))

    def _proposals(self) -> Iterator[Tune]:
        if self._is_open(self._present):
            yield self._present
        began, left, done = time.monotonic(), self._left, len(self.tried)
        for tune in self._trier.ahead(self._open(self._space.in_order())):
            spent, remaining = time.monotonic() - began, self._deadline - time.monotonic()
            if remaining <= 0:
                return
            # The pace is judged once a few were tried and a twentieth of the time has gone.
            judged = len(self.tried) - done >= 3 and spent > remaining / 20
            too_slow = spent * self._left > remaining * (left - self._left)
            if judged and too_slow and self._left > SMALL_SPACE:
                break
            yield tune
        if not self.complete:
            yield from self._guided()

    def _guided(self) -> Iterator[Tune]:
        if not self._in_time:
            return
        guide = self.guide = Guide(self._space)
        for tried in self.tried.values():
            guide.tell(tried.values, _cost(tried))
        scattered = self._open(self._space.scattered())
        # What was tried in order lies in one corner, so the first few are from all over.
        for count in range(self._space.size):
            proposed = guide.propose(self._is_open) if count >= 8 else None
            if not self._in_time or not (tune := proposed or next(scattered, None)):
                return
            yield tune

    def _open(self, tunes: Iterator[Tune]) -> Iterator[Tune]:
        passed = 0
        for tune in tunes:
            if self._is_open(tune):
                passed = 0
                yield tune
            elif not self._in_time or ((passed := passed + 1) > 20_000 and not self.guide):
                return

    def _is_open(self, tune: Tune) -> bool:
        key, runner = self._space.key(tune), self._runner
        if key in self.tried or key in self.excluded:
            return False
        api = runner.target.api_for(runner.program)
        if reason := winners.misfit(runner.program.manifest, runner.target.board, api, tune):
            log.debug("%s is left out: %s", tune, reason)
            self.excluded.add(key)
        return not reason

    def final(self, timeout: float) -> tuple[Tried | None, Tried | None]:
        """The best that passes every case, and the present values, both timed afresh."""
        ranked = sorted((each for each in self.tried.values() if each.status == "fine"), key=_cost)
        present = next((each for each in ranked if each.values == self._present), None)
        close = [each for each in ranked[:FINALISTS] if each.seconds <= 1.5 * ranked[0].seconds]
        field = [*close, *([present] if present and present not in close else [])]
        spreads = dict(zip(map(id, field), self._race(field), strict=True))

        def rank(each: Tried) -> tuple[int, float]:
            """Finalists that surely beat the present values, others that did, those, the rest."""
            own = spreads.get(id(each))
            if each is present:
                return 2, 0
            if own:
                beats = not present or spreads[id(present)].exceeds(own, LEAST_GAIN)
                return (0 if beats else 3), own.median
            # The search timed this one only, so it must beat both of the present values' times.
            bar = min(present.seconds, retimed(present).seconds) if present else float("inf")
            beats = each.seconds * (1 + 5 * LEAST_GAIN) < bar
            return (1 if beats else 3), each.seconds

        def retimed(each: Tried) -> Tried:
            own = spreads.get(id(each))
            return Tried(each.values, "fine", own.median) if own else each

        for place, candidate in enumerate(sorted(ranked, key=rank)):
            if place >= MOST_OVERTIME_CANDIDATES and not self._in_time and candidate is not present:
                continue
            if not (reason := self._fault(candidate.values, timeout)):
                return retimed(candidate), present and retimed(present)
            self._record(Tried(candidate.values, "wrong", reason=reason))
            present = None if candidate is present else present
        return None, None

    def _race(self, field: list[Tried]) -> list[Spread]:
        """In turns, as the clock and the temperature drift during a search."""
        times: list[list[float]] = [[] for _ in field]
        for _ in range(FINAL_ROUNDS if len(field) > 1 else 0):
            for each, own in zip(field, times, strict=True):
                own += self._trier.times(each.values, 5 if each.seconds < 0.05 else 1)
        return [Spread.of(own or [each.seconds]) for each, own in zip(field, times, strict=True)]

    def _fault(self, tune: Tune, timeout: float) -> str:
        runner, pinned = self._runner, self._runner.tune
        try:
            _ = runner.session
            runner.configure(tune)
            for trial in try_cases(runner, timeout=timeout):
                if isinstance(trial.error, Unreachable):
                    raise trial.error
                if trial.status == "failed":
                    return f"case {trial.number}: {trial.text.partition(chr(10))[0]}"
        finally:
            runner.tune = pinned  # so that the next `configure` loads its values, whatever they are
        return ""


def _cost(tried: Tried) -> float:
    return tried.seconds if tried.status == "fine" else float("inf")
