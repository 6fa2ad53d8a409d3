"""Parses Cassandra's .POMDP format, as pomdp-solve defines it and as files in the wild bend it."""

import math
import os
import re
from collections.abc import Sequence

import numpy as np

from committed_gym.formats.pomdp_entries import ANY, Entries
from committed_gym.formats.pomdp_statements import TABLES, Statement, Statements
from committed_gym.utils import checks
from committed_gym.utils.checks import Floats

#: What a file may declare.
LIMITS = {"states": 1_000_000, "actions": 10_000, "observations": 100_000}
MAX_PAIRS = 5_000_000
#: The most entries other than 0 in a file's tables.
MAX_ENTRIES = 20_000_000
NO_FIRST_OBSERVATION = (
    "observations depend on the action, so none can be drawn before the first one. Use "
    "observe_start=False"
)

_AXES = {
    "t": ("actions", "states", "states"),
    "o": ("actions", "states", "observations"),
    "r": ("actions", "states", "states", "observations"),
}
_EXAMPLES = {"discount": "0.95", "states": "left right", "actions": "stay move"}
_NUMBER = re.compile(r"[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?(/[1-9][0-9]*)?")
_WHOLE = re.compile(r"[0-9]{1,18}")
# A name with the start of its value glued on, as in "*-5", "*0.5" or "left-".
_GLUED = re.compile(r"(\*)([-+.0-9].*)|(.+?)([-+][-+.0-9eE]{0,40})")
_SIGNS = ("-", "+")
_WORDS = ("uniform", "identity", "reset")


def wrong_sum(total: float, fractions: bool = True) -> str:
    """What to say of probabilities that do not sum to 1."""
    other = "or a fraction, as in 1/3, " * fractions
    advice = f". Type more digits, as in 0.333333, {other}or 'uniform'"
    return f"sums to {total:g}, not 1" + (advice if abs(total - 1) < 0.05 else "")


