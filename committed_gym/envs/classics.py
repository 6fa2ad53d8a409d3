"""Well-known problems with aliased states, and the user's own mazes and files."""

import os
from collections.abc import Sequence

from committed_gym.model import Model

_SUTTON = """
    .......#G
    ..#....#.
    ..#....#.
    ..#......
    .....#...
    .........
"""


def maze(
    layout: str | Sequence[str] = "S.... .###. ....G", sides: int = 4, discount: float = 1.0
) -> Model:
    """A maze drawn in text, in which the agent sees only the walls around it.

    Observations: each pattern of walls, numbered as it first occurs in reading order. The border
    counts as a wall.
    Actions: 0 up, 1 right, 2 down, 3 left.
    Rewards: -1 a step.
    Episode end: a goal. The horizon is twice the number of free cells, and at least 100.

    Args:
        layout: Rows of "." free, "#" wall, "G" goal and "S" start, as a list, as lines, or on
            one line with spaces between them. With no "S", every free cell is a start.
        sides: 4, or 8 to see the diagonal neighbours too.
        discount: The discount of returns.
    """
    return Model.from_maze(layout, sides, discount)


def sutton_maze(discount: float = 1.0) -> Model:
    """Sutton's grid world of 46 free cells, seen through 8 neighbours: 30 features.

    Observations, actions, rewards and episode end: as in any maze, with a uniform start.

    Args:
        discount: The discount of returns.
    """
    return maze(_SUTTON, 8, discount)


def cheese_maze(discount: float = 1.0) -> Model:
    """Three aisles that look alike, seen through 4 sides. No reactive policy always ends.

    Observations, actions, rewards and episode end: as in any maze, with a uniform start.

    Args:
        discount: The discount of returns.
    """
    return maze([".....", ".#.#.", ".#G#."], 4, discount)


def short_corridor(discount: float = 1.0) -> Model:
    """Three cells that look alike, where only a random policy ends (Sutton and Barto, Ex. 13.1).

    Observations: always 0.
    Actions: 0 left, 1 right, but reversed in the second cell. Left does nothing in the first.
    Rewards: -1 a step.
    Episode end: right from the third cell.

    Args:
        discount: The discount of returns.
    """
    targets = [(0, 1), (2, 0), (1, 3)]
    return Model.from_table(
        [[[(1.0, min(cell, 2), -1.0, cell == 3)] for cell in pair] for pair in targets],
        start=[1, 0, 0],
        features=[0, 0, 0],
        discount=discount,
        positions=[(0, 0), (1, 0), (2, 0)],
        feature_names=["corridor"],
        action_names=["left", "right"],
    )


def pomdp_file(path: str | os.PathLike[str], observe_start: bool = False) -> Model:
    """A file in Cassandra's .POMDP format.

    Observations: the file's, in its order, and then a blank one for the start.
    Actions and rewards: the file's. Costs are negated.
    Episode end: an absorbing state that pays nothing. The horizon leaves a tail of weight 1e-12,
    and is 1,000 at discount 1.

    Args:
        path: The file.
        observe_start: Draw a first observation in place of the blank one.
    """
    return Model.from_pomdp(path, observe_start)
