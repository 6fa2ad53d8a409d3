"""`MemoryPPO`'s settings, and the sizes that follow from a budget."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from committed_agents.deep.actions import LONGEST_HOLD, Actions, FiniteActions, box_actions
from committed_agents.deep.core_names import Core, check_name, maker_of
from committed_agents.deep.settings import DeepSettings
from committed_agents.protocol import learning_discount
from committed_gym.task import Env, horizon_of, model_of
from committed_gym.utils.numbering import numbering_of
from committed_gym.wrappers.common import actions_of

# A call of the core costs about the same for one copy as for this many.
_CHEAP_COPIES = 40


@dataclass(frozen=True)
class Schedule:
    """The settings that by default follow from the budget and the discount."""

    steps: int
    rollout_steps: int
    epochs: int
    minibatches: int
    window: int
    envs: int
    barrier: float

    def copies(self, length: float) -> int:
        """How many copies play a rollout whose sequences take about this many steps.

        Long ones make a rollout larger, as far as that leaves 120 rollouts in the run.
        """
        cheap = min(_CHEAP_COPIES, self.steps / 120 / length)
        return math.ceil(max(4, self.rollout_steps / length, cheap))

    def minibatches_for(self, choices: int) -> int:
        """The updates in a pass over a rollout. One that came out larger gets more."""
        return self.minibatches * max(1, round(choices / self.rollout_steps))


@dataclass(frozen=True, kw_only=True)
class MemoryPPOSettings(DeepSettings):
    """Those of `MemoryPPO`.

    Args:
        core: The memory: "lstm", "gru", "lru", "transformer", "traces", "module:Class", or a class
            or function that makes a torch module from `(inputs, width)`.
        width: The core's outputs.
        embedding: The core's inputs, into which the observation and the last action are mapped.
        layers: The hidden layers after the core, which the policy and the critics share.
        layer_norm: Normalise each of those.
        prediction: The weight of a loss for predicting the next observation and reward.
        discrepancy: The weight of the squared difference between two critics, which learn with
            different λ (Allen et al., 2024).
        asymmetric: Show the critics the hidden state too. The env needs a model.
        curiosity: The weight of a bonus for finite observations that few episodes reach, beside the
            rewards' 1. It fades to nothing over the first half of the run.
        hold_after: After this many steps of one action that left a finite observation as it was,
            the agent may choose to hold the action until the observation changes. 0 is never.
        barrier: The weight of the mean of -log π over all actions, which keeps each in use. It
            falls to 0 over the run, as a square. By default it is 3 / √rollout_steps.
        entropy: The weight of the policy's entropy, which falls in the same way.
        value_weight: The weight of the critics' squared error.
        gae_lambda: The λ of generalised advantage estimation.
        critic_lambda: The λ of the returns that the critic learns.
        other_lambda: That of the second critic, with `discrepancy`.
        clip_range: PPO's clipping.
        learning_rate: Adam's rate. It falls to 0 over the second half of the run.
        temperature: The policy that is returned draws from the softmax of its logits divided by
            this. 1 is the policy as it was trained, and 0 takes the most likely action. Real
            actions are always the mean.
        envs: The most copies of the env that play at once.
        rollout_steps: About how many steps are collected between rounds of updates. By default this
            and the next three follow from the budget and the discount.
        epochs: The passes over each rollout.
        minibatches: The updates in a pass.
        window: A longer episode is cut into windows of this many choices. The state goes on across
            a cut, and gradients stop there.
    """

    core: Core = "lstm"
    width: int = 48
    embedding: int = 16
    layers: Sequence[int] = (64,)
    layer_norm: bool = True
    prediction: float = 0.5
    discrepancy: float = 0.0
    asymmetric: bool = False
    curiosity: float = 1.0
    hold_after: int = 3
    barrier: float | None = None
    entropy: float = 0.0
    value_weight: float = 0.25
    gae_lambda: float = 0.6
    critic_lambda: float = 0.95
    other_lambda: float = 0.1
    clip_range: float = 0.2
    learning_rate: float = 0.01
    temperature: float = 0.2
    envs: int = 256
    rollout_steps: int | None = None
    epochs: int | None = None
    minibatches: int | None = None
    window: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_name(self.core)

    @property
    def sees_state(self) -> bool:
        """Whether training reads the hidden state, which a leaderboard marks."""
        return self.asymmetric

    def check(self, env: Env, steps: int) -> None:
        """Raise unless the spaces are supported and the core keeps its contract."""
        from committed_agents.deep.core_checks import check_core

        self._check_spaces(env, self.actions(env, steps).n)
        if self.asymmetric and model_of(env.unwrapped) is None:
            raise ValueError(f"asymmetric=True needs hidden states, and {env} has no model")
        window = self.schedule(steps, learning_discount(env, self.discount)).window
        longest = min(window, horizon_of(env) or window)
        check_core(maker_of(self.core), self.embedding, self.width, longest)

    @property
    def sizes(self) -> dict[str, Any]:
        """Those of the network, as `Actor` takes them."""
        names = "embedding", "width", "layers", "layer_norm"
        return {name: getattr(self, name) for name in names}

    def schedule(self, steps: int, discount: float) -> Schedule:
        """A small budget reuses its steps. Its gradients are noisier, so its barrier is higher."""
        rollout = self.rollout_steps or round(min(4.5 * steps**0.5, max(128, steps / 160)))
        epochs = self.epochs or min(4, max(1, round(600 / rollout)))
        minibatches = self.minibatches or max(4 // epochs, round(rollout / 1000), 1)
        window = self.window or math.ceil(min(1024, 2 / max(1 - discount, 1e-9), rollout / 2))
        barrier = 3 / rollout**0.5 if self.barrier is None else self.barrier
        envs = min(self.envs, rollout // 2 + 1)
        return Schedule(steps, rollout, epochs, minibatches, window, envs, barrier)

    def actions(self, env: Env, steps: int) -> Actions:
        """What the agent chooses from. No hold may take more than a thousandth of the budget."""
        if (box := box_actions(env.action_space)) is not None:
            return box
        longest = min(LONGEST_HOLD, steps // 1000)
        holds = longest > 1 and numbering_of(env.observation_space) is not None
        return FiniteActions(actions_of(env, type(self).__name__), self.hold_after * holds, longest)
