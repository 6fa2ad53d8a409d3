"""Parses POMDPX 1.0, the XML format of the SARSOP solver, into variables and their tables."""

import math
import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple, NoReturn
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import numpy as np

from committed_gym.formats.pomdp_entries import ANY, Entries
from committed_gym.formats.pomdp_statements import MAX_BYTES, refusal
from committed_gym.formats.pomdp_syntax import LIMITS, MAX_ENTRIES, MAX_PAIRS
from committed_gym.utils import checks
from committed_gym.utils.checks import Floats

#: The kinds of variable, as the file calls them. Each state variable is of the first two.
STATE, NEXT, ACTION = "vnamePrev", "vnameCurr", "ActionVar"
OBSERVATION, REWARD = "ObsVar", "RewardVar"
#: For each section: the kind of variable that its tables give, and the kinds of their parents.
SECTIONS = {
    "InitialStateBelief": (STATE, (STATE,)),
    "StateTransitionFunction": (NEXT, (ACTION, STATE, NEXT)),
    "ObsFunction": (OBSERVATION, (ACTION, NEXT, OBSERVATION)),
    "RewardFunction": (REWARD, (ACTION, STATE, NEXT, OBSERVATION)),
}
#: The most variables in one table.
MAX_AXES = 60

# For each element that declares values: what they are, and the letter before a numbered one.
_VALUES = {
    "StateVar": ("states", "s"),
    ACTION: ("actions", "a"),
    OBSERVATION: ("observations", "o"),
}
_FLAGS = {"true": True, "1": True, "false": False, "0": False}
_UNKNOWN_ENCODING = expat.errors.codes[expat.errors.XML_ERROR_UNKNOWN_ENCODING]


class Variable(NamedTuple):
    """A declared variable. `numbers` gives the index of each word that an <Instance> may use."""

    name: str
    kind: str
    values: Sequence[str] = ()
    numbers: dict[str, int] = {}  # noqa: RUF012  (it is never changed)
    is_seen: bool = False


class Table(NamedTuple):
    """P(children | parents), or a reward, which has no children.

    The axes of `entries` are one of length 1, the parents and then the children.
    """

    line: int
    parents: Sequence[Variable]
    children: Sequence[Variable]
    entries: Entries


def is_pomdpx(path: str | os.PathLike[str]) -> bool:
    """Whether a file is named .pomdpx, or begins as XML does."""
    if os.path.isfile(path):  # a pipe can be read only once
        with open(path, "rb") as file:
            if file.read(4096).lstrip(b"\xef\xbb\xbf\xfe\xff\0 \t\r\n").startswith(b"<"):
                return True
    return Path(path).suffix.lower() == ".pomdpx"


