"""The policy of an agent with a core. It is kept as arrays, and needs torch only to act."""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from committed_agents.deep import core_names
from committed_agents.deep.actions import FiniteActions, actions_from
from committed_agents.deep.core_names import Core
from committed_agents.deep.inputs import Inputs
from committed_gym.policies.storage import Arrays, Storable, from_json, storable, to_json
from committed_gym.utils import masks

if TYPE_CHECKING:
    from committed_agents.deep.actor import Actor, Batch

_WEIGHTS = "weights."


@storable("recurrent")
class RecurrentPolicy(Storable):
    """Acts on the outputs of a network with a core, on the CPU.

    Attributes:
        weights: The network's `state_dict`, as arrays. The core's start with "encoder.core.".
        temperature: Choices are drawn from the softmax of the outputs divided by this. 0 is greedy.
            Real actions are the outputs themselves.
        core: What makes the core. A stored policy looks that up by name when it first acts, so
            set this yourself for a core that has no name, such as a `lambda`.
    """

    def __init__(self, arrays: Arrays) -> None:
        self._arrays, self._facts = dict(arrays), to_json(arrays["details"])
        self.inputs, self.actions = Inputs.from_arrays(arrays), actions_from(self._facts["actions"])
        self.weights = {
            name.removeprefix(_WEIGHTS): array
            for name, array in arrays.items()
            if name.startswith(_WEIGHTS)
        }
        self.temperature: float = self._facts["temperature"]
        self.core: Core | None = None
        self.logs: dict[str, Any] = {}
        self._actor: list[Actor] = []  # which copies share, once one of them has made it
        self._random = np.random.default_rng(0)
        self.reset()

    @classmethod
    def of(cls, actor: Actor, core: Core, temperature: float) -> Self:
        """The policy of a network as it is now."""
        weights = {_WEIGHTS + k: v.cpu().numpy().copy() for k, v in actor.state_dict().items()}
        facts: dict[str, Any] = {"core": core_names.describe(core), "sizes": actor.sizes}
        facts |= {"actions": actor.actions.to_data(), "temperature": temperature}
        inputs = actor.encoder.observation.inputs.to_arrays()
        policy = cls(inputs | weights | {"details": from_json(facts)})
        policy.core = core
        policy._arrays["sample_output"] = policy._sample_output()
        return policy

    def reset(self) -> None:
        """Forget the episode so far."""
        self._episode: Batch | None = None

    def __call__(self, observation: Any, /, mask: ArrayLike | None = None) -> Any:
        """Take in an observation, and return one of the actions that `mask` allows."""
        if self._episode is None:
            self._episode = self.batch(1, self._random)
        legal = None
        if mask is not None and isinstance(self.actions, FiniteActions):
            legal = masks.checked(mask, self.actions.n)[None]
        action = self._episode.act(self.inputs.raw(observation)[None], legal)[0]
        return int(action) if isinstance(action, np.integer) else action

    def batch(self, size: int, seed: int | np.random.Generator = 0) -> Batch:
        """An object that plays `size` episodes at once."""
        from committed_agents.deep.actor import Batch

        return Batch(self.network, size, self.temperature, np.random.default_rng(seed))

    def seeded(self, seed: int) -> Self:
        """A copy whose random choices depend on this seed alone."""
        other = copy.copy(self)
        other._random = np.random.default_rng(seed)
        return other

    @property
    def network(self) -> Actor:
        """The torch module. Its core is `network.encoder.core`."""
        if not self._actor:
            self._actor.append(self._built())
            stored = self._arrays.get("sample_output")
            if stored is not None and not _close(self._sample_output(), stored):
                self._actor.clear()
                raise self._changed("the same weights now give other outputs")
        return self._actor[0]

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        """All that a file needs."""
        facts = self._facts | {"temperature": self.temperature}
        return self._arrays | {"details": from_json(facts)}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        """The inverse of `to_arrays`."""
        return cls(arrays)

    def __getstate__(self) -> dict[str, Any]:
        """The module is made again where it is needed."""
        return vars(self) | {"_actor": [], "_episode": None}

    def __copy__(self) -> Self:
        other = object.__new__(type(self))
        vars(other).update(vars(self), _episode=None)
        return other

    def _built(self) -> Actor:
        import torch

        from committed_agents.deep.actor import Actor

        core = core_names.find(self._facts["core"]) if self.core is None else self.core
        make = core_names.maker_of(core)
        with torch.random.fork_rng(devices=[]):
            actor = Actor(self.inputs, self.actions, make, **self._facts["sizes"]).eval()
        try:
            actor.load_state_dict({name: torch.tensor(w) for name, w in self.weights.items()})
        except RuntimeError as error:
            raise self._changed(str(error)) from None
        return actor

    def _sample_output(self) -> NDArray[Any]:
        """The core's output on a fixed input, by which a change in its code is noticed."""
        import torch

        from committed_agents.deep.torch_tools import one_thread, stepping

        core, size = self.network.encoder.core, self._facts["sizes"]["embedding"]
        with one_thread(), stepping():
            return np.asarray(core(torch.arange(8.0 * size).sin().view(8, 1, size), None)[0][-1, 0])

    def _changed(self, sign: str) -> ValueError:
        return ValueError(
            f"the core {self._facts['core']['name']} is not the one that this policy was trained "
            f"with: {sign}. Set policy.core to the class or function as it was then"
        )


def _close(found: NDArray[Any], stored: NDArray[Any]) -> bool:
    return bool(np.abs(found - stored).max() <= 1e-2 * np.abs(stored).max())
