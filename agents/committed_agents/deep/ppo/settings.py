"""`MemoryPPO`'s settings, and the sizes that follow from a budget."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from committed_agents.deep.actions import LONGEST_HOLD, Actions, FiniteActions, box_actions
from committed_agents.deep.core_names import Core, check_name, maker_of
from committed_agents.deep.inputs import Inputs
from committed_agents.deep.settings import MAX_ACTIONS, DeepSettings, refuse_numbered
from committed_gym.task import Env, model_of
from committed_gym.utils import checks
from committed_gym.utils.numbering import numbering_of
from committed_gym.wrappers.common import actions_of


class Schedule(NamedTuple):
    """The settings that by default follow from the budget and the discount."""

    rollout_steps: int
    epochs: int
    minibatches: int
    window: int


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
            rewards' 1. It fades to nothing during the run.
        hold_after: After this many steps of one action that left a finite observation as it was,
            the agent may choose to hold the action until the observation changes. 0 is never.
        entropy: The weight of the policy's entropy. It falls to 0 over the run.
        value_weight: The weight of the critics' squared error.
        gae_lambda: The λ of generalised advantage estimation.
        clip_range: PPO's clipping.
        learning_rate: Adam's rate. It falls to 0 over the second half of the run.
        temperature: The policy that is returned draws from the softmax of its logits divided by
            this. 1 is the policy as it was trained, and 0 takes the most likely action.
        envs: The most copies of the env that play at once.
        rollout_steps: About how many steps are collected between rounds of updates.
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
    curiosity: float = 0.5
    hold_after: int = 1
    entropy: float = 0.05
    value_weight: float = 0.25
    gae_lambda: float = 0.8
    clip_range: float = 0.2
    learning_rate: float = 0.005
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

        name = type(self).__name__
        checks.whole(
            f"the number of actions for {name}", self.actions(env, steps).n, 1, MAX_ACTIONS
        )
        refuse_numbered(env, name)
        Inputs.of(env.observation_space, name)
        if self.asymmetric and model_of(env.unwrapped) is None:
            raise ValueError(f"asymmetric=True needs hidden states, and {env} has no model")
        check_core(maker_of(self.core), self.embedding, self.width)

    def schedule(self, steps: int, discount: float) -> Schedule:
        """A run has about as many updates on any budget, so a small one reuses its steps."""
        rollout = self.rollout_steps or round(min(steps, 4.5 * steps**0.5, max(128, steps / 160)))
        epochs = self.epochs or min(4, max(1, round(600 / rollout)))
        minibatches = self.minibatches or max(1, 4 // epochs)
        reach = min(1024, 2 / max(1 - discount, 1e-9), max(1, rollout / 2))
        return Schedule(rollout, epochs, minibatches, self.window or round(reach))

    def actions(self, env: Env, steps: int) -> Actions:
        """What the agent chooses from. No hold may take more than a thousandth of the budget."""
        if (box := box_actions(env.action_space)) is not None:
            return box
        longest = min(LONGEST_HOLD, steps // 1000)
        holds = longest > 1 and numbering_of(env.observation_space) is not None
        return FiniteActions(actions_of(env, type(self).__name__), self.hold_after * holds, longest)
