"""A finite policy's episodes on a model, in one compiled loop."""

from typing import Any

import numpy as np

from committed_gym.utils import sampling
from committed_gym.utils.checks import Bools, Floats, Ints
from committed_gym.utils.compiled import inline, jit
from committed_gym.utils.sampling import GOLDEN, UNIT, OutcomeTables, locate, mix

inline(sampling.mix)
inline(sampling.locate)


@inline
def _uniform(seed: int, draw: int) -> Any:
    """The number at place `draw` in a SplitMix64 stream."""
    word = mix(np.uint64(seed)) + np.uint64(draw + 1) * GOLDEN
    return np.int64(mix(word) >> np.uint64(32)) * UNIT


@jit
def simulate(
    tables: OutcomeTables,
    policy: Floats,
    memories: Ints,
    n_actions: int,
    horizon: int,
    seed: int,
    observations: Ints,
    actions: Ints,
    outcomes: Ints,
    ends: Bools,
) -> None:
    """Fill the last four arrays, a step at a time. `ends` marks each episode's last step.

    `policy` has the cumulative probabilities of the actions, for each memory and feature.
    """
    offsets, cumulative, features = tables.offsets, tables.cumulative, memories.shape[1]
    outcome = memory = elapsed = 0
    for step in range(len(actions)):
        if elapsed == 0:
            first, count = offsets[-2], offsets[-1] - offsets[-2]
            outcome, memory = locate(cumulative, first, count, _uniform(seed, 3 * step)), 0
        observation = tables.observation[outcome]
        rule = (memory * features + observation) * n_actions
        action = locate(policy, rule, n_actions, _uniform(seed, 3 * step + 1)) - rule
        row = tables.next_state[outcome] * n_actions + action
        first, count = offsets[row], offsets[row + 1] - offsets[row]
        outcome = locate(cumulative, first, count, _uniform(seed, 3 * step + 2))
        observations[step], actions[step], outcomes[step] = observation, action, outcome
        memory, elapsed = memories[memory, observation], elapsed + 1
        if tables.observation[outcome] == features or elapsed == horizon:
            ends[step], elapsed = True, 0
