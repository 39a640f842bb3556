"""The `test` task."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from crosskern.errors import BadInput, BuildFailed, Unreachable
from crosskern.tasks.command import program_task
from crosskern.tasks.flags import pairs
from crosskern.tasks.outcome import Outcome, Record
from crosskern.tasks.running import Timeout, prepare, refuse_inputs

if TYPE_CHECKING:
    from crosskern.pipeline.target import Target
    from crosskern.pipeline.testing import Trial
    from crosskern.program.job import Device
    from crosskern.project import Program
    from crosskern.report.junit import Entry


def _write_junit(records: list[Record], flags: dict[str, Any]) -> None:
    if flags.get("junit"):
        from crosskern.report.junit import write_junit

        write_junit(Path(flags["junit"]).expanduser(), _entries(records))


def _entries(records: list[Record]) -> Iterator["Entry"]:
    """Also of what failed before `test` got its turn, so that a dead board shows in CI."""
    from crosskern.report.junit import Entry

    for record in records:
        outcome, board = record.outcome, record.board or ""
        cases = outcome.fields.get("cases", ()) if record.task == "test" else ()
        for case in cases:
            kind = {0: case["status"], 1: "failure"}.get(case["exit_code"], "error")
            name = f"case {case['case']}" + " (emulated)" * outcome.fields["emulated"]
            yield Entry(board, record.program, name, kind, case["text"], case["seconds"])
        if outcome.exit_code and not any(case["exit_code"] for case in cases):
            yield Entry(board, record.program, record.task, "error", record.as_json()["error"])


@program_task(
    example="invoke test --board local --junit tests.xml", before=prepare, after=_write_junit
)
def test(
    target: "Target",
    program: "Program",
    *,
    junit: Annotated[str, "Also write the results as JUnit XML, as tests.xml."] = "",
    set: Annotated[Sequence[str], "A tune value, as GROUP=128."] = (),
    seed: Annotated[int, "The seed for the cases' random data, as 7. Default 0."] = 0,
    case: Annotated[int, "Only the case of this number, as 2."] = 0,
    repeat: Annotated[int, "Runs of each case, to expose results that vary, as 20. Default 3."] = 3,
    timeout: Timeout = 60,
    report: Annotated[bool, "Write report.html for cases that pass too."] = False,
) -> Outcome:
    """Run and validate every case of each program, with guarded buffers."""
    import shutil

    from crosskern.pipeline.running import Runner
    from crosskern.pipeline.testing import try_cases, try_custom
    from crosskern.pipeline.work import take_tune
    from crosskern.program.kinds import KernelProgram

    folder = target.project.root / "results" / target.board.name / f"{program.name}.test"
    shutil.rmtree(folder, ignore_errors=True)
    tally = _Tally(target, program, folder, seed, report, set)
    if isinstance(program, KernelProgram):
        with Runner(target, program) as runner:
            for name in take_tune(runner, pairs("set", set)):
                raise BadInput(f"'{name}' is not in [tune]", "the cases set every other value")
            for trial in try_cases(runner, seed=seed, only=case, repeat=repeat, timeout=timeout):
                tally.add(trial, runner.device if runner.alive else None)
    else:
        refuse_inputs(program, set)
        for trial in try_custom(target, program, folder, timeout):
            tally.add(trial, None)
    return tally.outcome()


class _Tally:
    """Keeps the words of each case and lets its data go."""

    def __init__(
        self,
        target: "Target",
        program: "Program",
        folder: Path,
        seed: int,
        report: bool,
        tune: Sequence[str],
    ) -> None:
        self._target, self._program, self._folder = target, program, folder
        self._seed, self._report, self._tune = seed, report, tune
        self._cases: list[dict[str, Any]] = []
        self._lines: list[str] = []
        self._errors: dict[str, int] = {}  # the first case that each one stopped
        self._device: Device | None = None
        self._digest = 0

    def add(self, trial: "Trial", device: "Device | None") -> None:
        from crosskern.tasks.verdicts import verdict_fields, with_report

        self._device = self._device or device
        if isinstance(trial.error, BuildFailed | Unreachable) or (trial.error and not self._device):
            raise trial.error  # no fault of this case
        self._digest ^= trial.digest
        first_failure = trial.exit_code and not any(case["exit_code"] for case in self._cases)
        told = Outcome(f"case {trial.number} {trial.status}: {trial.text}")
        if judged := trial.judged:
            told = told._replace(fields=verdict_fields(judged))
            if self._report or first_failure:
                folder, note = self._folder / f"case-{trial.number}", f"seed {self._seed}"
                told = with_report(told, self._target, self._program, judged, folder, [note])
        text = told.text + (f"\nrerun: {self._rerun(trial.number)}" if trial.exit_code else "")
        alone = judged and judged.verdict.opinion and not self._lines
        if same := trial.error and self._errors.get(trial.text):
            self._lines.append(f"  case {trial.number} failed in the same way as case {same}")
        elif trial.status != "passed" or self._report or alone:
            self._lines.append("  " + text.replace("\n", "\n    "))
        if trial.error:
            self._errors.setdefault(trial.text, trial.number)
        ending = {"exit_code": trial.exit_code, "seconds": trial.seconds, "text": text}
        self._cases.append({"case": trial.number, "status": trial.status, **ending, **told.fields})

    def outcome(self) -> Outcome:
        from crosskern.tasks.verdicts import place, suspects

        target, device, name = self._target, self._device, self._program.name
        statuses = [case["status"] for case in self._cases]
        if set(statuses) == {"skipped"}:
            raise BadInput(f"every case of '{name}' is large", "add a small one for the emulator")
        counts = ", ".join(f"{statuses.count(s)} {s}" for s in dict.fromkeys(statuses))
        where = place(
            target.board.name,
            device.name if device else None,
            target.api_for(self._program),
            target.emulated,
        )
        fields: dict[str, Any] = {"seed": self._seed, "cases": self._cases}
        if self._digest:
            fields["digest"] = f"{self._digest:08x}"
        if device:
            fields |= {"device": device.name, "driver": device.driver}
        exit_code = max(case["exit_code"] for case in self._cases)
        lines = [f"{name}{where}: {counts}", *self._lines]
        if any(case["exit_code"] in (1, 5) for case in self._cases):
            lines += suspects(target, self._program)
        return Outcome("\n".join(lines), fields, exit_code)

    def _rerun(self, number: int) -> str:
        import shlex

        target = self._target
        chosen = {
            "board": target.board.name,
            "api": target.api,
            "device": target.device,
            "program": self._program.name,
            "seed": str(self._seed),
            "case": str(number),
        }
        words = (word for flag, value in chosen.items() if value for word in (f"--{flag}", value))
        tune = (word for setting in self._tune for word in ("--set", setting))
        return shlex.join(["invoke", "test", *words, *tune])
