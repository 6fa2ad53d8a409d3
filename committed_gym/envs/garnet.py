"""Random problems, after the Garnet MDPs of Archibald, McKinnon and Thomas (1995)."""

import itertools
from random import Random

from committed_gym.envs.pieces import DISCOUNTED_HORIZON, require_size, uniform
from committed_gym.model import Model
from committed_gym.utils import checks


def garnet(
    states: int = 6,
    features: int = 3,
    actions: int = 2,
    branching: int = 2,
    noise: float = 0.0,
    draw: int = 0,
    discount: float = 0.95,
) -> Model:
    """A random model, in which the states that look alike have nothing else in common.

    Each action leads to `branching` random states, with probabilities that cut the unit interval
    at random points. An episode starts in any state.

    Observations: the state's number modulo `features`.
    Actions: numbers from 0.
    Rewards: one for each state and action, drawn once, uniformly from -1 to 1.
    Episode end: none. The horizon is 200.

    Differences: a Garnet problem shows its state. The sensor and the rewards' range are ours.

    Args:
        states, features, actions: How many there are of each.
        branching: The number of next states that are drawn. The same one may come twice.
        noise: The probability that the sensor shows a feature drawn uniformly instead.
        draw: The seed from which the model is drawn.
        discount: The discount of returns.
    """
    states = checks.whole("states", states, 1, 10**6)
    features = checks.whole("features", features, 1, states)
    actions = checks.whole("actions", actions, 1, 1000)
    branching = checks.whole("branching", branching, 1, 1000)
    noise = checks.real("noise", noise, 0, 1)
    shown = features if noise else 1
    require_size(states * shown, actions * branching * shown)
    # Python promises that this method gives the same numbers in every release. NumPy does not.
    random = Random(checks.whole("draw", draw, 0, 2**32)).random

    def outcomes() -> list[tuple[float, int, float, bool]]:
        cuts, reward = sorted(random() for _ in range(branching - 1)), 2 * random() - 1
        return [
            (high - low, int(random() * states), reward, False)
            for low, high in itertools.pairwise([0, *cuts, 1])
        ]

    def observe(state: int) -> dict[int, float]:
        errors = dict.fromkeys(range(features), noise / features) if noise else {}
        return errors | {state % features: 1 - noise + noise / features}

    table = [[outcomes() for _ in range(actions)] for _ in range(states)]
    return Model.from_dynamics(
        uniform(range(states)),
        lambda state, action: table[state][action],
        observe,
        range(actions),
        discount,
        default_horizon=DISCOUNTED_HORIZON,
        observations=range(features),
    )
