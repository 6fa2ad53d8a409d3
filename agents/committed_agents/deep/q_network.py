"""DQN's networks and updates (Mnih et al., 2015). They see only the states in the replay."""

import copy
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from committed_agents.deep.replay import Replay
from committed_agents.deep.settings import DQNSettings
from committed_agents.deep.torch_tools import check_finite
from committed_gym.utils.checks import Bools, Floats, Ints

# The share of the run over which curiosity fades.
_CURIOUS = 0.6
# A memory may mistake an old observation for a new one. With no discount, a loop through it would
# be worth any number of bonuses. So each bootstrap loses this share, which fades with curiosity.
_LEAK = 0.1


class QNetwork:
    """A Q-network, its target network and its optimiser.

    Args:
        settings: The agent's.
        inputs, choices: The length of a state, and the number of single steps and holds.
        curiosity: The weight of novelty at the start of the run, in typical rewards.
        noise: The typical noise that is added to each entry of a state in an update.

    Attributes:
        scale: What rewards are multiplied by. It is 0 until one has been seen.
    """

    def __init__(
        self, settings: DQNSettings, inputs: int, choices: int, curiosity: float, noise: float
    ) -> None:
        self.settings, self.curiosity, self.noise, self.scale = settings, curiosity, noise, 0.0
        sizes, hidden = [inputs, *settings.layers], list[nn.Module]()
        for before, size in pairwise(sizes):
            norm = [nn.LayerNorm(size)] if settings.layer_norm else []
            hidden += [nn.Linear(before, size), *norm, nn.ReLU()]
        self.online = nn.Sequential(*hidden, nn.Linear(sizes[-1], choices)).to(settings.device)
        self.target = copy.deepcopy(self.online).requires_grad_(False)
        self._multiply_values(0.1)  # large random values would take long to unlearn
        self.optimizer = torch.optim.Adam(self.online.parameters(), fused=True)

    def best(self, states: Tensor, allowed: Bools) -> Ints:
        """The open choice with the highest value in each state."""
        values = _through(self.online, states.to(self.settings.device)).cpu().numpy()
        best: Ints = np.where(allowed, values, -np.inf).argmax(axis=1)
        return best

    @torch.no_grad()
    def table(self, legal: Bools) -> Floats:
        """The values of one-hot states in the env's units, with -inf for illegal actions."""
        first = self.online[0]
        values = self.online[1:](first.get_parameter("weight").T + first.get_parameter("bias"))
        q = np.where(legal, values.double().cpu().numpy() / (self.scale or 1), -np.inf)
        best = q.max(axis=1, keepdims=True)  # `gap` has widened each distance from it
        table: Floats = best - (1 - self.settings.gap) * (best - q)
        return table

    def copy_to_target(self) -> None:
        """Bring the target network up to date."""
        for old, new in zip(self.target.parameters(), self.online.parameters(), strict=True):
            old.copy_(new.detach())

    def rescale(self, replay: Replay) -> None:
        """Scale the typical reward to `reward_size`, and the networks' values with it."""
        rewards = replay.rows.reward[: replay.count][replay.rows.choice[: replay.count] >= 0]
        if rewards.any():
            typical = float(np.sqrt(np.mean(rewards**2)))
            before, self.scale = self.scale, self.settings.reward_size / typical
            self._multiply_values(self.scale / (before or self.scale))

    def train(self, replay: Replay, progress: float, random: np.random.Generator) -> None:
        """A round of updates, when this share of the run has passed."""
        updates = self.settings.updates
        self.optimizer.param_groups[0]["lr"] = self.settings.learning_rate * (1 - progress)
        rows = replay.sample(updates * self.settings.batch_size, random)
        states = self._tensor(replay.rows.state.take(rows, axis=0))
        if self.noise:  # of all sizes, so that the exact states of the greedy policy are among them
            states += 2 * self.noise * torch.rand_like(states[:, :1]) * torch.randn_like(states)
        choices = self._tensor(replay.rows.choice[rows + 1, None])
        columns = states, choices, self.targets(replay, rows, progress)
        for state, choice, target in zip(*(c.chunk(updates) for c in columns), strict=True):
            values = _through(self.online, state).gather(1, choice)
            loss = nn.functional.smooth_l1_loss(values, target)
            self.optimizer.zero_grad()
            loss.backward()  # type: ignore[no-untyped-call]
            self.optimizer.step()
        check_finite(loss.item())

    @torch.no_grad()
    def targets(self, replay: Replay, rows: Ints, progress: float) -> Tensor:
        """(rows, 1) The value toward which the choice at each row is moved."""
        settings, curious = self.settings, max(0, 1 - progress / _CURIOUS) * (self.curiosity > 0)
        bonus = curious * self.curiosity * settings.reward_size / self.scale
        gains, weights, ends = replay.returns(rows, settings.return_steps, bonus)
        gain = self._tensor((gains * self.scale).astype(np.float32))
        weight = self._tensor((weights * (1 - curious * _LEAK)).astype(np.float32))
        targets = (gain + weight * self._open_values(replay, ends).amax(dim=1))[:, None]
        if settings.gap:  # Bellemare et al. (2016): this leaves the best choices and their values
            now = self._open_values(replay, rows)
            chosen = now.gather(1, self._tensor(replay.rows.choice[rows + 1, None]))
            targets -= settings.gap * (now.amax(dim=1, keepdim=True) - chosen)
        return targets

    def _open_values(self, replay: Replay, rows: Ints) -> Tensor:
        """The target network's values. A choice that is not open gets the least that is finite."""
        values = _through(self.target, self._tensor(replay.rows.state.take(rows, axis=0)))
        closed = self._tensor(~replay.rows.allowed.take(rows, axis=0))
        return values.masked_fill_(closed, torch.finfo(values.dtype).min)

    @torch.no_grad()
    def _multiply_values(self, factor: float) -> None:
        for parameter in (*self.online[-1].parameters(), *self.target[-1].parameters()):
            parameter.mul_(factor)

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, device=self.settings.device)


def _through(layers: nn.Sequential, signal: Tensor) -> Tensor:
    for layer in layers:
        signal = layer.forward(signal)  # a module's hooks cost as much as a small layer
    return signal
