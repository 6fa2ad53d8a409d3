"""A log as a CSV file, with a row for each step."""

import csv
import os
import re
import reprlib
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from committed_gym.episodes import cells
from committed_gym.episodes.log import UNSEEN, Log, Values, assemble, check_steps
from committed_gym.episodes.table import Column, read_table
from committed_gym.utils import checks
from committed_gym.utils.checks import Bools, Floats, Ints
from committed_gym.utils.files import PathLike, read_text, replacing

COLUMNS = ("episode", "observation", "action", "reward", "terminated")
#: These are read if the file has them.
OPTIONAL = ("step", "truncated")
#: The largest file. Reading one takes about ten times its size in memory.
MAX_BYTES = 10**9

_BLOCK = 10_000


def write_log(path: PathLike, log: Log) -> None:
    """Write a row for each step, and one with no action for each last observation."""
    seen = np.array(cells.cells_of("observation", log.observation_values), object)
    taken = np.array([*cells.cells_of("action", log.action_values), ""], object)
    ends, last = log.offsets[1:], log.next_observations[log.offsets[1:] - 1]
    closed = last != UNSEEN
    terminated = np.zeros(len(log.actions), np.int8)
    terminated[ends - 1] = log.terminated
    columns: tuple[NDArray[Any], ...] = (
        np.repeat(np.arange(len(ends)), np.diff(log.offsets) + closed),
        np.insert(log.observations, ends[closed], last[closed]),
        np.insert(log.actions, ends[closed], -1),
        np.insert(log.rewards, ends[closed], 0),
        np.insert(terminated, ends[closed], 0),
    )
    # Without the byte order mark, Excel would garble words that are not ASCII.
    encoding = "utf-8" if "".join([*seen, *taken]).isascii() else "utf-8-sig"
    with replacing(path, "w", encoding=encoding, newline="") as file:
        writer = csv.writer(file)
        writer.writerow(COLUMNS)
        for first in range(0, len(columns[0]), _BLOCK):
            episode, observation, action, reward, ended = (c[first:][:_BLOCK] for c in columns)
            paid, flags = (np.where(action < 0, "", c.astype(object)) for c in (reward, ended))
            block = episode.tolist(), seen[observation], taken[action], paid, flags
            writer.writerows(zip(*block, strict=True))


def read_log(path: PathLike) -> Log:
    """Read such a file. An error names the row as a spreadsheet numbers it."""
    name = checks.printable(os.fspath(path))
    if (size := os.path.getsize(path)) > MAX_BYTES:
        raise ValueError(f"{name} has {size:,} bytes, past the limit of {MAX_BYTES:,}")
    text = read_text(path)
    try:
        return _Rows(*read_table(text, COLUMNS, OPTIONAL)).log()
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None


