"""PPO's actor and critics, and their loss (Schulman et al., 2017)."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import NDArray
from torch import Tensor, nn

from committed_agents.deep.actions import BoxActions
from committed_agents.deep.actor import Actor, drawn
from committed_agents.deep.encoder import pick
from committed_agents.deep.ppo.settings import MemoryPPOSettings
from committed_agents.deep.prediction import Predictor
from committed_agents.deep.rollouts import Rows
from committed_gym.utils.checks import Floats, Ints

#: The critics: of the return, of the novelty bonus, and of the return with another λ.
RETURN, NOVELTY, OTHER_LAMBDA = range(3)
# How far the critics' mean and spread move to those of each rollout's targets.
_RESCALING = 0.2


class Targets(NamedTuple):
    """What the loss needs for each row of a rollout."""

    log_probability: Tensor
    advantage: Tensor
    values: Tensor
    predicted: Tensor


class ActorCritic(nn.Module):
    """The actor, with critics and a predictor on its last hidden layer.

    The critics learn standardised values, so the units of rewards change nothing. When the mean
    and the spread move, their weights move too, and keep their values (van Hasselt et al., 2016).

    Args:
        settings: The agent's.
        actor: The policy's network. Its outputs start at 0, which is the uniform policy.
        space: Of the observations.
        states: The number of hidden states that the critics see, or 0.
    """

    def __init__(
        self, settings: MemoryPPOSettings, actor: Actor, space: spaces.Space[Any], states: int
    ) -> None:
        super().__init__()
        self.settings, self.actor, width = settings, actor, actor.units
        self.critics, self.mean, self.spread = nn.Linear(width, 3), np.zeros(3), np.zeros(3)
        for weights in *actor.output.parameters(), *self.critics.parameters():
            nn.init.zeros_(weights)
        self.is_box = isinstance(actor.actions, BoxActions)
        self.log_std = nn.Parameter(torch.full([actor.actions.outputs * self.is_box], -0.5))
        self.predictor = Predictor(space, actor.actions.inputs, width)
        self.of_state = nn.Parameter(torch.randn(states, width))
        self.with_state = nn.Linear(width, width) if states else None

    def choose(self, features: Tensor, rows: Rows, random: np.random.Generator) -> NDArray[Any]:
        """Draw a choice from the policy for each row."""
        outputs = self.actor.forward(features)
        if self.is_box:
            noise = self.tensor(random.normal(size=outputs.shape))
            return (outputs + self.log_std.exp() * noise).double().cpu().numpy()
        return drawn(outputs, rows.allowed, 1, random)

    def forward(self, hidden: Tensor, rows: Rows, at: Ints) -> tuple[Tensor, Tensor, Tensor]:
        """At some rows: log π of the choice made, π's entropy, and the standardised values."""
        outputs, after = self.actor.output(hidden), np.minimum(at + 1, len(rows.seen) - 1)
        choices = self.tensor(rows.previous[after])
        if self.is_box:
            normal = torch.distributions.Normal(outputs, self.log_std.exp(), validate_args=False)
            log_probability, entropy = normal.log_prob(choices).sum(1), normal.entropy().sum(1)
        else:
            # With the choices on axis 0, torch works on many rows at once.
            forbidden = self.tensor(np.where(rows.allowed[at].T, 0.0, -1e4))
            logs = (outputs.T.contiguous() + forbidden).log_softmax(dim=0)
            log_probability = logs.gather(0, choices.T.clamp(min=0))[0]
            entropy = -(logs.clamp(min=-30).exp() * logs.clamp(min=-30)).sum(0)
        if self.with_state is not None:
            hidden = (self.with_state(hidden) + pick(self.of_state, rows.hidden[at])).relu()
        return log_probability, entropy, self.critics(hidden)

    def loss(
        self, features: Tensor, rows: Rows, at: Ints, targets: Targets, entropy_weight: float
    ) -> tuple[Tensor, Tensor]:
        """The loss at some rows, summed, and the predictor's part in it before its weight."""
        settings, hidden = self.settings, self.actor.hidden(features)
        old = Targets(*(pick(column, at) for column in targets))
        log_probability, entropy, values = self(hidden, rows, at)

        ratio = (log_probability - old.log_probability).exp()
        clipped = ratio.clamp(1 - settings.clip_range, 1 + settings.clip_range)
        loss = -torch.minimum(ratio * old.advantage, clipped * old.advantage).sum()
        loss = loss - entropy_weight * entropy.sum()
        loss = loss + settings.value_weight * (values - old.values).square().sum()
        if settings.discrepancy:
            difference = values[:, RETURN] - values[:, OTHER_LAMBDA]
            loss = loss + settings.discrepancy * difference.square().sum()
        if not settings.prediction:
            return loss, loss.new_zeros(())
        surprise = self.predictor(hidden, rows.previous[at + 1], old.predicted)
        return loss + settings.prediction * surprise, surprise

    def standardised(self, returns: Floats, used: Ints) -> Floats:
        """Move the critics' mean and spread towards those of some returns, and apply them."""
        own = returns[used][:, [RETURN, NOVELTY, RETURN]]
        rate = np.where(self.spread > 0, _RESCALING, 1)
        mean = self.mean + rate * (own.mean(axis=0) - self.mean)
        spread = np.sqrt((1 - rate) * self.spread**2 + rate * np.mean((own - mean) ** 2, axis=0))
        unit = np.where(spread > 0, spread, math.inf)
        factor, shift = self.tensor(self.spread / unit), self.tensor((self.mean - mean) / unit)
        self.critics.weight.data *= factor[:, None]
        self.critics.bias.data.mul_(factor).add_(shift)
        self.mean, self.spread = mean, spread
        return (returns - mean) / unit

    def tensor(self, array: NDArray[Any]) -> Tensor:
        """An array on the network's device, with real numbers in single precision."""
        kind = torch.float32 if array.dtype.kind == "f" else None
        return torch.as_tensor(np.ascontiguousarray(array), dtype=kind, device=self.log_std.device)
