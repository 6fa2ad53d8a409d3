"""The memory traces of Eberhard, Muehlebach and Vernade (2025)."""

import torch
from torch import Tensor, nn


class Traces(nn.Module):
    """zₜ = λzₜ₋₁ + (1 - λ)xₜ for a few fixed decays λ, and one layer on top.

    The paper traces one-hot observations. Here x is the agent's embedding of the observation and
    the last action. The layer sees each trace normalised, as a slow one stays small for long.
    """

    def __init__(self, inputs: int, width: int, decays: tuple[float, ...] = (0.5, 0.9, 0.99)):
        super().__init__()
        self.decays = nn.Buffer(torch.tensor(decays))
        self.norm, self.output = nn.LayerNorm(inputs), nn.Linear(len(decays) * inputs, width)

    def forward(self, x: Tensor, state: Tensor | None) -> tuple[Tensor, Tensor]:
        """The outputs along `x`, and the last traces."""
        lambda_ = self.decays[:, None]
        z = (1 - lambda_) * x[:, :, None]  # (time, batch, decays, inputs)
        if state is not None:
            z = torch.cat([z[:1] + lambda_ * state, z[1:]])
        span = 1  # each pass doubles the number of steps that every zₜ has summed
        while span < len(x):
            z = torch.cat([z[:span], z[span:] + lambda_**span * z[:-span]])
            span *= 2
        return self.output(self.norm(z).flatten(2)).tanh(), z[-1:]
