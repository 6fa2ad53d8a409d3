"""Observations, actions, rewards and flags as the cells of a CSV file.

A column holds Python literals if every cell is one: a number, a tuple, or a word in quotes. Any
other column holds plain words.
"""

import ast
import math
import re
import reprlib
import unicodedata
import warnings
from collections.abc import Sequence
from typing import Any

from committed_gym.utils.numbering import hashable

#: What R, pandas and databases write for a missing value, in lower case.
MISSING = frozenset({"", "na", "nan", "null", "none", "<na>", "#n/a"})
#: The cells that say yes or no, in lower case.
FLAGS = dict.fromkeys(["true", "t", "yes", "y", "1", "1.0", "1,0"], True) | dict.fromkeys(
    ["false", "f", "no", "n", "0", "0.0", "0,0"], False
)

# With a leading zero it is a code: 011 and 0011 differ.
_NUMBER = re.compile(r"[+-]?(?!0\d)(\d+|(?P<real>\d+\.?\d*|\.\d+)([eE][+-]?\d+)?)", re.ASCII)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_LONGEST_NUMBER = 400
_NO_LITERAL = object()


def values_of(cells: Sequence[str]) -> list[Any]:
    """The value of each cell of a column."""
    values = []
    with warnings.catch_warnings(action="ignore"):  # of backslashes in what is no literal
        for cell in cells:
            if (value := _literal(cell)) is _NO_LITERAL:
                # An accent may be saved as a character of its own.
                return [unicodedata.normalize("NFC", word) for word in cells]
            values.append(value)
    return values


def cells_of(kind: str, given: Sequence[Any]) -> list[str]:
    """Cells from which `values_of` gives the same values, and which no spreadsheet runs."""
    values = [_plain(hashable(value)) for value in given]
    if all(map(_is_plain_word, values)):
        return values
    cells = [repr(value) for value in values]
    for cell, value in zip(cells, values, strict=True):
        if _literal(cell) != value:
            raise ValueError(
                f"a CSV file can hold numbers, words and tuples, but not the {kind} "
                f"{reprlib.repr(value)}"
            )
    return cells


def numbers_of(cells: Sequence[str], separator: str) -> list[float]:
    """The number in each cell of a column, or NaN where there is none or it could be two.

    A comma is a decimal one if some cell shows that it cannot stand between thousands, and no cell
    has a decimal point. Between semicolons, which go with decimal commas, a point must show it too.
    """
    plain = [cell.replace("−", "-") for cell in cells]
    points = any("." in c and "," not in c and not _GROUPED.fullmatch(c) for c in plain)
    commas = any("," in c and "." not in c and not _GROUPED.fullmatch(c) for c in plain)
    if commas and not points:
        plain = ["" if "." in cell else cell.replace(",", ".") for cell in plain]
    elif separator == ";" and not points:
        plain = ["" if "." in cell else cell for cell in plain]
    return [*map(_number, plain)]


def _number(cell: str) -> float:
    try:
        return math.nan if "_" in cell else float(cell)
    except ValueError:
        return math.nan


def _literal(cell: str) -> Any:
    if len(cell) <= _LONGEST_NUMBER and (match := _NUMBER.fullmatch(cell)):
        if match["real"] is None:
            return int(cell)
        number = float(cell)
        if not math.isfinite(number):
            return _NO_LITERAL
        # pandas writes 1.0 for 1 in a column that has an empty cell.
        return int(number) if number.is_integer() and abs(number) < 2**53 else number
    if cell.lower() in ("true", "false"):
        return cell.lower() == "true"
    if cell.startswith(("(", "[", "{", "'", '"')):
        try:
            hash(value := hashable(ast.literal_eval(cell)))
        except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
            return _NO_LITERAL
        return value
    return _NO_LITERAL


def _is_plain_word(value: Any) -> bool:
    """Whether it is a word that no reader takes for a formula, a number or a missing value."""
    return (
        isinstance(value, str)
        and value[:1].isalpha()
        and value.isprintable()
        and unicodedata.is_normalized("NFC", value)
        and value == value.strip()
        and value.lower() not in {*MISSING, "true", "false"}
    )


def _plain(value: Any) -> Any:
    """The value in built-in types, whose `repr` is a literal, unlike an `IntEnum`'s."""
    if isinstance(value, tuple):
        return tuple(map(_plain, value))
    if isinstance(value, dict):
        return {key: _plain(part) for key, part in value.items()}
    if isinstance(value, str):
        return str.__str__(value)
    return int(value) if isinstance(value, int) and not isinstance(value, bool) else value
