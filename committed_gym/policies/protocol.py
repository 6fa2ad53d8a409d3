"""What every policy can do."""

import functools
import inspect
from typing import Any, Protocol, runtime_checkable

from numpy.typing import ArrayLike

from committed_gym.utils.checks import Bools, Ints


@runtime_checkable
class Policy(Protocol):
    """Acts in a Gymnasium loop: `reset()` before each episode, then one call per observation.

    If its call has an argument `mask`, it is given a boolean for each action, true for the legal
    ones, on an env that says which those are.

    The policy that `learn` returns may have `logs`, a dict of `(step, value)` rows by name, which
    the run keeps as `run.logs`.

    A policy that is slow to call, as a network is, should be a `BatchPolicy` too.
    """

    def reset(self) -> None:
        """Forget the episode so far."""

    def __call__(self, observation: Any, /) -> Any:
        """The action to take."""


class Batch(Protocol):
    """Plays several episodes side by side, each as its policy would."""

    def __call__(self, observations: Any, mask: Bools | None, /) -> Any:
        """The action of each episode, stacked on axis 0.

        Args:
            observations: One for each episode, stacked as a Gymnasium vector env gives them.
            mask: (episodes, actions) Which are legal, or None if the env does not say.
        """

    def keep(self, rows: Ints, /) -> None:
        """Drop all episodes but these. From now on, row i is what was row `rows[i]`."""


class BatchPolicy(Policy, Protocol):
    """A policy that can also play many episodes at once, which scores on a model then do."""

    def batch(self, size: int, seed: int, /) -> Batch:
        """`size` episodes that all start now. Their random choices are independent, from `seed`."""


def plays_batches(policy: object) -> bool:
    """Whether a policy has `batch`. It does not count in a subclass that acts in another way."""
    for members in map(vars, type(policy).__mro__):
        if "batch" in members or "__call__" in members or "reset" in members:
            return callable(members.get("batch"))
    return False


def act(policy: Any, observation: Any, mask: ArrayLike | None) -> Any:
    """Call a policy, with the mask if there is one and the policy takes it."""
    if mask is None or not _takes_mask(
        policy if inspect.isroutine(policy) else type(policy).__call__
    ):
        return policy(observation)
    return policy(observation, mask=mask)


@functools.lru_cache(maxsize=64)
def _takes_mask(call: Any) -> bool:
    return "mask" in inspect.signature(call).parameters
