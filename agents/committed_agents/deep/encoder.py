"""NMQ's memory: the state network and the observation network of CSBD section 4."""

from typing import Any

import numpy as np
import torch
from torch import nn

from committed_agents.deep.history import History
from committed_agents.deep.inputs import Inputs, Vector, moments
from committed_agents.deep.settings import NMQ
from committed_gym._support.checks import Floats, Ints


class Encoder(nn.Module):
    """Learns a state from which the next observation can be predicted.

    The scales of its targets are fixed by the history that it is given at first.
    """

    def __init__(self, settings: NMQ, inputs: Inputs, actions: int, history: History) -> None:
        super().__init__()
        self.settings, self.inputs, self.history = settings, inputs, history
        self.one_hot = np.eye(actions + 1, actions, dtype=np.float32)  # the last row is no action
        outcomes = self._outcomes(history.slots())
        self.shift, self.scale = moments(outcomes)
        if len(inputs.places):  # one-hot columns stay as they are
            plain = outcomes.shape[1] - settings.predict_reward
            self.shift[:plain], self.scale[:plain] = 0, 1
        self.state_network = nn.LSTM(len(inputs) + actions, settings.state_size)
        self.observation_network = nn.Sequential(
            nn.Linear(settings.state_size + actions, settings.head_size),
            nn.ReLU(),
            nn.Linear(settings.head_size, outcomes.shape[1]),
        )
        self.to(settings.device)
        self.optimizer = torch.optim.Adam(self.parameters(), fused=True)

    def learn(
        self, updates: int, rate: float, memory: Vector, random: np.random.Generator
    ) -> float:
        """Train on windows of the history, and return the mean squared loss.

        `memory` is the (state, cell) before each slot, with which a later window starts.
        """
        firsts, lengths, places = self.history.windows(self.settings.window)
        self.optimizer.param_groups[0]["lr"], total = rate, 0.0
        for _ in range(updates):
            batch = random.integers(len(firsts), size=self.settings.encoder_batch)
            start = memory[:, firsts[batch]] * (places[batch] > 0)[:, None]
            predictions, targets = self.predict(firsts[batch], lengths[batch], start)
            loss = nn.functional.mse_loss(predictions, targets)
            self.optimizer.zero_grad()
            loss.backward()  # type: ignore[no-untyped-call]
            nn.utils.clip_grad_norm_(self.parameters(), 1.0, foreach=True)
            self.optimizer.step()
            total += loss.item()
            if not np.isfinite(total):
                raise FloatingPointError("NMQ's prediction loss turned NaN: lower encoder_rate")
        return total / updates

    def predict(self, firsts: Ints, lengths: Ints, start: Vector) -> tuple[Any, Any]:
        """For each step of some windows, what the networks expect to follow and what did."""
        grid, real = self.history.grid(firsts, lengths)
        slots, history = grid.ravel(), self.history
        given = np.hstack(
            [self.inputs(history.seen[slots]), self.one_hot[history.last_action[slots]]]
        )
        sequences = self._tensor(given).view(*grid.shape, -1)
        states = self.state_network(sequences, tuple(self._tensor(start)[:, None]))[0]
        actions = self._tensor(self.one_hot[history.action[slots[real]]])
        kept = states.flatten(0, 1).index_select(0, torch.as_tensor(real, device=states.device))
        targets = (self._outcomes(slots[real]) - self.shift) / self.scale
        return self.observation_network(torch.cat([kept, actions], 1)), self._tensor(targets)

    def _outcomes(self, slots: Ints) -> Floats:
        following = self.inputs(self.history.next_seen[slots])
        columns: list[Any] = [following]
        if self.settings.predict_increment:
            columns.append(following - self.inputs(self.history.seen[slots]))
        if self.settings.predict_reward:
            columns.append(self.history.reward[slots, None])
        return np.hstack(columns, dtype=np.float64)

    def _tensor(self, array: Any) -> torch.Tensor:
        return torch.as_tensor(array, dtype=torch.float32, device=self.settings.device)
