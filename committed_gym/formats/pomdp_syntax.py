"""Parses Cassandra's .POMDP format, as pomdp-solve defines it and as files in the wild bend it."""

import os
import re
from array import array
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, NoReturn

import numpy as np

from committed_gym._support import checks
from committed_gym._support.checks import Floats
from committed_gym.formats.pomdp_entries import ANY, Entries

#: What a file may declare.
LIMITS = {"states": 1_000_000, "actions": 10_000, "observations": 100_000}
MAX_PAIRS = 5_000_000
#: The most entries other than 0 in a file's tables, and the most transitions in its model.
MAX_ENTRIES = 20_000_000
MAX_BYTES = 200_000_000

_HEADERS = ("discount", "values", *LIMITS)
_AXES = {
    "t": ("actions", "states", "states"),
    "o": ("actions", "states", "observations"),
    "r": ("actions", "states", "states", "observations"),
}
_NUMBER = re.compile(r"[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
_WHOLE = re.compile(r"[0-9]{1,18}")


class PomdpError(ValueError):
    """A .POMDP file is wrong. The message has the file, the line and the cause."""


class _Statement(NamedTuple):
    """`keyword: index : index data`, with the last two as ranges of tokens."""

    keyword: str
    at: int
    names: range
    data: range


class PomdpFile:
    """The headers and tables of a file.

    Attributes:
        names: For "states", "actions" and "observations", each one's name.
        tables: The entries under "t", "o" and "r".
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = path
        self._tokenize()
        self.discount, self.sign = 1.0, 1.0
        self.names: dict[str, Sequence[str]] = {}
        self.tables: dict[str, Entries] = {}
        self.start: Floats = np.empty(0)
        self._indices: dict[str, dict[str, int]] = {}
        self._seen: set[str] = set()
        self._numbers: dict[str, float] = {}
        for statement in self._statements():
            if statement.keyword in _AXES:
                self._open_tables(self._lines[statement.at])
                self._read_entry(statement)
            else:
                self._read_header(statement)
        self._open_tables(self.last_line)

    def fail(self, line: int, cause: str) -> NoReturn:
        """Refuse the file."""
        raise PomdpError(checks.printable(f"{self.path}, line {line}: {cause}")[:2000])

    def _fail_at(self, token: int, cause: str) -> NoReturn:
        self.fail(self._lines[min(token, len(self._lines) - 1)], cause)

    def _tokenize(self) -> None:
        if os.path.getsize(self.path) > MAX_BYTES:
            self.fail(1, f"the file is past the limit of {MAX_BYTES:,} bytes")
        text = Path(self.path).read_text(encoding="utf-8-sig", errors="replace")
        self._tokens: list[str] = []
        self._lines = array("q")
        for number, line in enumerate(text.replace(":", " : ").split("\n"), start=1):
            tokens = line.partition("#")[0].split()
            self._tokens += tokens
            self._lines.extend([number] * len(tokens))
        self.last_line = self._lines[-1] if self._lines else 1

    def _statements(self) -> Iterator[_Statement]:
        """Keywords are known by the colon after them, so a state may be called "start" or "T"."""
        tokens, end, at = [*self._tokens, "", ":"], len(self._tokens), 0
        while at < end:
            colon = tokens.index(":", at)
            keyword = " ".join(tokens[at:colon][:3]).lower()
            if keyword not in (*_AXES, *_HEADERS, "start", "start include", "start exclude"):
                cause = "is no keyword of the format, or an extension that is not supported"
                cause = cause if colon == at + 1 else "should be a keyword and a colon"
                self._fail_at(at, f"{tokens[at][:40]!r} {cause}")
            first = colon + 1
            if keyword in _AXES:
                first += 1
                while first < end and tokens[first] == ":":
                    first += 2
                if first > end:
                    self._fail_at(at, "the file ends in the middle of an entry")
            stop = max(first, tokens.index(":", first) - 1)
            pair = " ".join(tokens[max(first, stop - 1) : stop + 1]).lower()
            stop -= pair in ("start include", "start exclude")
            yield _Statement(keyword, at, range(colon + 1, first, 2), range(first, stop))
            at = stop

    def _read_header(self, statement: _Statement) -> None:
        keyword, at, _, data = statement
        kind, words = keyword.split()[0], self._tokens[data.start : data.stop]
        if kind in self._seen or self.tables:
            self._fail_at(at, f"'{kind}:' must come once, before the first T, O or R")
        self._seen.add(kind)
        if not words:
            self._fail_at(at, f"'{keyword}:' has no value")
        if kind == "discount":
            self.discount = float(self._values(statement, 1, "the discount")[0])
        elif kind == "values":
            meaning = " ".join(words[:2]).lower().removesuffix("s")
            if meaning not in ("reward", "cost"):
                self._fail_at(at, f"values must be 'reward' or 'cost', got {' '.join(words[:2])!r}")
            self.sign = -1.0 if meaning == "cost" else 1.0
        elif kind == "start":
            self._read_start(statement, words)
        else:
            self._read_names(kind, at, words)

    def _read_names(self, kind: str, at: int, words: list[str]) -> None:
        counted = len(words) == 1 and words[0].isascii() and words[0].isdigit()
        count = int(words[0][:30]) if counted else len(words)
        if not 1 <= count <= LIMITS[kind]:
            self._fail_at(at, f"the limit is 1 to {LIMITS[kind]:,} {kind}, got {count:,}")
        indices = self._indices[kind] = {}
        for i, word in enumerate([] if counted else words):
            if word in indices or word == "*" or (_NUMBER.fullmatch(word) and word != str(i)):
                cause = "is declared twice" if word in indices else "cannot be a name"
                self._fail_at(at + 2 + i, f"among the {kind}, {word!r} {cause}")
            indices[word] = i
        self.names[kind] = list(map(str, range(count))) if counted else words
        pairs = len(self.names.get("states", "_")) * len(self.names.get("actions", "_"))
        if pairs > MAX_PAIRS:
            self._fail_at(at, f"the limit is {MAX_PAIRS:,} states × actions, got {pairs:,}")

    def _read_start(self, statement: _Statement, words: list[str]) -> None:
        if "states" not in self.names:
            self._fail_at(statement.at, "the header 'states:' is missing before 'start'")
        size, plain = len(self.names["states"]), statement.keyword == "start"
        one_index = len(words) == 1 and _WHOLE.fullmatch(words[0]) and int(words[0]) < size
        if (
            plain
            and [word.lower() for word in words] == ["uniform"]
            and words[0] not in self._indices["states"]
        ):
            return
        if plain and _NUMBER.fullmatch(words[0]) and not one_index:
            start = self._values(statement, size, "a probability")
            if abs(start.sum() - 1) > checks.SUM_TOLERANCE:
                self._fail_at(statement.at, f"the start sums to {start.sum():g}, not 1")
        else:
            start = np.zeros(size)
            for index in (self._index("states", token) for token in statement.data):
                start[slice(None) if index == ANY else index] = 1
            start = 1 - start if statement.keyword == "start exclude" else start
            if not start.any():
                self._fail_at(statement.at, "every state is excluded from the start")
        self.start = start / start.sum()

    def _open_tables(self, line: int) -> None:
        if self.tables:
            return
        if missing := [header for header in _HEADERS if header not in self._seen]:
            self.fail(line, f"the header '{missing[0]}:' is missing before this line")
        sizes = {kind: len(names) for kind, names in self.names.items()}
        self.tables = {key: Entries(*(sizes[kind] for kind in axes)) for key, axes in _AXES.items()}
        if not len(self.start):
            self.start = np.full(sizes["states"], 1 / sizes["states"])

    def _read_entry(self, statement: _Statement) -> None:
        keyword, at, tokens, data = statement
        axes, table, line = _AXES[keyword], self.tables[keyword], self._lines[at]
        if not len(axes) - 2 <= len(tokens) <= len(axes):
            wanted = f"{len(axes) - 2} to {len(axes)} names between colons"
            self._fail_at(at, f"'{keyword.upper()}:' takes {wanted}, got {len(tokens)}")
        index = [self._index(kind, token) for kind, token in zip(axes, tokens, strict=False)]
        rest, what = table.shape[len(index) :], "a reward" if keyword == "r" else "a probability"
        word = self._tokens[data.start].lower() if len(data) == 1 and keyword != "r" else ""
        if len(data) == 1 and not rest:
            return table.add(index, self._number(data.start, what), line)
        if word == "uniform":
            return table.add(index, 1 / rest[-1], line)
        table.add(index, 0.0, line)
        if word == "identity" and len(rest) == 2 and rest[0] == rest[1]:
            table.extend([*index, *[np.arange(rest[0])] * 2], np.ones(rest[0]), line)
        elif word == "reset" and keyword == "t":
            states = np.flatnonzero(self.start)
            table.extend([*index, *[ANY] * (len(rest) - 1), states], self.start[states], line)
        else:
            values = self._values(statement, int(np.prod(rest)), what)
            places, lines = np.flatnonzero(values), np.array(self._lines[data.start : data.stop])
            table.extend([*index, *np.unravel_index(places, rest)], values[places], lines[places])
        if len(table) > MAX_ENTRIES:
            self._fail_at(at, f"the file is past the limit of {MAX_ENTRIES:,} entries")

    def _index(self, kind: str, token: int) -> int:
        word, known, count = self._tokens[token], self._indices[kind], len(self.names[kind])
        if word in known:
            return known[word]
        if word == "*":
            return ANY
        if _WHOLE.fullmatch(word) and int(word) < count:
            return int(word)
        hint = checks.suggestion(word, known) or f" Indices run from 0 to {count - 1}."
        self._fail_at(token, f"unknown {kind[:-1]} {word[:80]!r}.{hint}")

    def _values(self, statement: _Statement, count: int, what: str) -> Floats:
        values = np.array([self._number(token, what) for token in statement.data])
        if len(values) != count:
            found = f"needs {count:,} number{'s' * (count > 1)}, got {len(values):,}"
            self._fail_at(statement.at, f"this '{self._tokens[statement.at]}:' {found}")
        return values

    def _number(self, token: int, what: str) -> float:
        word = self._tokens[token]
        if word not in self._numbers:
            if not _NUMBER.fullmatch(word) or abs(float(word)) > 1e150:
                self._fail_at(
                    token, f"expected a number, or a keyword and a colon, got {word[:40]!r}"
                )
            self._numbers[word] = float(word)
        value = self._numbers[word]
        if not 0 <= value <= 1 and what != "a reward":
            self._fail_at(token, f"{what} must be from 0 to 1, got {word}")
        return value
