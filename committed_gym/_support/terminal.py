"""Tables as plain text."""

import math
import textwrap
from collections.abc import Sequence

from committed_gym._support import checks
from committed_gym._support.files import Row


def table(rows: Sequence[Row]) -> str:
    """Aligned columns under the rows' keys. Nothing is cut, wrapped or read as markup."""
    from rich.cells import cell_len

    columns = list(dict.fromkeys(key for row in rows for key in row))
    lines = [columns, *([row.get(key, "") for key in columns] for row in rows)]
    cells = [[checks.printable(value) for value in line] for line in lines]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    padded = (
        [cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)]
        for line in cells
    )
    return "\n".join("  ".join(line).rstrip() for line in padded)


def interval(row: Row, name: str, style: str = ".4g") -> str:
    """`value [low, high]` from a row's `name`, `name_low` and `name_high`."""
    if name not in row:
        return ""
    value, low, high = (row[name + end] for end in ("", "_low", "_high"))
    value, low, high = (round(number, 12) + 0.0 for number in (value, low, high))
    return f"{value:{style}}" + ("" if math.isnan(low) else f" [{low:{style}}, {high:{style}}]")


def paragraph(text: str, first: int, rest: int) -> str:
    """Text wrapped with these indents."""
    return textwrap.fill(text, 100, initial_indent=" " * first, subsequent_indent=" " * rest)