class PomdpFile(Statements):
    """The headers and tables of a file.

    Attributes:
        names: For "states", "actions" and "observations", each one's name.
        tables: The entries under "t", "o" and "r".
        is_mdp: Whether the file declares no observations. It then shows its state, and "r" has no
            axis for them.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        super().__init__(path)
        self.discount, self.sign, self.is_mdp = 1.0, 1.0, False
        self.names: dict[str, Sequence[str]] = {}
        self.tables: dict[str, Entries] = {}
        self.start: Floats = np.empty(0)
        self._indices: dict[str, dict[str, int]] = {}
        self._renumbered: set[str] = set()
        self._headers: dict[str, Statement] = {}
        self._numbers: dict[str, float] = {}
        for statement in self:
            if statement.keyword not in TABLES:
                self._read_header(statement)
                continue
            if not self.tables:
                self._open_tables(self.lines[statement.at])
            self._read_entry(statement)
        if not self.tables:
            self._open_tables(self.last_line)

    def _read_header(self, statement: Statement) -> None:
        keyword, at, _, _, words = statement
        kind = keyword.split()[0]
        if kind in self._headers or self.tables:
            self.fail_at(at, f"'{kind}:' must come once, before the first T, O or R")
        self._headers[kind] = statement
        if kind == "observations" and words in ([], ["0"]):
            return
        if not words:
            self.fail_at(at, f"'{keyword}:' has no value")
        if kind == "discount":
            self.discount = float(self._values(statement, 1, "the discount")[0])
        elif kind == "values":
            meaning = " ".join(words[:2]).lower().removesuffix("s")
            if meaning not in ("reward", "cost"):
                self.fail_at(at, f"values must be 'reward' or 'cost', got {' '.join(words[:2])!r}")
            self.sign = -1.0 if meaning == "cost" else 1.0
        elif kind != "start":
            self._read_names(kind, at, words)

    def _read_names(self, kind: str, at: int, words: list[str]) -> None:
        counted = len(words) == 1 and words[0].isascii() and words[0].isdigit()
        count = int(words[0][:30]) if counted else len(words)
        if not 1 <= count <= LIMITS[kind]:
            self.fail_at(at, f"the limit is 1 to {LIMITS[kind]:,} {kind}, got {count:,}")
        indices = self._indices[kind] = {}
        for i, word in enumerate([] if counted else words):
            if word in indices or word == "*":
                cause = "is declared twice" if word in indices else "cannot be a name"
                self.fail_at(at + 2 + i, f"among the {kind}, {word!r} {cause}")
            if _WHOLE.fullmatch(word) and i != int(word) < count:
                self._renumbered.add(kind)
            indices[word] = i
        self.names[kind] = list(map(str, range(count))) if counted else words
        pairs = len(self.names.get("states", "_")) * len(self.names.get("actions", "_"))
        if pairs > MAX_PAIRS:
            self.fail_at(at, f"the limit is {MAX_PAIRS:,} states × actions, got {pairs:,}")

    def _open_tables(self, line: int) -> None:
        for header, example in _EXAMPLES.items():
            if header not in self._headers:
                advice = f"Add a line such as '{header}: {example}' at the top"
                self.fail(line, f"the header '{header}:' is missing before this line. {advice}")
        self.is_mdp = "observations" not in self.names
        self.names.setdefault("observations", self.names["states"])
        self._axes = _AXES | ({"r": _AXES["t"]} if self.is_mdp else {})
        for key, axes in self._axes.items():
            self.tables[key] = Entries(*(len(self.names[kind]) for kind in axes))
        states = np.arange(len(self.names["states"]))
        if self.is_mdp:
            self.tables["o"].extend([ANY, states, states], np.ones(len(states)), line)
        start = self._headers.get("start")
        self.start = np.ones(len(states)) if start is None else self._read_start(start)
        self.start /= self.start.sum()

    def _read_start(self, statement: Statement) -> Floats:
        size, words, named = len(self.names["states"]), statement.data, self._indices["states"]
        if statement.keyword == "start":
            if len(words) == 1 and words[0].lower() == "uniform" and words[0] not in named:
                return np.ones(size)
            if self._are_probabilities(words):
                start = self._values(statement, size, "a probability")
                if abs(start.sum() - 1) > checks.SUM_TOLERANCE:
                    self.fail_at(statement.at, f"the start {wrong_sum(start.sum())}")
                return start
        start = np.zeros(size)
        for token, word in enumerate(words, statement.first):
            index = self._index("states", word, token)
            start[slice(None) if index == ANY else index] = 1
        start = 1 - start if statement.keyword == "start exclude" else start
        if not start.any():
            self.fail_at(statement.at, "every state is excluded from the start")
        return start

    def _are_probabilities(self, words: list[str]) -> bool:
        """Whether the words after `start:` are a probability for each state, and not states."""
        size = len(self.names["states"])
        if not _NUMBER.fullmatch(words[0]):
            return False
        if all(word in self._indices["states"] for word in words):
            numbers = [_value(word) for word in words if _NUMBER.fullmatch(word)]
            return len(numbers) == size and min(numbers) >= 0 and math.isclose(sum(numbers), 1)
        return not (len(words) == 1 and _WHOLE.fullmatch(words[0]) and int(words[0]) < size)

    def _read_entry(self, statement: Statement) -> None:
        keyword, at, names, first, data = statement
        axes, table, line = self._axes[keyword], self.tables[keyword], self.lines[at]
        if self.is_mdp and keyword == "o":
            self.fail_at(at, "the header 'observations:' is missing before this line")
        if len(names) != len(axes) or len(data) != 1:
            _, _, names, first, data = statement = self._plain(statement)
        if not len(axes) - 2 <= len(names) <= len(axes):
            wanted = f"{len(axes) - 2} to {len(axes)} names between colons"
            self.fail_at(at, f"'{keyword.upper()}:' takes {wanted}, got {len(names)}")
        if names[-1][-1] in _SIGNS or (len(data) != 1 and len(names) == len(axes)):
            _, _, names, first, data = statement = self._unglued(statement)
        index = [self._index(axes[i], word, at + 2 + 2 * i) for i, word in enumerate(names)]
        rest, what = table.shape[len(index) :], "a reward" if keyword == "r" else "a probability"
        if len(data) == 1 and not rest:
            return table.add(index, self._number(data[0], first, what), line)
        word = data[0].lower() if len(data) == 1 and keyword != "r" else ""
        if word == "uniform":
            return table.add(index, 1 / rest[-1], line)
        table.add(index, 0.0, line)
        if word == "identity" and len(rest) == 2 and rest[0] == rest[1]:
            table.extend([*index, *[np.arange(rest[0])] * 2], np.ones(rest[0]), line)
        elif word == "reset" and keyword == "t":
            states = np.flatnonzero(self.start)
            table.extend([*index, *[ANY] * (len(rest) - 1), states], self.start[states], line)
        else:
            values = self._values(statement, math.prod(rest), what)
            places, lines = np.flatnonzero(values), np.array(self.lines[first : first + len(data)])
            where = np.unravel_index(places, rest) if rest else []
            table.extend([*index, *where], values[places], lines[places])
        if len(table) > MAX_ENTRIES:
            self.fail_at(at, f"the file is past the limit of {MAX_ENTRIES:,} entries")

    def _plain(self, statement: Statement) -> Statement:
        """Drop a colon before the value, and the observation `*` from the reward of an MDP."""
        keyword, at, names, first, data = statement
        axes, last = self._axes[keyword], names[-1]
        if self.is_mdp and keyword == "r" and len(names) > 3 and names[3].startswith("*"):
            glued = [names[3][1:]] if names[3] != "*" else []
            names, data = names[:3], [*glued, *names[4:], *data]
            return Statement(keyword, at, names, first - len(data) + len(statement.data), data)
        if len(names) == len(axes) + 1:
            is_value = len(data) == (last in _SIGNS)
        else:
            is_value = len(names) > 1 and not data and last.lower() in _WORDS
        if is_value:
            return Statement(keyword, at, names[:-1], first - 1, [last, *data])
        return statement

    def _unglued(self, statement: Statement) -> Statement:
        """Part the last name from a value that follows it without a space."""
        keyword, at, names, first, data = statement
        known = self._indices[self._axes[keyword][len(names) - 1]]
        if names[-1] in known or not (glued := _GLUED.fullmatch(names[-1])):
            return statement
        name, value = filter(None, glued.groups())
        return Statement(keyword, at, [*names[:-1], name], first - 1, [value, *data])

    def _index(self, kind: str, word: str, token: int) -> int:
        known, count = self._indices[kind], len(self.names[kind])
        if word in known:
            return known[word]
        if word == "*":
            return ANY
        if kind in self._renumbered:
            hint = f" Some {kind} have numbers for names, so use those names and not indices."
        elif _WHOLE.fullmatch(word) and int(word) < count:
            return int(word)
        else:
            hint = checks.suggestion(word, known) or f" Indices run from 0 to {count - 1}."
        self.fail_at(token, f"unknown {kind[:-1]} {word[:80]!r}.{hint}")

    def _values(self, statement: Statement, count: int, what: str) -> Floats:
        keyword, at, names, first, words = statement
        values, sign = [], ""
        for token, word in enumerate(words, first):
            if word in _SIGNS and not sign and token < first + len(words) - 1:
                sign = word
            else:
                values.append(self._number(sign + word, token, what))
                sign = ""
        if len(values) != count:
            cause = f"needs {count:,} number{'s' * (count > 1)}, got {len(values):,}"
            if keyword == "r" and len(values) == 1:
                stars = ["*"] * (len(self._axes[keyword]) - len(names))
                entry = f"R: {' : '.join([*names, *stars])} {values[0]:g}"
                cause += f". For the same reward in all cases, type '{entry}'"
            self.fail_at(at, f"this '{keyword.upper() if names else keyword}:' {cause}")
        return np.array(values)

    def _number(self, word: str, token: int, what: str) -> float:
        if word not in self._numbers:
            typed = word.replace("−", "-")
            if not _NUMBER.fullmatch(typed) or not abs(_value(typed)) <= 1e150:
                advice = ". Use a decimal point, and spaces between numbers" * ("," in word)
                cause = f"expected a number, or a keyword and a colon, got {word[:40]!r}{advice}"
                self.fail_at(token, cause)
            self._numbers[word] = _value(typed)
        value = self._numbers[word]
        if not 0 <= value <= 1 and what != "a reward":
            self.fail_at(token, f"{what} must be from 0 to 1, got {word}")
        return value


def _value(number: str) -> float:
    above, _, below = number.partition("/")
    return float(above) / float(below or 1)