class _Rows:
    """The rows of a file, and the checks that they make whole episodes."""

    def __init__(self, numbers: Ints, columns: dict[str, Column], separator: str) -> None:
        self.numbers, self.columns, self.separator = numbers, columns, separator

    def log(self) -> Log:
        if not len(self.numbers):
            raise ValueError("there is no row below the names of the columns")
        self._refuse(
            self._where("terminated", lambda cell: cell.lower() == "terminated"),
            "the columns are named again. Read each log from a file of its own, and join them by +",
        )
        for name in "episode", "observation":
            self._refuse(self._where(name, lambda cell: not cell), f"the {name} is empty")
        self._sort()
        episode = self.columns["episode"].codes
        is_last = np.append(episode[1:] != episode[:-1], True)
        unpaid = self._where("reward", lambda cell: cell.lower() in cells.MISSING)
        closing = self._where("action", lambda cell: not cell)
        closing |= is_last & unpaid & self._where("action", lambda cell: cell in ("NA", "NaN"))
        only_last = "it has no action, which only the last row of an episode may lack"
        self._refuse(closing & ~is_last, only_last)
        rewards, stepping = self._numbers("reward", ~(closing & unpaid)), ~closing
        self._refuse(
            closing & ~unpaid & (rewards != 0),
            "it has the reward {} but no action. A row's reward is what that row's action earned",
            "reward",
        )
        terminated = self._flags("terminated", stepping)
        ended = terminated | self._flags("truncated", stepping)
        self._refuse(
            stepping & np.append(False, (ended & ~is_last)[:-1]),
            "episode {} goes on after it has ended. Each episode needs a name of its own",
            "episode",
        )
        lengths = np.bincount(episode, stepping).astype(np.int64)
        check_steps(int(lengths.sum()))
        has_terminated, played = np.bincount(episode, terminated) > 0, lengths > 0
        if not played.any():
            raise ValueError("no row has an action")
        # What is shown on termination is not kept, so it does not decide if the rest are numbers.
        shown = stepping | (played & ~has_terminated)[episode]
        observations, observation_values = self._values("observation", shown)
        actions, action_values = self._values("action", stepping)
        last = np.where(closing, observations, UNSEEN)[is_last]
        steps = observations[stepping], actions[stepping], rewards[stepping]
        ends = last[played], has_terminated[played]
        return assemble(lengths[played], *steps, *ends, observation_values, action_values)

    def _sort(self) -> None:
        """Put each episode's rows together and in order, and the episodes as they first occur."""
        episode = self.columns["episode"].codes
        if "step" not in self.columns:
            # Envs that ran side by side would look like two logs that use the same names.
            self._refuse(
                np.diff(episode, prepend=0) < 0,
                "episode {} began earlier, and another came between. Give each episode a name of "
                "its own, or if they ran side by side, add a column 'step' that orders their rows",
                "episode",
            )
            return
        step = self._numbers("step", np.ones(len(episode), bool))
        order = np.lexsort((step, episode))
        self.numbers = self.numbers[order]
        self.columns = {k: c._replace(codes=c.codes[order]) for k, c in self.columns.items()}
        again = (np.diff(episode[order]) == 0) & (np.diff(step[order]) == 0)
        self._refuse(np.append(False, again), "episode {} has step {} twice", "episode", "step")

    def _numbers(self, name: str, needed: Bools) -> Floats:
        codes, texts = self.columns[name]
        numbers: Floats = np.array(cells.numbers_of(texts, self.separator))[codes]
        if (faulty := needed & ~np.isfinite(numbers)).any():
            self._refuse(
                faulty & self._where(name, lambda cell: bool(re.search(r"\d[.,]\d{3}\b", cell))),
                f"the {name} {{}} may have a mark between thousands. Leave such marks out, or if "
                "it is a decimal mark, add a 0 at the end",
                name,
            )
            self._refuse(faulty, f"the {name} must be a finite number, got {{}}", name)
        return numbers

    def _flags(self, name: str, stepping: Bools) -> Bools:
        """An empty cell means no, unless the column spells that out elsewhere."""
        if name not in self.columns:
            return np.zeros_like(stepping)
        yes = self._where(name, lambda cell: cells.FLAGS.get(cell.lower()) is True)
        no = self._where(name, lambda cell: cells.FLAGS.get(cell.lower()) is False)
        if not no.any():
            no = self._where(name, lambda cell: not cell)
        no |= ~stepping & self._where(name, lambda cell: cell.lower() in cells.MISSING)
        self._refuse(~(yes | no), f"{name} must be true or false, or 1 or 0, got {{}}", name)
        return yes

    def _values(self, name: str, used: Bools) -> tuple[Ints, list[object]]:
        """The number of each used row's value, and the values."""
        (codes, texts), values = self.columns[name], Values(name)
        self._refuse(
            used & self._where(name, lambda cell: "\n" in cell),
            f"the {name} {{}} goes over several lines. Is a double quote missing?",
            name,
        )
        occurring = np.flatnonzero(np.bincount(codes[used]))
        numbers = np.full(len(texts), UNSEEN)
        numbers[occurring] = [*map(values.number, cells.values_of([texts[c] for c in occurring]))]
        return numbers[codes], values.values

    def _where(self, name: str, test: Callable[[str], bool]) -> Bools:
        codes, texts = self.columns[name]
        found: Bools = np.fromiter(map(test, texts), bool, len(texts))[codes]
        return found

    def _refuse(self, faulty: Bools, message: str, *names: str) -> None:
        """Raise for the first faulty row. The message has a place for its cell in each column."""
        if faulty.any():
            index = np.flatnonzero(faulty)[self.numbers[faulty].argmin()]
            shown = (reprlib.repr(self.columns[name].cell(index)) for name in names)
            raise ValueError(f"row {self.numbers[index]}: {message.format(*shown)}")
