"""Spares a score the steps in which a table goes round in a cycle, where that is certain.

Gymnasium's CliffWalking has no time limit, so such an episode lasts 100,000 steps, and a short
run's scores would take fifty times as long as its training. Its `step` only looks up the table `P`.
Where that has no random outcome, the rest of the episode can be read from it, to the same bits.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from committed_gym.policies import Policy, TablePolicy, greedy
from committed_gym.policies.episodes import Moment
from committed_gym.policies.spaces import Spaces
from committed_gym.task import Env, discount_of, is_neutral, layers
from committed_gym.utils.limits import DEFAULT_HORIZON
from committed_gym.utils.meter import Meter

# A subclass has another module, and may step in another way.
_LOOKS_UP = "gymnasium.envs.toy_text.cliffwalking", "gymnasium.envs.toy_text.frozen_lake"

#: The next state and the reward, in each state from which an episode surely never ends.
Cycles = dict[int, tuple[int, float]]


def cycles_of(policy: Policy, env: Env) -> Cycles:
    """A policy's cycles and the ways into them, or none if they cannot be known."""
    base: Any = env.unwrapped
    if type(policy) is not TablePolicy or policy.spaces != Spaces() or not _is_its_table(env):
        return {}
    moves: Cycles = {}
    for state, best in enumerate(greedy(policy.q[: len(base.P)])):
        _, next_state, reward, terminated = base.P[state][int(best.argmax())][0]
        if best.sum() == 1 and not terminated:
            moves[state] = int(next_state), float(reward)
    while leaving := [state for state, (target, _) in moves.items() if target not in moves]:
        for state in leaving:
            del moves[state]
    return moves


def skipping(played: Iterator[Moment], cycles: Cycles, meter: Meter) -> Iterator[Moment]:
    """An episode's moments. Once in `cycles`, it has only those that end its head and its tail."""
    for moment in played:
        yield moment
        if not (moment.terminated or moment.truncated) and moment.observation in cycles:
            break
    else:
        return
    state, reward, total = moment.observation, moment.reward, moment.total
    for stop in DEFAULT_HORIZON, meter.limit:
        for _ in range(meter.elapsed, stop):
            state, reward = cycles[state]
            total += reward
        meter.elapsed, cut = max(meter.elapsed, stop), stop == meter.limit
        meter.tally.endless |= cut
        yield Moment(None, reward, state, False, cut, total)


def _is_its_table(env: Env) -> bool:
    """Whether `P` says all that will happen, so that no draw of the env's generator matters."""
    base: Any = env.unwrapped
    return (
        type(base).__module__ in _LOOKS_UP
        and "step" not in vars(base)
        and all(map(is_neutral, list(layers(env))[:-1]))
        and discount_of(env) is None
        and np.count_nonzero(base.initial_state_distrib) == 1
        and all(len(outcomes) == 1 for row in base.P.values() for outcomes in row.values())
    )
