"""A slippery lake, after Gymnasium's FrozenLake, with a coarse and noisy sense of place."""

from committed_gym.envs.pieces import MOVES, neighbour, require_size
from committed_gym.model import Model, Outcomes
from committed_gym.utils import checks


def lake(
    size: int = 5,
    holes: int = 3,
    block_width: int = 2,
    block_height: int = 2,
    slip: float = 0.5,
    noise: float = 0.0,
    discount: float = 0.99,
) -> Model:
    """Cross a slippery lake from the top left to the bottom right, seeing only roughly where.

    The lake is cut into blocks of cells that look alike. Blocks of `size` by 1 are its rows.

    Observations: the block, numbered in reading order.
    Actions: 0 up, 1 right, 2 down, 3 left. A move off the lake stays put.
    Rewards: only at the end.
    Episode end: a hole pays 0, and the goal 1. The horizon is 25 * size.

    Differences: FrozenLake shows the cell, slips with probability 2/3, has other maps, and numbers
    its actions in another order.

    Args:
        size: The cells along each edge.
        holes: The number of holes. They are scattered by a fixed rule, and many may bar the way.
        block_width, block_height: The size of a block.
        slip: The probability that a move goes to one of the two sides instead.
        noise: The probability that the sensor shows a block drawn uniformly instead.
        discount: The discount of returns.
    """
    size = checks.whole("size", size, 2, 1000)
    holes = checks.whole("holes", holes, 0, size**2 - 2)
    width = checks.whole("block_width", block_width, 1, 1000)
    height = checks.whole("block_height", block_height, 1, 1000)
    slip, noise = checks.real("slip", slip, 0, 1), checks.real("noise", noise, 0, 1)
    shown = -(-size // width) * -(-size // height) if noise else 1
    require_size(size**2 * shown, 12 * shown)
    cells = [(x, y) for y in range(size) for x in range(size)]
    scattered = sorted(range(1, size**2 - 1), key=lambda cell: cell**2 * 618_034 % 1_000_000)
    goal = cells[-1]
    ends = {goal, *(cells[cell] for cell in scattered[:holes])}
    block_of = {(x, y): f"block {x // width}, {y // height}" for x, y in cells}
    blocks = list(dict.fromkeys(block_of[cell] for cell in cells if cell not in ends))

    def step(cell: tuple[int, int], action: str) -> Outcomes:
        sides = ("left", "right") if action in ("up", "down") else ("up", "down")
        for move, probability in ({action: 1 - slip} | dict.fromkeys(sides, slip / 2)).items():
            target = neighbour(cell, move) if neighbour(cell, move) in block_of else cell
            yield probability, target, target == goal, target in ends

    def observe(cell: tuple[int, int]) -> dict[str, float]:
        errors = dict.fromkeys(blocks, noise / len(blocks)) if noise else {}
        return errors | {block_of[cell]: 1 - noise + noise / len(blocks)}

    return Model.from_dynamics(
        {cells[0]: 1},
        step,
        observe,
        MOVES,
        discount,
        default_horizon=25 * size,
        observations=blocks,
        position=lambda cell: cell,
    )
