"""Tables of numbers, as spreadsheets, loggers and people write them."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import TextIO

import numpy as np

from crosskern.data.arrays import Array, exact
from crosskern.errors import BadInput
from crosskern.places import shown
from crosskern.program.manifest import Buffer
from crosskern.progress import log

MOST_LINE = 1 << 22  # characters
BLOCK = 1 << 18  # characters parsed at a time. The first block decides the layout.
SEPARATORS = ("\t", ";", "|", ",", " ")

Line = tuple[int, str]

_NUMBER = re.compile(
    r"[-+\u2212]?(?:(?:\d+(?:[.,]\d+)*\.?|\.\d+)(?:e[-+]?\d+)?|nan|inf|infinity)|0x[\da-f]+|true|false",
    re.IGNORECASE,
)
_GROUPED = re.compile(r"[-+\u2212]?[1-9]\d{0,2}(?:,\d{3})+")
_SPOILT = re.compile(r"[-+.]?\d\S*|#\S+|n/?a|null|none|-+|\?", re.IGNORECASE)  # no heading
_BLANK = ' \t\n\xa0,;|"\x1a'


def read_table(path: Path, buffer: Buffer) -> Array:
    """Titles, headings and empty rows are passed over. Any other non-number is an error."""
    if len(buffer.shape) > 2:
        raise BadInput(f"a table does not fit '{buffer.name}', {buffer.type}", "save it as .npy")
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        blocks = _blocks(file, path)
        head = next(blocks, [])
        layout = _Layout(path, buffer, head)
        parts = [layout.parse(block) for block in chain([head[layout.start :]], blocks)]
    table = np.concatenate(parts)
    if len(buffer.shape) == 2:
        return table
    if 1 not in table.shape:
        commas = "; if those are decimal commas, save it with points" * (layout.separator == ",")
        raise BadInput(
            f"the table has {table.shape[1]} columns, and '{buffer.name}' is {buffer.type}",
            f"keep one column or one row{commas}",
        )
    return table.reshape(-1)


def _blocks(file: TextIO, path: Path) -> Iterator[list[Line]]:
    block: list[Line] = []
    size = 0
    for number, text in enumerate(iter(lambda: file.readline(MOST_LINE), ""), 1):
        if len(text) == MOST_LINE:
            raise BadInput(
                f"the line reaches the limit of {MOST_LINE:,} characters",
                "put one value on each line, or save it as .npy",
                where=f"{shown(path)}:{number}",
            )
        if "\0" in text:
            raise BadInput("the file is not UTF-8 text", "save it as CSV in UTF-8")
        if text.strip(_BLANK) and not text.startswith("# "):
            block.append((number, text))
            size += len(text)
        if size > BLOCK and len(block) > 2:
            yield block
            block, size = [], 0
    if block:
        yield block


def _cells(text: str, separator: str) -> list[str]:
    if '"' in text:
        with suppress(csv.Error):
            cells = next(
                csv.reader([text.strip(" \n")], delimiter=separator, skipinitialspace=True)
            )
            return [cell.strip() for cell in cells]
    return text.split() if separator == " " else [cell.strip() for cell in text.split(separator)]


def _all_numbers(cells: list[str]) -> bool:
    return all(_NUMBER.fullmatch(cell) for cell in cells if cell)


def _separator(head: list[Line]) -> str:
    """The one that turns most lines into numbers; failing that, the most usual."""
    sample = [text.strip(" \n") for _, text in head[:50] + head[-50:]]
    votes: Counter[str] = Counter()
    for text in sample:
        present = [each for each in SEPARATORS if each in text or each == " "]
        fitting = [each for each in present if _all_numbers(_cells(text, each))]
        if fitting and fitting[0] in text:
            votes[fitting[0]] += len(sample)
        else:
            votes[present[0]] += 1
    return max(SEPARATORS, key=lambda each: votes[each])


class _Layout:
    def __init__(self, path: Path, buffer: Buffer, head: list[Line]) -> None:
        self.path, self.buffer = path, buffer
        self.separator = _separator(head)
        rows = [_cells(text, self.separator) for _, text in head[:1000]]
        self.start = self._first_row(rows)
        self.first_line, first = head[self.start][0], rows[self.start]
        filled = [column for column, cell in enumerate(first) if cell] or [0]
        self.left, self.right = filled[0], filled[-1] + 1
        # pandas numbers the rows in a column with no heading.
        heading = rows[self.start - 1] if self.start else []
        numbered = all(row[0] == str(i) for i, row in enumerate(rows[self.start :]))
        self.indexed = numbered and len(heading) == len(first) > 1 and not heading[0]
        if self.indexed:
            log.info(f"{shown(path)}: the first column numbers the rows, and is left out")
        elif not self.start and len(first) > 2 and first == list(map(str, range(len(first)))):
            log.info(f"{shown(path)}: the first row, 0, 1, 2..., is read as data, not as headings")
        self.decimal_comma = self._has_decimal_commas(head[self.start :], rows[self.start :])

    def _first_row(self, rows: list[list[str]]) -> int:
        def is_data(row: list[str]) -> bool:
            filled = [cell for cell in row if cell]
            return any(map(_NUMBER.fullmatch, filled)) or all(map(_SPOILT.fullmatch, filled))

        def width(row: list[str]) -> int:
            return sum(map(bool, row))

        start = next((i for i, row in enumerate(rows) if _all_numbers(row)), None)
        if start is None:  # a column of text: start where the error names it
            start = next((i for i in reversed(range(len(rows))) if is_data(rows[i])), None)
        if start is None:
            raise BadInput("the table has no numbers")
        row, following = rows[start], rows[start + 1 : start + 2]
        if following and following[0][0] == "0" and row == ["", *map(str, range(len(row) - 1))]:
            return start + 1
        # A first row with a slip in it is an error, not a title.
        while start and is_data(above := rows[start - 1]):
            if width(above) != width(row) and not (
                width(above) > 1 and _NUMBER.fullmatch(above[0])
            ):
                break
            start -= 1
        return start

    def _has_decimal_commas(self, lines: list[Line], rows: list[list[str]]) -> bool:
        found = [
            (number, cell)
            for (number, _), row in zip(lines, rows, strict=False)
            for cell in row
            if "," in cell and _NUMBER.fullmatch(cell)
        ]
        if found and all(_GROUPED.fullmatch(cell) for _, cell in found):
            raise BadInput(
                f"the comma in '{found[0][1]}' may mark decimals or thousands",
                "save the table with decimal points and no thousands separators",
                where=f"{shown(self.path)}:{found[0][0]}",
            )
        return any(cell.count(",") == 1 and "." not in cell for _, cell in found)

    def parse(self, block: list[Line]) -> Array:
        with suppress(ValueError, BadInput):
            return self._quickly([text for _, text in block])
        rows = [self._row(number, text) for number, text in block]
        return np.array(rows, self.buffer.element.dtype)

    def _quickly(self, lines: list[str]) -> Array:
        """numpy's parser, for a block with nothing in it that could be misread."""
        lines = [line.rstrip(" \n" + self.separator) for line in lines]
        if self.decimal_comma:
            lines = [line.replace(".", "?").replace(",", ".") for line in lines]
        if self.left or (self.decimal_comma and self.separator == ","):
            raise ValueError
        separator = self.separator.strip(" ") or None
        table = np.loadtxt(lines, delimiter=separator, comments=None, quotechar='"', ndmin=2)
        most = np.inf if self.buffer.element.is_float else 2.0**53
        if table.shape != (len(lines), self.right) or (np.abs(table) >= most).any():
            raise ValueError
        return exact(table[:, self.indexed :], self.buffer)

    def _row(self, number: int, text: str) -> list[int | float]:
        cells = _cells(text, self.separator)
        try:
            if any(cells[: self.left]) or any(cells[self.right :]) or len(cells) < self.right:
                raise BadInput(
                    f"the row has {sum(map(bool, cells))} values, and the first row, on line "
                    f"{self.first_line}, has {self.right - self.left}",
                    "give every row the same columns",
                )
            return [
                self._value(cells[i], i + 1) for i in range(self.left + self.indexed, self.right)
            ]
        except BadInput as error:
            error.where = f"{shown(self.path)}:{number}"
            raise

    def _value(self, cell: str, column: int) -> int | float:
        if not cell:
            raise BadInput(f"column {column} is empty", "fill it in; nan stands for no value")
        if not _NUMBER.fullmatch(cell):
            raise BadInput(
                f"{cell[:40]!r} in column {column} is not a number",
                "write a plain number or nan there, or remove the row or column",
            )
        if ("." if self.decimal_comma else ",") in cell or cell.count(",") + cell.count(".") > 1:
            raise BadInput(
                f"{cell[:40]!r} in column {column} has thousands marks, or another decimal mark",
                "save the table with decimal points and no thousands separators",
            )
        text = cell.replace(",", ".").replace("\u2212", "-")
        if re.fullmatch(r"[-+]?\d+\.0*", text):
            text = text.partition(".")[0]  # as an integer it is exact past 53 bits
        value = self.buffer.element.scalar(text, f"column {column}")
        if value in (np.inf, -np.inf) and "inf" not in text.lower():
            raise BadInput(f"column {column} = {cell} does not fit in {self.buffer.element.name}")
        if isinstance(value, int) and abs(value) > 2**53 and "." in text:
            raise BadInput(f"column {column} = {cell} is too long to be exact", "write all digits")
        return value
