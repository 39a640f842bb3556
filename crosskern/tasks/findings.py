"""Findings as text and as an exit code."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from crosskern.errors import WrongResult

if TYPE_CHECKING:
    from crosskern.findings import Finding


def findings_text(findings: "Iterable[Finding]") -> str:
    lines = []
    for finding in findings:
        lines.append(f"{finding.severity} [{finding.code}] {finding.summary}")
        lines += (f"    {line}" for line in finding.evidence)
        lines += [f"    fix: {finding.fix}"] if finding.fix else []
    return "\n".join(lines)


def exit_code(findings: "Iterable[Finding]") -> int:
    return WrongResult.exit_code if any(each.severity == "error" for each in findings) else 0
