"""Rock sample, of Smith and Simmons (2004)."""

import math
from itertools import product
from typing import Any

import numpy as np

from committed_gym.envs.pieces import DISCOUNTED_HORIZON, MOVES, neighbour, require_size
from committed_gym.formats.array_dynamics import States, read_array_dynamics
from committed_gym.formats.sensors import BLANK, horizon_for
from committed_gym.model import Model
from committed_gym.utils import checks

_GOOD, _BAD, _NOTHING = range(3)
# Where papers put the rocks, for a size and a number of rocks: (x, y), with y from the bottom.
_USUAL_PLACES = {
    (7, 8): ((2, 0), (0, 1), (3, 1), (6, 3), (2, 4), (3, 4), (5, 5), (1, 6)),
    (11, 11): (
        *((0, 3), (0, 7), (1, 8), (2, 4), (3, 3), (3, 8)),
        *((4, 3), (5, 8), (6, 1), (9, 3), (9, 9)),
    ),
}


def rock_sample(
    size: int = 3,
    rocks: int = 2,
    reach: float | None = None,
    discount: float = 0.95,
    published: bool = False,
) -> Model:
    """A rover samples the good rocks on a grid, and leaves to the right. Its sensor errs from afar.

    Each rock is good with probability 1/2, and bad once sampled. The rover starts in the middle of
    the left edge. The function `rock_places` says where the rocks lie.

    Observations: the rover's cell, with "good" or "bad" after a check, numbered as first reached.
    Actions: 0 up, 1 right, 2 down, 3 left, 4 sample, 5 + i check rock i.
    Rewards: 10 for sampling a good rock and -10 for a bad one.
    Episode end: leaving by the right edge pays 10. The horizon is 200.

    Differences: in the published problem, sampling a cell with no rock, or leaving by another edge,
    costs 100 and ends the episode. Here both are free, and the rover stays. Its rover is not told
    its cell, which it can work out. The usual 7×8 problem has a reach of 20, and its rocks lie
    elsewhere.

    Args:
        size: The cells along each edge.
        rocks: The number of rocks.
        reach: A check at distance d is right with probability (1 + 2 ** (-d / reach)) / 2. By
            default 2, and 20 for the published problem.
        discount: The discount of returns.
        published: Whether to make Smith and Simmons' problem, with the usual rocks for sizes 7 and
            11 with 8 and 11 rocks. It shows 0 good, as after any action but a check, 1 bad, and 2
            before the first action. Its horizon is that of `Model.from_pomdp`.
    """
    size, published = checks.whole("size", size, 2, 1000), checks.flag("published", published)
    reach = checks.real("reach", (20 if published else 2) if reach is None else reach, 0.01)
    discount = checks.real("discount", discount, 0, 1)
    rocks = checks.whole("rocks", rocks, 1, min(size**2, 20))
    require_size(3 * size**2 * 2**rocks, 5 + 2 * rocks)
    places = rock_places(size, rocks)
    if published and (size, rocks) in _USUAL_PLACES:
        places = [(x, size - 1 - y) for x, y in _USUAL_PLACES[size, rocks]]
    targets = {f"check {rock}": rock for rock in range(rocks)}
    cells = list(product(range(size), repeat=2))

    # These rules take all states at once: the rover's column and row, and each rock's quality.
    def step(state: States, action: str) -> list[Any]:
        x, y, *good = state
        if action in targets:
            return [(1, state, 0, False)]
        works: Any
        reward: Any
        if action in MOVES:
            x, y = neighbour((x, y), action)
            works = (x >= 0) & (y >= 0) & (y < size)
            reward = 10 * (x == size)
        else:
            here = np.array([(x == column) & (y == row) for column, row in places])
            works = here.any(axis=0)
            reward = np.where((good & here).any(axis=0), 10, -10)
            good = good & ~here
        return [
            (works, (x, y, *good), reward, x == size),
            (~works, state, -100 * published, published),  # off the grid, or no rock to sample
        ]

    def observe(state: States, action: str | None) -> list[Any]:
        x, y, *good = state
        place = 0 if published else 3 * (x * size + y)
        if action not in targets:
            return [(1, _GOOD if published and action else place + _NOTHING)]
        rock = targets[action]
        # Rounded, so that the model is the same to the last bit with any maths library.
        by_cell = [round((1 + 2 ** (-math.dist(c, places[rock]) / reach)) / 2, 6) for c in cells]
        right = np.array(by_cell)[x * size + y]
        truth, error = np.where(good[rock], _GOOD, _BAD), np.where(good[rock], _BAD, _GOOD)
        return [(right, place + truth), (1 - right, place + error)]

    start = np.zeros((size, size, *[2] * rocks))
    start[0, size // 2] = 1 / 2**rocks
    with_cell = [f"{cell}{reading}" for cell in cells for reading in (" good", " bad", "")]
    problem = read_array_dynamics(
        start,
        step,
        observe,
        states=list(product(cells, product((False, True), repeat=rocks))),
        actions=[*MOVES, "sample", *targets],
        observations=["good", "bad", BLANK] if published else with_cell,
        renumber=not published,
    )
    return Model(
        **problem,
        discount=discount,
        default_horizon=horizon_for(discount) if published else DISCOUNTED_HORIZON,
        positions=[cell for cell, _ in problem["underlying"].values],
    )


def rock_places(size: int, rocks: int) -> list[tuple[int, int]]:
    """The (column, row) of each rock, scattered by multiples of the golden ratio."""
    scattered = sorted(range(size**2), key=lambda cell: (cell + 1) * 618_034 % 1_000_000)
    return [(cell % size, cell // size) for cell in scattered[:rocks]]
