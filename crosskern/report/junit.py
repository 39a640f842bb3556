"""Test results as JUnit XML, for CI."""

from collections.abc import Iterable
from itertools import groupby
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from crosskern.places import write_if_changed
from crosskern.text import printable


class Entry(NamedTuple):
    board: str
    program: str
    name: str
    kind: str  # "passed", or the element that JUnit has for it: failure, error or skipped
    text: str
    seconds: float = 0


def write_junit(path: Path, entries: Iterable[Entry]) -> None:
    """One suite for each board."""
    listed = list(entries)
    root = ElementTree.Element("testsuites", _counts(listed))
    for board, group in groupby(listed, key=lambda entry: entry.board):
        cases = list(group)
        suite = ElementTree.SubElement(root, "testsuite", _counts(cases), name=_text(board))
        for entry in cases:
            case = ElementTree.SubElement(
                suite,
                "testcase",
                classname=_text(f"{board}.{entry.program}".rstrip(".")),
                name=_text(entry.name),
                time=f"{entry.seconds:.3f}",
            )
            if entry.kind != "passed":
                text = _text(entry.text)
                ElementTree.SubElement(case, entry.kind, message=text.split("\n")[0]).text = text
    ElementTree.indent(root)
    write_if_changed(path, ElementTree.tostring(root, "utf-8", xml_declaration=True) + b"\n")


def _counts(entries: list[Entry]) -> dict[str, str]:
    kinds = [entry.kind for entry in entries]
    return {
        "tests": str(len(kinds)),
        "failures": str(kinds.count("failure")),
        "errors": str(kinds.count("error")),
        "skipped": str(kinds.count("skipped")),
        "time": f"{sum(entry.seconds for entry in entries):.3f}",
    }


def _text(text: str) -> str:
    """XML cannot hold control characters at all."""
    return printable(text).replace("\ufffe", "?").replace("\uffff", "?")
