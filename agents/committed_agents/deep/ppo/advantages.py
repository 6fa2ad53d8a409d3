"""How much better than expected each choice turned out."""

import numpy as np

from committed_gym.utils.checks import Floats, Ints
from committed_gym.utils.compiled import jit


@jit
def gae(
    rewards: Floats, discounts: Floats, values: Floats, lambda_: float, firsts: Ints, lengths: Ints
) -> Floats:
    """Generalised advantage estimation (Schulman et al., 2016): Aₜ = δₜ + γλAₜ₊₁.

    δₜ = rₜ₊₁ + γVₜ₊₁ - Vₜ, where row t + 1 has the reward and the discount of the choice at row t.
    A sequence's last row has no choice, and gets 0.
    """
    advantages = np.zeros(len(values))
    for sequence, first in enumerate(firsts):
        for t in range(first + lengths[sequence] - 1, first - 1, -1):
            delta = rewards[t + 1] + discounts[t + 1] * values[t + 1] - values[t]
            advantages[t] = delta + discounts[t + 1] * lambda_ * advantages[t + 1]
    return advantages
