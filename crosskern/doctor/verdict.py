"""What the board's loader said when it was asked to bind a program."""

import re
from typing import NamedTuple

from crosskern.doctor.facts import Trial

_GLIBC_SYMBOL = re.compile(r"undefined symbol: ([^\s,]+)[^\t\n]*\t\((.*)\)")
_MUSL_SYMBOL = re.compile(r"Error relocating (.*): (\S+): symbol not found")
_LOADED = re.compile(r"\t(.+) => (.+) \(0x[0-9a-f]+\)")
_HARMLESS = re.compile(r"\t.*\(0x[0-9a-f]+\)|.*no version information available|.*weak version")


class Verdict(NamedTuple):
    loaded: dict[str, str]  # the path for each name
    undefined: dict[str, list[str]]  # symbols, by the file that wants them
    complaints: list[str]  # all else that is wrong


def read_verdict(trial: Trial) -> Verdict:
    verdict = Verdict({}, {}, [])
    for line in filter(str.strip, trial.output.split("\n")):
        if found := _LOADED.fullmatch(line):
            verdict.loaded[found[1]] = found[2]
        elif found := _GLIBC_SYMBOL.search(line):
            verdict.undefined.setdefault(found[2], []).append(found[1])
        elif found := _MUSL_SYMBOL.match(line):
            verdict.undefined.setdefault(found[1], []).append(found[2])
        elif not _HARMLESS.match(line) and "cannot be preloaded" not in line:
            verdict.complaints.append(line.strip())
    if trial.status and not verdict.complaints and not verdict.undefined:
        verdict.complaints.append(f"the loader ended with status {trial.status}")
    return verdict
