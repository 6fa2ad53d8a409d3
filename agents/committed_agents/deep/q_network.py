"""DQN's networks and updates (Mnih et al., 2015). They see only the states in the replay."""

import copy
from itertools import pairwise

import numpy as np
import torch
from torch import nn

from committed_agents.deep.inputs import Vector
from committed_agents.deep.replay import Replay
from committed_agents.deep.settings import DQNSettings
from committed_agents.deep.torch_tools import layer_rows
from committed_gym._support.checks import Ints


class QNetwork:
    """A Q-network, its target network and its optimiser.

    Args:
        settings: The agent's.
        inputs: The length of a state.
        actions: The number of single steps.
        choices: The number of single steps and holds.

    Attributes:
        scale: What rewards are multiplied by. It is 0 until one has been seen.
    """

    def __init__(self, settings: DQNSettings, inputs: int, actions: int, choices: int) -> None:
        self.settings, self.actions, self.scale = settings, actions, 0.0
        sizes, hidden = [inputs, *settings.layers], list[nn.Module]()
        for before, size in pairwise(sizes):
            hidden += [nn.Linear(before, size), *[nn.LayerNorm(size)] * settings.layer_norm]
            hidden.append(nn.ReLU())
        self.online = nn.Sequential(*hidden, nn.Linear(sizes[-1], choices)).to(settings.device)
        with torch.no_grad():
            for parameter in self.online[-1].parameters():
                parameter *= settings.x_out
        self.target = copy.deepcopy(self.online).requires_grad_(False)
        self.optimizer = torch.optim.Adam(self.online.parameters(), fused=True)

    def layers(self) -> list[Vector]:
        """The Q-network, as `NetworkPolicy` takes it."""
        return layer_rows(self.online)

    def copy_to_target(self) -> None:
        """Bring the target network up to date."""
        for old, new in zip(self.target.parameters(), self.online.parameters(), strict=True):
            old.copy_(new.detach())

    def rescale(self, replay: Replay) -> None:
        """Scale rewards to `reward_size`, and the networks' outputs with them."""
        rewards = replay.column("reward")[replay.column("choice") >= 0]
        if not rewards.any():
            return
        scale = self.settings.reward_size / float(np.sqrt(np.mean(rewards**2)))
        with torch.no_grad():
            for parameter in (*self.online[-1].parameters(), *self.target[-1].parameters()):
                parameter *= scale / (self.scale or scale)
        self.scale = scale

    def train(self, replay: Replay, rate: float, random: np.random.Generator) -> None:
        """A round of updates."""
        settings = self.settings
        self.optimizer.param_groups[0]["lr"] = rate
        rows = replay.sample(settings.updates * settings.batch_size, random)
        states = self._tensor(replay.states[rows])
        choices = self._tensor(replay.column("choice")[rows + 1, None])
        columns = states, choices, self.targets(replay, rows)
        for state, choice, target in zip(
            *(c.chunk(settings.updates) for c in columns), strict=True
        ):
            loss = nn.functional.smooth_l1_loss(self.online(state).gather(1, choice), target)
            self.optimizer.zero_grad()
            loss.backward()  # type: ignore[no-untyped-call]
            self.optimizer.step()

    @torch.no_grad()
    def targets(self, replay: Replay, rows: Ints) -> torch.Tensor:
        """(rows, 1) The value toward which the choice at each row is moved."""
        gains, weights, ends = replay.returns(rows, self.settings.return_steps)
        values = self._open_values(self.target, replay, ends)
        judged = self._open_values(self.online, replay, ends) if self.settings.double else values
        future = values.gather(1, judged.argmax(dim=1, keepdim=True))
        gain, weight = self._tensor(np.array([gains * self.scale, weights], np.float32)[..., None])
        targets = gain + weight * future
        if self.settings.gap:
            now = self._open_values(self.target, replay, rows)
            taken = now.gather(1, self._tensor(replay.column("choice")[rows + 1, None]))
            targets -= self.settings.gap * (now.amax(dim=1, keepdim=True) - taken).clamp(
                max=self.settings.x_gapmax
            )
        return targets

    def _open_values(self, network: nn.Module, replay: Replay, rows: Ints) -> torch.Tensor:
        """The values of all choices, with -inf for the holds that were not open."""
        values: torch.Tensor = network(self._tensor(replay.states[rows]))
        choices = np.arange(values.shape[1])
        closed = (choices >= self.actions) & (choices != replay.open_holds[rows, None])
        return values.masked_fill_(self._tensor(closed), -torch.inf)

    def _tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.as_tensor(array, device=self.settings.device)
