"""Cuts a .POMDP file into statements, each a keyword, its names and its data."""

import os
from array import array
from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple, NoReturn

from committed_gym.utils import checks
from committed_gym.utils.files import read_text

MAX_BYTES = 200_000_000
HEADERS = ("discount", "values", "states", "actions", "observations")
TABLES = ("t", "o", "r")

_STARTS = ("start include", "start exclude")
_KEYWORDS = frozenset((*TABLES, *HEADERS, "start", *_STARTS))


class PomdpError(ValueError):
    """A .POMDP or POMDPX file is wrong. The message has the file, the line and the cause."""


def refusal(path: str | os.PathLike[str], line: int, cause: str) -> PomdpError:
    """The error for a wrong file, which is safe to print."""
    return PomdpError(checks.printable(f"{path}, line {line}: {cause}"[:2000]))


class Statement(NamedTuple):
    """`keyword: name : name data`, where the keyword is token number `at` and the data `first`."""

    keyword: str
    at: int
    names: list[str]
    first: int
    data: list[str]


class Statements:
    """The statements of a file, in order.

    Attributes:
        lines: The line of each token.
        last_line: The last one that is neither blank nor a comment.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = path
        if os.path.getsize(path) > MAX_BYTES:
            self.fail(1, f"the file is past the limit of {MAX_BYTES:,} bytes")
        try:
            text = read_text(path, errors="replace")  # old files have comments in Latin-1
        except ValueError as error:
            raise PomdpError(str(error)) from None
        self._tokens: list[str] = []
        self.lines = array("q")
        for number, line in enumerate(text.replace(":", " : ").split("\n"), start=1):
            tokens = line.partition("#")[0].split()
            self._tokens += tokens
            self.lines.extend([number] * len(tokens))
        self.last_line = self.lines[-1] if self.lines else 1

    def fail(self, line: int, cause: str) -> NoReturn:
        """Refuse the file."""
        raise refusal(self.path, line, cause)

    def fail_at(self, token: int, cause: str) -> NoReturn:
        """Refuse the file at the line of a token."""
        self.fail(self.lines[min(token, len(self.lines) - 1)], cause)

    def __iter__(self) -> Iterator[Statement]:
        """Keywords are known by the colon after them, so a state may be called "start" or "T"."""
        tokens, end, at = [*self._tokens, "", ":"], len(self._tokens), 0
        while at < end:
            colon = tokens.index(":", at)
            keyword = " ".join(tokens[at:colon][:3]).lower()
            if keyword not in _KEYWORDS:
                cause = "is no keyword of the format, or an extension that is not supported"
                if tokens[at].lower() in _KEYWORDS or colon > end:
                    cause = "should be a keyword and a colon"
                self.fail_at(at, f"{tokens[at][:40]!r} {cause}")
            first = colon + 1
            if keyword in TABLES:
                first += 1
                while first < end and tokens[first] == ":":
                    first += 2
                if first > end:
                    self.fail_at(at, "the file ends in the middle of an entry")
            stop = max(first, tokens.index(":", first) - 1)
            stop -= " ".join(tokens[max(first, stop - 1) : stop + 1]).lower() in _STARTS
            if stop < end and tokens[stop].lower() not in _KEYWORDS:  # as in "atom 0: dim"
                stop = max(first, bisect_left(self.lines, self.lines[stop]))
            yield Statement(keyword, at, tokens[colon + 1 : first : 2], first, tokens[first:stop])
            at = stop
