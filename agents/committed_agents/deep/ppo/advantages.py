"""What PPO learns from: advantages, and a bonus for rare observations."""

import numpy as np

from committed_agents.deep.rollouts import Rollout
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


def novelty(rollout: Rollout) -> Floats:
    """-log p where a sequence first shows an observation that a share p of the sequences show.

    The bonus grows as the policy gives up an observation, and is gone once it always gets there.
    """
    seen, count = rollout.rows.seen, len(rollout.firsts)
    whole_rows = seen[:, 0] if seen.shape[1] == 1 else seen.view(f"V{seen[0].nbytes}")[:, 0]
    observation = np.unique(whole_rows, return_inverse=True)[1]
    sequence = np.repeat(np.arange(count), rollout.lengths + 1)
    pairs, first_rows = np.unique(observation * count + sequence, return_index=True)
    bonus = np.zeros(len(seen))
    bonus[first_rows] = -np.log(np.bincount(pairs // count)[pairs // count] / count)
    return bonus
