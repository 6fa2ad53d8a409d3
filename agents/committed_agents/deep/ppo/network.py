"""PPO's actor and critics, and their loss (Schulman et al., 2017).

    loss = -min(ρA, clip(ρ)A) - entropy · H(π) + value_weight · (V - G)²,  ρ = π(a) / π_old(a)

Three more terms may be added, each with its weight:

- `barrier`: -log π(a), averaged over the choices that are open (Agarwal et al., 2021). Unlike
  entropy it pulls hardest on a choice that is almost never made, so one that was given up before
  the memory knew when to make it is still tried.
- `discrepancy`: (V - V′)², where V′ learns with another λ (Allen et al., 2024). The two can agree
  only if the memory makes the state Markov.
- `prediction`: the loss of a `Predictor`.
"""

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


class Outputs(NamedTuple):
    """For each row: log π of the choice made, the standardised values, and log π of all choices.

    The last has the shape (choices, rows), and is None for real actions.
    """

    log_probability: Tensor
    values: Tensor
    logs: Tensor | None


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

    def forward(self, hidden: Tensor, rows: Rows, at: Ints) -> Outputs:
        """What the network says at some rows, from its last hidden layer there."""
        outputs, after = self.actor.output(hidden), np.minimum(at + 1, len(rows.seen) - 1)
        choices = self.tensor(rows.previous[after])
        if self.with_state is not None:
            hidden = (self.with_state(hidden) + pick(self.of_state, rows.hidden[at])).relu()
        if self.is_box:
            normal = torch.distributions.Normal(outputs, self.log_std.exp(), validate_args=False)
            log_probability = normal.log_prob(choices).sum(1)  # type: ignore[no-untyped-call]
            return Outputs(log_probability, self.critics(hidden), None)
        # With the choices on axis 0, torch works on many rows at once.
        forbidden = self.tensor(np.where(rows.allowed[at].T, 0.0, -1e9))
        logs = (outputs.T.contiguous() + forbidden).log_softmax(dim=0)
        return Outputs(logs.gather(0, choices.T.clamp(min=0))[0], self.critics(hidden), logs)

    def loss(
        self,
        features: Tensor,
        rows: Rows,
        at: Ints,
        targets: Targets,
        entropy: float,
        barrier: float,
        curiosity: float,
    ) -> tuple[Tensor, float]:
        """The loss at some rows, summed, and the predictor's part in it before its weight."""
        settings, hidden = self.settings, self.actor.hidden(features)
        old, new = Targets(*(pick(column, at) for column in targets)), self(hidden, rows, at)

        ratio = (new.log_probability - old.log_probability).exp()
        clipped = ratio.clamp(1 - settings.clip_range, 1 + settings.clip_range)
        loss = -torch.minimum(ratio * old.advantage, clipped * old.advantage).sum()

        if new.logs is None:  # a Gaussian's entropy is log σ and a constant
            loss = loss - entropy * len(at) * self.log_std.sum()
        elif entropy or barrier:
            uniform = rows.allowed[at].T / rows.allowed[at].sum(axis=1)
            weights = barrier * self.tensor(uniform) - (entropy and entropy * new.logs.exp())
            loss = loss - (weights * new.logs).sum()

        used = self.tensor(np.array([1.0, curiosity > 0, settings.discrepancy > 0]))
        loss = loss + settings.value_weight * ((new.values - old.values).square() @ used).sum()
        if settings.discrepancy:
            difference = new.values[:, RETURN] - new.values[:, OTHER_LAMBDA]
            loss = loss + settings.discrepancy * difference.square().sum()

        if not settings.prediction:
            return loss, 0.0
        surprise = self.predictor(hidden, rows.previous[at + 1], old.predicted)
        return loss + settings.prediction * surprise, surprise.item()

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
        result: Floats = (returns - mean) / unit
        return result

    def tensor(self, array: NDArray[Any]) -> Tensor:
        """An array on the network's device, with real numbers in single precision."""
        kind = torch.float32 if array.dtype.kind == "f" else None
        return torch.as_tensor(np.ascontiguousarray(array), dtype=kind, device=self.log_std.device)
