"""What every policy can do."""

from typing import Any, Protocol, runtime_checkable


@runtime_checkable
class Policy(Protocol):
    """Acts in a Gymnasium loop: `reset()` before each episode, then one call per observation.

    The policy that `learn` returns may have `logs`, a dict of `(step, value)` rows by name, which
    the run keeps as `run.logs`.
    """

    def reset(self) -> None:
        """Forget the episode so far."""

    def __call__(self, observation: Any, /) -> Any:
        """The action to take."""
