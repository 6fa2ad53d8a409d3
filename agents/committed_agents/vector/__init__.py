"""Many copies of the env that `learn` was given, all on its budget."""

from __future__ import annotations

from typing import TYPE_CHECKING

from gymnasium.spaces import Discrete
from gymnasium.vector import AutoresetMode

from committed_agents.vector.copies import PythonCopies
from committed_gym.task import Env, model_of
from committed_gym.utils import checks

if TYPE_CHECKING:
    from committed_agents.vector.compiled import CompiledCopies


def vectorize(
    env: Env, n: int, autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP
) -> CompiledCopies | PythonCopies:
    """A Gymnasium vector env of `n` copies of an env, for use within an agent's `learn`.

    Each step of each copy counts against the budget, and its episodes are logged in the run. The
    copies are seeded already, by the run's seed alone. On a model one compiled call steps them all.

    Besides Gymnasium's methods it has three for a learner that lets some copies wait. Each takes
    an array of the copies' numbers: `reset_some(copies)`, `step_some(copies, actions)` and
    `legal(copies)`. Use either these or `reset` and `step`.

    Args:
        env: The env that `learn` was given, or any other. It is not stepped itself.
        n: The number of copies.
        autoreset_mode: Gymnasium's "NextStep", "SameStep" or "Disabled".

    Returns:
        The vector env.

    >>> import gymnasium as gym
    >>> envs = vectorize(gym.make("committed_gym/Corridor-v0"), 3)
    >>> envs.reset()[0], envs.step([1, 1, 1])[1]
    (array([0, 0, 0]), array([-1., -1., -1.]))
    """
    n = checks.whole("n", n)
    if not isinstance(autoreset_mode, AutoresetMode):
        checks.choice("autoreset_mode", autoreset_mode, [mode.value for mode in AutoresetMode])
    model, mode = model_of(env), AutoresetMode(autoreset_mode)
    if model is not None and (env.observation_space, env.action_space) == (
        Discrete(model.n_features + 1),
        Discrete(model.n_actions),
    ):
        from committed_agents.vector.compiled import CompiledCopies

        return CompiledCopies(env, model, n, mode)
    return PythonCopies(env, n, mode)
