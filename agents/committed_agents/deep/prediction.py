"""A loss for predicting the next observation and reward, which teaches a memory what to keep."""

from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from committed_agents.deep.encoder import Embedding
from committed_agents.deep.inputs import MOST_FLAGS, Inputs, Vector, flags, moments
from committed_gym.utils.checks import Floats


class Predictor(nn.Module):
    """Predicts an observation's flags by cross-entropy, and other numbers by squared error.

    Those numbers are the observation's other entries, their change, and the reward, each
    standardised. A small change in position is all that reveals a velocity.

    Args:
        space: Of the observations.
        actions: What the raw rows of choices stand for.
        width: The size of the hidden layer from which it predicts.
        increment, reward: Whether to predict the change, and the reward.
        cross_entropy: If not, flags are judged by squared error too.
    """

    def __init__(
        self,
        space: spaces.Space[object],
        actions: Inputs,
        width: int,
        *,
        increment: bool = True,
        reward: bool = True,
        cross_entropy: bool = True,
    ) -> None:
        super().__init__()
        self.inputs, self.flags = Inputs.of(space), flags(space)
        self.logits = int(self.flags.sum())
        if len(self.inputs.places):
            self.logits = min(self.logits, MOST_FLAGS)
        self.gain = Embedding(actions, width)
        real = int((~self.flags).sum())
        self.numbers = np.repeat([True, increment, reward], [real, real, 1])  # which are predicted
        self.output = nn.Linear(width, self.logits + int(self.numbers.sum()))
        self.cross_entropy = cross_entropy

    def targets(self, before: Floats, after: Floats, rewards: Floats) -> Vector:
        """What should have been predicted for steps from one raw observation to another."""
        if len(places := self.inputs.places):
            shown: NDArray[Any] = np.zeros((len(after), self.logits), np.float32)
            np.put_along_axis(shown, (after.astype(np.int64) + places) % self.logits, 1, axis=1)
            numbers = rewards[:, None]
        else:
            shown, real = after[:, self.flags], ~self.flags
            numbers = np.hstack([after[:, real], (after - before)[:, real], rewards[:, None]])
        shift, scale = moments(numbers := numbers[:, self.numbers])
        return np.hstack([shown, (numbers - shift) / scale], dtype=np.float32)

    def forward(self, hidden: Tensor, choices: Floats, targets: Tensor) -> Tensor:
        """The loss, summed over rows.

        The choice scales the hidden units. If it were only added, "this action matches the cue"
        would be an exclusive or, which gradient descent finds late.
        """
        predicted = self.output(hidden * (1 + self.gain.forward(choices)))
        sizes = [self.logits, predicted.shape[1] - self.logits]
        (logits, numbers), (shown, wanted) = (
            torch.split(t, sizes, 1) for t in (predicted, targets)
        )
        if self.cross_entropy:
            surprise = functional.binary_cross_entropy_with_logits(logits, shown, reduction="sum")
        else:
            surprise = functional.mse_loss(logits, shown, reduction="sum")
        return surprise + functional.mse_loss(numbers, wanted, reduction="sum") / max(1, sizes[1])
