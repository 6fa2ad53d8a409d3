"""How much a learned memory knows, measured against the exact posterior over hidden states."""

import copy
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from committed_agents.deep.memories import History
from committed_agents.deep.recurrent_policy import RecurrentPolicy
from committed_gym.policies import Policy
from committed_gym.task import Env, task_of
from committed_gym.utils import checks
from committed_gym.utils.checks import Floats, Ints
from committed_gym.utils.masks import MaskReader
from committed_gym.wrappers.belief import Belief
from committed_gym.wrappers.common import actions_of

if TYPE_CHECKING:
    from committed_agents.deep.policy import NetworkPolicy

# Faint traces, which even an untrained network keeps, are of no use to DQN and do not count.
_RIDGE = 1e-4
_LONGEST_EPISODE = 1000


class Probe(NamedTuple):
    """Shares of the belief's variance that linear maps explain, on steps they were not fitted to.

    Attributes:
        state: From the policy's state.
        observation: From the latest observation alone, which is what no memory achieves.
    """

    state: float
    observation: float


def belief_probe(
    policy: Policy,
    env: Env,
    *,
    wrap: Callable[[Env], Env] | None = None,
    steps: int = 6000,
    seed: int = 0,
) -> Probe:
    """Read the true belief from a policy's state with a linear map.

    A high share with a low return points to poor control, and a low share to a poor memory. The
    actions are uniform over the legal ones, so that all policies are probed on the same episodes.

    Args:
        policy: A policy of `MemoryPPO`, `NMQ`, `RecurrentPPO` or a `MemoryQ` such as `KernelQ`, or
            of `DQN` on observations that are not `Discrete`. A core's state is its output.
        env: An env with a model.
        wrap: What the env was wrapped in for training, if anything.
        steps: The steps to play. The map is fitted to the first two thirds.
        seed: Seeds the episodes.

    Returns:
        The shares. They are NaN if the belief never varies.
    """
    from committed_agents.deep.policy import NetworkPolicy

    if not isinstance(policy, NetworkPolicy | RecurrentPolicy):
        raise TypeError(f"only a network's state can be probed, got a {type(policy).__name__}")
    steps = checks.whole("steps", steps, 30, 10**7)
    random = np.random.default_rng(checks.whole("seed", seed, 0))
    # The three copies get the same seeds and actions, so they play the same episodes.
    plain, believed = copy.deepcopy(env), Belief(copy.deepcopy(env))
    wrapped = copy.deepcopy(env) if wrap is None else wrap(copy.deepcopy(env))
    rows, values = list[tuple[Floats, int, int, Floats]](), actions_of(wrapped, "belief_probe")
    longest, mask_of = task_of(env).horizon or _LONGEST_EPISODE, MaskReader(plain)
    while len(rows) < steps:
        start, action = int(random.integers(2**31)), -1
        results: list[Any] = [each.reset(seed=start) for each in (plain, believed, wrapped)]
        for _ in range(min(longest, steps - len(rows))):
            observation, belief, seen = (result[0] for result in results)
            rows.append((policy.inputs.raw(seen), action, observation, belief))
            mask = mask_of(results[0][-1])
            legal = range(int(values.size)) if mask is None else np.flatnonzero(mask).tolist()
            action = legal[random.integers(len(legal))]
            results = [each.step(values.value(action)) for each in (plain, believed, wrapped)]
            if results[0][2] or results[0][3]:
                break
    raw, actions, observations, beliefs = map(np.array, zip(*rows, strict=True))
    states = states_along(policy, raw, actions)
    one_hot = observations[:, None] == np.unique(observations)
    return Probe(explained(states, beliefs), explained(one_hot.astype(np.float64), beliefs))


def states_along(policy: "NetworkPolicy | RecurrentPolicy", raw: Floats, actions: Ints) -> Floats:
    """A policy's state at each raw observation, after the action before it, or -1 at a start."""
    if not isinstance(policy, RecurrentPolicy):
        history = History(policy.inputs(raw), actions, np.zeros(len(actions)))
        return policy.memory.shown(policy.memory.states(history)).astype(np.float64)

    from committed_agents.deep.torch_tools import one_thread, stepping

    firsts, network = np.flatnonzero(actions < 0), policy.network
    lengths = np.diff(firsts, append=len(actions))
    with one_thread(), stepping():
        features, rows = network.encoder.along(raw, actions[:, None], firsts, lengths, None, 64)
    return np.asarray(features[:, : network.sizes["width"]].double())[np.argsort(rows)]


def explained(given: Floats, wanted: Floats) -> float:
    """R² on the last third of the rows, of a ridge regression on the others."""
    split = len(given) * 2 // 3
    given, wanted = (rows - rows[:split].mean(axis=0) for rows in (given, wanted))
    gram = given[:split].T @ given[:split] + _RIDGE * split * np.eye(given.shape[1])
    weights = np.linalg.solve(gram, given[:split].T @ wanted[:split])
    total = float(np.sum(wanted[split:] ** 2))
    missed = float(np.sum((given[split:] @ weights - wanted[split:]) ** 2))
    return 1 - missed / total if total > 1e-20 else np.nan