class PomdpxFile:
    """The contents of a file.

    Attributes:
        variables: Those of each kind, in the file's order.
        tables: Those of each of `SECTIONS` that the file has.
        lines: The line of each section.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = path
        self.variables: dict[str, list[Variable]] = {
            kind: [] for kind in (STATE, NEXT, ACTION, OBSERVATION, REWARD)
        }
        self._named: dict[str, Variable] = {}
        self._lines: dict[Element, int] = {}
        root = self._parse()
        if root.tag != "pomdpx":
            self._fail_at(root, f"the outermost element must be <pomdpx>, got <{root.tag}>")
        parts = self._parts(root, ("Discount", "Variable"), ("Description", *SECTIONS))
        self.discount = float(self._numbers(parts["Discount"], 1, "the discount")[0])
        self.lines = {name: self._lines[parts.get(name, root)] for name in SECTIONS}
        self.tables = {name: self._section(parts[name]) for name in SECTIONS if name in parts}

    def fail(self, line: int, cause: str) -> NoReturn:
        """Refuse the file."""
        raise refusal(self.path, line, cause) from None

    def _fail_at(self, element: Element, cause: str) -> NoReturn:
        self.fail(self._lines[element], cause)

    def _parse(self) -> Element:
        """The XML tree. The variables are read on the way, so that a limit is met early."""
        if os.path.getsize(self.path) > MAX_BYTES:
            self.fail(1, f"the file is past the limit of {MAX_BYTES:,} bytes")
        data = Path(self.path).read_bytes()
        blank = 0 if b"\0" in data[:4] else len(data) - len(data.lstrip())  # XML allows none
        skipped, parser, builder = data.count(b"\n", 0, blank), expat.ParserCreate(), TreeBuilder()

        def start(tag: str, attributes: dict[str, str]) -> None:
            self._lines[builder.start(tag, attributes)] = skipped + parser.CurrentLineNumber

        def end(tag: str) -> None:
            element = builder.end(tag)
            if tag == "Variable" and not self._named:
                self._declare(element)

        def entity(name: str, *_: object) -> NoReturn:
            cause = "entities are refused, as they can read other files or fill the memory"
            advice = f"Write the text of {name[:40]!r} in its place"
            self.fail(skipped + parser.CurrentLineNumber, f"{cause}. {advice}")

        parser.buffer_text = True
        parser.StartElementHandler, parser.EndElementHandler = start, end
        parser.CharacterDataHandler = builder.data
        parser.EntityDeclHandler = parser.SkippedEntityHandler = entity
        try:
            parser.Parse(data[blank:], True)
        except expat.ExpatError as error:
            cause = f"{expat.ErrorString(error.code)}, at column {error.offset + 1}"
            self.fail(skipped + error.lineno, f"this is not well-formed XML: {cause}")
        except (LookupError, ValueError) as error:
            if self._lines or parser.ErrorCode != _UNKNOWN_ENCODING:
                raise
            self.fail(skipped + 1, f"the encoding cannot be read ({error}). Save it as UTF-8")
        return builder.close()

    def _children(self, element: Element, tags: Collection[str]) -> list[Element]:
        """The elements inside. One that was passed over would silently change the problem."""
        for child in element:
            if child.tag not in tags:
                hint = checks.suggestion(child.tag, tags)
                self._fail_at(child, f"<{child.tag}> cannot stand in <{element.tag}>.{hint}")
        return list(element)

    def _parts(
        self, element: Element, needed: Sequence[str], optional: Sequence[str] = ()
    ) -> dict[str, Element]:
        """The elements inside, each of which may come once."""
        parts: dict[str, Element] = {}
        for child in self._children(element, (*needed, *optional)):
            if parts.setdefault(child.tag, child) is not child:
                self._fail_at(child, f"<{child.tag}> must come once in <{element.tag}>")
        for tag in needed:
            if tag not in parts:
                self._fail_at(element, f"<{element.tag}> lacks <{tag}>")
        return parts

    def _words(self, element: Element) -> list[str]:
        if len(element):
            self._children(element, ())
        return (element.text or "").split()

    def _attributes(self, element: Element, **defaults: str) -> list[str]:
        """The value of each attribute. One whose default is empty must be given."""
        for name in element.attrib:
            if name not in defaults:
                hint = checks.suggestion(name, defaults)
                self._fail_at(element, f"<{element.tag}> has no attribute {name[:80]!r}.{hint}")
        for name, default in defaults.items():
            if not element.get(name, default).strip():
                self._fail_at(element, f"<{element.tag}> needs a value for {name!r}")
        return [element.get(name, default).strip() for name, default in defaults.items()]

    def _declare(self, declarations: Element) -> None:
        sizes = dict.fromkeys(LIMITS, 1)
        elements = self._children(declarations, (*_VALUES, REWARD))
        counts = [self._count(element) if element.tag in _VALUES else 0 for element in elements]
        for element, count in zip(elements, counts, strict=True):
            if count:
                what = _VALUES[element.tag][0]
                sizes[what] = min(sizes[what] * count, 10**30)
        pairs = {"states × actions": sizes["states"] * sizes["actions"]}
        for what, limit in (LIMITS | dict.fromkeys(pairs, MAX_PAIRS)).items():
            if (size := (sizes | pairs)[what]) > limit:
                got = f"{size:,}" if size < 10**30 else "far more"
                self._fail_at(declarations, f"the limit is {limit:,} {what}, got {got}")
        for element, count in zip(elements, counts, strict=True):
            for variable in self._variables(element, count):
                if variable.name in self._named or variable.name == "null":
                    cause = "cannot be a name" if variable.name == "null" else "is declared twice"
                    self._fail_at(element, f"{variable.name!r} {cause}")
                self._named[variable.name] = variable
                self.variables[variable.kind].append(variable)
        for kind, tag in (STATE, "StateVar"), (ACTION, ACTION), (REWARD, REWARD):
            if not self.variables[kind]:
                self._fail_at(declarations, f"<Variable> lacks <{tag}>")

    def _count(self, element: Element) -> int:
        """How many values a variable has."""
        if len(self._parts(element, (), ("ValueEnum", "NumValues"))) != 1:
            self._fail_at(element, f"<{element.tag}> needs either <ValueEnum> or <NumValues>")
        count = len(words := self._words(listed := element[0]))
        if listed.tag == "NumValues":
            count = int(words[0][:30]) if count == 1 and words[0].isdecimal() else 0
        if not count:
            got = " ".join(words)[:40]
            self._fail_at(listed, f"<{listed.tag}> must give one value or more, got {got!r}")
        return count

    def _variables(self, element: Element, count: int) -> list[Variable]:
        if element.tag == REWARD:
            return [Variable(self._attributes(element, vname="")[0], REWARD)]
        values = self._words(listed := element[0])
        if listed.tag == "NumValues":
            values = [f"{_VALUES[element.tag][1]}{i}" for i in range(count)]
        numbers = {"*": ANY, "-": ANY}
        for i, value in enumerate(values):
            if numbers.setdefault(value, i) != i:
                cause = "cannot be a value" if value in "*-" else "is declared twice"
                self._fail_at(listed, f"{value[:80]!r} {cause}")
        if element.tag != "StateVar":
            return [Variable(self._attributes(element, vname="")[0], element.tag, values, numbers)]
        *names, flag = self._attributes(element, vnamePrev="", vnameCurr="", fullyObs="false")
        if flag.lower() not in _FLAGS:
            self._fail_at(element, f"fullyObs must be 'true' or 'false', got {flag[:40]!r}")
        return [
            Variable(name, kind, values, numbers, _FLAGS[flag.lower()])
            for name, kind in zip(names, (STATE, NEXT), strict=True)
        ]

    def _section(self, section: Element) -> list[Table]:
        given, parent_kinds = SECTIONS[section.tag]
        tables = []
        for element in self._children(section, ["Func" if given == REWARD else "CondProb"]):
            parts = self._parts(element, ("Var", "Parent", "Parameter"))
            if not (children := self._listed(parts["Var"], [given], section.tag)):
                self._fail_at(parts["Var"], "<Var> names no variable")
            parents = self._listed(parts["Parent"], parent_kinds, section.tag)
            children = [] if given == REWARD else children
            names = [variable.name for variable in parents + children]
            if len(names) > MAX_AXES:
                self._fail_at(element, f"the limit is {MAX_AXES} variables in a table")
            for name in (name for name in names if names.count(name) > 1):
                self._fail_at(element, f"{name!r} stands twice in <Var> and <Parent>")
            entries = Entries(1, *(len(variable.values) for variable in parents + children))
            tables.append(Table(self._lines[element], parents, children, entries))
            (form,) = self._attributes(parameter := parts["Parameter"], type="TBL")
            if form.upper() == "DD" or parameter.find("DAG") is not None:
                cause = "a decision diagram (type DD) is not supported. Write it as a table (TBL)"
                self._fail_at(parameter, cause)
            if form.upper() != "TBL":
                self._fail_at(parameter, f"the type must be 'TBL', got {form[:40]!r}")
            for entry in self._children(parameter, ["Entry"]):
                self._read_entry(entry, tables[-1])
        return tables

    def _listed(self, element: Element, kinds: Sequence[str], section: str) -> list[Variable]:
        """The variables that a <Var> or a <Parent> names."""
        names = [] if (words := self._words(element)) == ["null"] else words
        for name in names:
            if name not in self._named:
                hint = checks.suggestion(name, self._named)
                self._fail_at(element, f"unknown variable {name[:80]!r}.{hint}")
            if (kind := self._named[name].kind) not in kinds:
                cause = f"<{element.tag}> in <{section}> takes {' or '.join(kinds)}"
                self._fail_at(element, f"{cause}, but {name!r} is declared as {kind}")
        return [self._named[name] for name in names]

    def _read_entry(self, entry: Element, table: Table) -> None:
        """A `*` gives all values of a variable the same number, and a `-` gives each its own."""
        # The specification itself has a <ProbTable> of rewards.
        if len(self._parts(entry, ["Instance"], ("ProbTable", "ValueTable"))) != 2:
            self._fail_at(entry, "<Entry> needs either <ProbTable> or <ValueTable>")
        instance, listed = entry if entry[0].tag == "Instance" else entry[::-1]
        words, entries, line = self._words(instance), table.entries, self._lines[entry]
        index = [0, *self._index(instance, words, [*table.parents, *table.children])]
        axes = [axis for axis, word in enumerate(words, 1) if word == "-"]
        shape = [entries.shape[axis] for axis in axes]
        keyword = (listed.text or "").strip()[:9].lower() if table.children else ""
        if keyword == "uniform":
            return entries.add(index, 1 / math.prod(len(v.values) for v in table.children), line)
        if keyword == "identity":
            side = math.isqrt(math.prod(shape))
            if not axes or side**2 != math.prod(shape) or side not in np.cumprod(shape):
                self._fail_at(listed, "'identity' needs two '-', for as many values each")
            places, values = np.arange(side) * (side + 1), np.ones(side)
        else:
            what = "a probability" if table.children else "a reward"
            values = self._numbers(listed, math.prod(shape), what)
            if not axes:
                return entries.add(index, values[0], line)
            values = values[places := np.flatnonzero(values)]
        entries.add(index, 0.0, line)
        where = dict(zip(axes, np.unravel_index(places, shape), strict=True))
        entries.extend([where.get(axis, i) for axis, i in enumerate(index)], values, line)
        if len(entries) > MAX_ENTRIES:
            self._fail_at(entry, f"the table is past the limit of {MAX_ENTRIES:,} entries")

    def _index(self, instance: Element, words: list[str], axes: list[Variable]) -> list[int]:
        if len(words) != len(axes):
            names = " ".join(variable.name for variable in axes)
            self._fail_at(instance, f"<Instance> needs a value for each of: {names}, got {words}")
        try:
            return [variable.numbers[word] for variable, word in zip(axes, words, strict=True)]
        except KeyError:
            name, word, values = next(
                (variable.name, word, variable.values)
                for variable, word in zip(axes, words, strict=True)
                if word not in variable.numbers
            )
        hint = checks.suggestion(word, values) or f" They run from {values[0]} to {values[-1]}."
        self._fail_at(instance, f"{word[:80]!r} is not among the values of {name}.{hint}")

    def _numbers(self, element: Element, count: int, what: str) -> Floats:
        low, high = (-1e150, 1e150) if what == "a reward" else (0, 1)
        values = []
        for word in self._words(element):
            try:
                values.append(value := float(word.replace("−", "-")))
            except ValueError:
                advice = ". Use a decimal point, and spaces between numbers" * ("," in word)
                self._fail_at(element, f"{what} must be a number, got {word[:40]!r}{advice}")
            if not low <= value <= high:
                self._fail_at(element, f"{what} must be from {low:g} to {high:g}, got {word[:40]}")
        if len(values) != count:
            cause = f"needs {count:,} number{'s' * (count > 1)}, got {len(values):,}"
            advice = ". Only a '-' in <Instance> takes one for each value" * (count < len(values))
            self._fail_at(element, f"<{element.tag}> {cause}{advice * (element.tag != 'Discount')}")
        return np.array(values)
