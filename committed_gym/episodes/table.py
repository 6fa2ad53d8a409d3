"""Reads named columns from a CSV file, whatever its separator and whatever stands above them."""

import csv
import io
import itertools
from array import array
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from committed_gym.episodes.log import check_steps
from committed_gym.utils import checks
from committed_gym.utils.checks import Ints

_SEPARATORS = ",;\t| "
_MOST_ROWS_ABOVE = 100
# Rows are turned into columns this many at a time. More would only busy the garbage collector.
_BLOCK = 500


class Column(NamedTuple):
    """Row i has the text `cells[codes[i]]`. The cells all differ, and are stripped."""

    codes: Ints
    cells: list[str]

    def cell(self, index: int | np.integer) -> str:
        """The text in one row."""
        return self.cells[int(self.codes[index])]


def read_table(
    text: str, needed: Collection[str], optional: Collection[str]
) -> tuple[Ints, dict[str, Column], str]:
    """The number that a spreadsheet gives each row but empty ones, the columns, the separator."""
    file = io.StringIO(text, newline="")
    above, separator, names = _header(file, needed)
    places = {name: names.index(name) for name in (*needed, *optional) if name in names}
    for name in places:
        if names.count(name) > 1:
            raise ValueError(f"row {above}: there are {names.count(name)} columns named {name!r}")
    numbers = {name: defaultdict(itertools.count().__next__) for name in places}  # type: ignore[var-annotated]
    codes, row_numbers = {name: array("q") for name in places}, array("q")
    rows = _rows(_reader(file, separator, strict=True), above, len(names), row_numbers)
    while block := list(itertools.islice(rows, _BLOCK)):
        check_steps(len(row_numbers) // 2)  # each step may have a closing row
        columns = list(zip(*block, strict=True))
        for name, place in places.items():
            codes[name].extend(map(numbers[name].__getitem__, map(str.strip, columns[place])))
    found = {name: Column(np.asarray(codes[name]), list(numbers[name])) for name in places}
    return np.asarray(row_numbers), found, separator


def _reader(lines: Iterator[str], separator: str, strict: bool = False) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _header(lines: Iterator[str], needed: Collection[str]) -> tuple[int, str, list[str]]:
    """The row of the columns' names, its separator, and the names in lower case."""
    nearest: tuple[int, int, list[str]] = 0, 0, []
    for row, line in enumerate(itertools.islice(lines, _MOST_ROWS_ABOVE), start=1):
        for separator in _SEPARATORS:
            cells = next(_reader(iter([line[: csv.field_size_limit()]]), separator), [])
            names = [cell.strip().lstrip("#").lstrip().lower() for cell in cells]
            while names and not names[-1]:
                names.pop()
            if (found := len({*needed} & {*names})) == len(needed):
                return row, separator, names
            nearest = max(nearest, (found, -row, names))
    found, row, names = nearest
    if not found:
        raise ValueError(f"no row at the top names the columns, which are: {', '.join(needed)}")
    missing = next(name for name in needed if name not in names)
    others = [name for name in names if name and name not in needed]
    listed = f" The other columns are: {checks.printable(', '.join(others))[:200]}." * bool(others)
    raise ValueError(
        f"row {-row}: there is no column {missing!r}.{listed} A log needs: {', '.join(needed)}"
    )


def _rows(
    reader: Iterator[list[str]], above: int, width: int, numbers: "array[int]"
) -> Iterator[list[str]]:
    """The rows that are not empty, each with `width` cells. `numbers` gets their numbers."""
    number = above
    try:
        for number, row in enumerate(reader, start=above + 1):
            if len(row) != width:
                if "".join(row[width:]).strip():
                    raise ValueError(
                        f"row {number}: it has {len(row)} cells, but {width} columns have names. "
                        "A cell that holds the separator needs double quotes around it"
                    )
                row = (row + [""] * width)[:width]
            if row[0].strip() or "".join(row).strip():
                numbers.append(number)
                yield row
    except csv.Error as error:
        raise ValueError(f"row {number + 1}: its double quotes do not pair up ({error})") from None
