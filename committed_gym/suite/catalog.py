"""The suite's tasks and budgets. A change here raises `VERSION`, and needs new anchors."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from committed_gym.registration import NAMESPACE

#: Results name it, as means over the tasks of different versions cannot be compared.
VERSION = 2

TRACKS = ("reactive", "memory")
DIFFICULTIES = ("easy", "medium", "hard")
#: What a task may test.
TAGS = {
    "aliasing": "acting well where different states look alike",
    "credit": "learning from a reward that comes long after its cause",
    "recall": "keeping something in mind over a delay",
    "capacity": "keeping much in mind",
    "counting": "keeping track of what has happened",
    "localization": "finding out where one is",
    "information": "paying to find something out",
    "filtering": "seeing through noise",
}
#: The steps that an agent may take on a task, by track and difficulty.
STEPS = {
    "reactive": {"easy": 200_000, "medium": 1_000_000, "hard": 3_000_000},
    "memory": {"easy": 20_000, "medium": 500_000, "hard": 2_000_000},
}

_RING = "S.... .###. ....G"
_HALLS = "S..#..... ...#..#.. ...#..#.. ......#.. ......#.G"
_ROOMS = (
    ".....#......#..G "
    ".....#......#... "
    "..#..#..##...... "
    "..#.....##...... "
    "..#.........#... "
    ".....#......#... "
    ".....#.......... "
    "................"
)
_LAKE = "size holes block_width block_height slip noise"
_GARNET = "states features actions noise"

# By track and the version that added them: a family, its tags, the names of its arguments, and
# their values from easy on. None is no task.
_ROWS: dict[tuple[str, int], list[tuple[str, str, str, list[Any]]]] = {
    ("reactive", 1): [
        ("Corridor", "aliasing", "length", [10, 100, 500]),
        ("TwoEntranceCorridor", "aliasing", "length", [10, 50]),
        ("Fig2Gadget", "aliasing", "", [()]),
        ("Fig4Gadget", "aliasing", "", [()]),
        ("Fig6Gadget", "aliasing", "", [()]),
        ("MemoryTMaze", "aliasing", "length", [5, 30, 150]),
        ("Maze", "aliasing", "layout sides", [(_RING, 4), (_HALLS, 8), (_ROOMS, 8)]),
        ("SuttonMaze", "aliasing", "", [None, ()]),
        ("FourByThree", "aliasing filtering", "", [None, ()]),
        ("CompassWorld", "aliasing", "size goal_row", [(4, 0), (10, 0), (30, 0)]),
        ("Umbrella", "credit", "length", [4, 20, 80]),
        ("KeyDoor", "credit", "delay colours", [(3, 1), (10, 1), (30, 1)]),
        ("HigherLower", "aliasing filtering", "ranks", [6]),
        ("Bandit", "aliasing filtering", "pulls", [None, 10]),
    ],
    ("reactive", 2): [
        ("Lake", "aliasing filtering", _LAKE, [(7, 6, 3, 3, 0.5, 0.1)]),
        ("Lake", "aliasing credit", _LAKE, [None, (8, 10, 1, 8, 0.6, 0), (10, 12, 10, 1, 0.5, 0)]),
        ("Garnet", "aliasing filtering", _GARNET, [(40, 8, 4, 0.05), (60, 9, 3, 0.1)]),
        ("Garnet", "aliasing", _GARNET, [None, None, (100, 12, 3, 0)]),
        ("RockSample", "information filtering", "size rocks", [(2, 2), (3, 3), (4, 2)]),
        ("Hallway", "aliasing filtering", "rooms noise", [(2, 0.05), None, (3, 0.1)]),
        ("PartPainting", "information filtering", "parts accuracy", [(3, 0.8)]),
        ("Tiger", "information filtering", "accuracy", [0.92]),
        ("CheeseMaze", "aliasing", "published", [True]),
    ],
    ("memory", 1): [
        ("TMaze", "recall", "length", [3, 30, 200]),
        ("ActiveTMaze", "recall information", "length", [2, 15, 100]),
        ("KeyDoor", "recall credit", "delay colours", [(2, 2), (10, 3), (60, 4)]),
        ("MemoryChain", "recall capacity", "length bits", [(3, 1), (20, 3), (14, 12)]),
        ("RepeatFirst", "recall", "length", [6, 50, 400]),
        ("RepeatPrevious", "capacity", "delay length", [(1, 12), (2, 20), (4, 24)]),
        ("Autoencode", "capacity", "length suits", [(2, 2), (4, 2), (7, 4)]),
        ("Concentration", "capacity", "pairs", [None, 2, 3]),
        ("CountRecall", "counting", "length", [3, 8, 24]),
        ("HigherLower", "counting", "ranks", [None, 5, 12]),
        ("LoadUnload", "counting", "length", [5, 12]),
        ("ParityCheck", "counting", "length", [2, 6, 30]),
        ("ShortCorridor", "localization", "", [()]),
        ("CheeseMaze", "localization", "", [()]),
        ("FourByThree", "localization filtering", "", [None, ()]),
        ("CompassWorld", "localization", "size", [3, 5, 7]),
        ("Hallway", "localization filtering", "rooms", [None, 2, 4]),
        ("Tiger", "information filtering", "accuracy", [0.85, 0.7]),
        ("HeavenHell", "information recall", "size", [1, 3, 10]),
        ("RockSample", "information", "size rocks", [None, (4, 3), (5, 5)]),
        ("Battleship", "information", "size ship", [None, (3, 2), (4, 3)]),
        ("Bandit", "information counting", "pulls", [None, 15, 30]),
        ("Shuttle", "filtering", "distance", [1, 4]),
        ("PartPainting", "filtering information", "parts accuracy", [(1, 0.75), (3, 0.7)]),
        ("MachineRepair", "filtering", "components", [1, 3]),
    ],
}


@dataclass(frozen=True)
class Definition:
    """A task before it is solved. `Task` inherits these fields, and describes them."""

    family: str
    track: str
    difficulty: str
    tags: tuple[str, ...]
    steps: int
    arguments: Mapping[str, Any] = field(hash=False)
    since: int

    @property
    def id(self) -> str:
        """The family's id for `gym.make`."""
        return f"{NAMESPACE}/{self.family}-v0"


def _arguments(names: str, values: Any) -> dict[str, Any]:
    return dict(zip(names.split(), values if isinstance(values, tuple) else [values], strict=True))


#: Every task by its name.
ENTRIES = {
    f"{family}-{track}-{level}": Definition(
        family,
        track,
        level,
        tuple(tags.split()),
        STEPS[track][level],
        _arguments(names, values),
        since,
    )
    for (track, since), rows in _ROWS.items()
    for family, tags, names, sizes in rows
    for level, values in zip(DIFFICULTIES, sizes, strict=False)
    if values is not None
}
