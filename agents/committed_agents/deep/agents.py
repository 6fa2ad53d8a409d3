"""The deep agents that are written here: DQN, DQN on a learned memory, and `MemoryPPO`."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, ClassVar

from committed_agents.deep.memories import LearnedMemory, NoMemory, Problem
from committed_agents.deep.ppo.settings import MemoryPPOSettings
from committed_agents.deep.settings import (
    DQNSettings,
    KernelSettings,
    MemorySettings,
    NMQSettings,
    with_settings,
)
from committed_agents.protocol import Policy, Report
from committed_gym.task import Env

if TYPE_CHECKING:
    from committed_agents.deep.learner import MakeMemory


@with_settings
@dataclass(frozen=True, kw_only=True)
class DQN(DQNSettings):
    """DQN on the observations themselves: the baseline of CSBD section 4.1.

    With `Discrete` observations its policy is a table, which is scored exactly.

    >>> DQN(layers=[32], epsilon=0.05).layers
    (32,)
    """

    has_memory: ClassVar[bool] = False
    revision: ClassVar[int] = 3

    def learn(self, env: Env, *, steps: int, seed: int, report: Report) -> Policy:
        """Train, and return the greedy policy."""
        return _learn(self, _of_arrays(lambda _: NoMemory()), env, steps, seed, report)


@with_settings
@dataclass(frozen=True, kw_only=True)
class MemoryQ(MemorySettings, ABC):
    """DQN on the state of a memory. Subclass it and write `memory` to plug in your own."""

    has_memory: ClassVar[bool] = True
    revision: ClassVar[int] = 3

    @abstractmethod
    def memory(self, problem: Problem) -> LearnedMemory:
        """Make the memory for one seed.

        Args:
            problem: The sizes of observations and actions, and a seeded generator.

        Returns:
            A memory that has learned nothing yet.
        """

    def learn(self, env: Env, *, steps: int, seed: int, report: Report) -> Policy:
        """Train, and return the greedy policy."""
        return _learn(self, _of_arrays(self.memory), env, steps, seed, report)


@with_settings
@dataclass(frozen=True, kw_only=True)
class NMQ(NMQSettings):
    """DQN on a core that learns by predicting the next observation (CSBD section 4).

    Above 40,000 steps, `warm_up`, `update_steps`, `target_steps` and `turn_steps` grow with the
    budget, unless you give them. So 500,000 steps get about as many updates as 20,000.

    >>> from committed_agents import train
    >>> run = train(NMQ(), "PositionOnlyCartPole-v0", steps=1100, episodes=2)
    >>> run.has_memory
    True
    """

    has_memory: ClassVar[bool] = True
    revision: ClassVar[int] = 3

    def learn(self, env: Env, *, steps: int, seed: int, report: Report) -> Policy:
        """Train, and return the greedy policy."""
        from committed_agents.deep.autoencoder import Autoencoder

        return _learn(self, partial(Autoencoder, self), env, steps, seed, report)


@with_settings
@dataclass(frozen=True, kw_only=True)
class KernelQ(KernelSettings, MemoryQ):
    """DQN on a kernel filter, which is fitted by ridge regression (CSBD section 5.2).

    >>> KernelQ().features
    48
    """

    revision: ClassVar[int] = 3

    def memory(self, problem: Problem) -> LearnedMemory:
        """The filter."""
        from committed_agents.deep.memories.kernel import KernelFilter

        return KernelFilter(self, problem)


@with_settings
@dataclass(frozen=True, kw_only=True)
class MemoryPPO(MemoryPPOSettings):
    """Recurrent PPO, with any torch module as its memory.

    >>> import torch
    >>> from committed_agents import train
    >>> train(MemoryPPO(core=torch.nn.GRU), "TMaze-v0", steps=500).has_memory
    True
    """

    has_memory: ClassVar[bool] = True
    revision: ClassVar[int] = 1

    def learn(self, env: Env, *, steps: int, seed: int, report: Report) -> Policy:
        """Train, and return the policy."""
        from committed_agents.deep.ppo.learner import learn
        from committed_agents.deep.torch_tools import isolated

        self.check(env, steps)
        with isolated(seed, self.device) as own_seed:
            return learn(self, env, steps, own_seed, report)


def _of_arrays(make: Callable[[Problem], LearnedMemory]) -> "MakeMemory":
    from committed_agents.deep.state_network import ArrayNetwork

    return partial(ArrayNetwork, make)


def _learn(
    settings: DQNSettings,
    make_memory: "MakeMemory",
    env: Env,
    steps: int,
    seed: int,
    report: Report,
) -> Policy:
    from committed_agents.deep.learner import Learner
    from committed_agents.deep.torch_tools import isolated

    settings.check(env, steps)
    with isolated(seed, settings.device) as own_seed:
        return Learner(settings, make_memory, env, steps, own_seed).run(report)
