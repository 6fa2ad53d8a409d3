"""The linear recurrent unit of Orvieto et al. (2023)."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional


class LRU(nn.Module):
    """hₜ = λhₜ₋₁ + γBxₜ, with a complex λ for each unit, and a gated linear unit on top.

    λ = exp(-exp(ν) + iθ) lies within the unit circle, and γ = √(1 - |λ|²) keeps h as large as its
    input. The units start out forgetting after 1 to `longest` steps.
    """

    def __init__(self, inputs: int, width: int, longest: float = 500) -> None:
        super().__init__()
        units = math.ceil(width / 2)
        self.nu = nn.Parameter(-torch.linspace(0, math.log(longest), units))
        self.theta = nn.Parameter(math.pi * torch.rand(units) * self.nu.detach().exp())
        self.b, self.c = nn.Linear(inputs, 2 * units), nn.Linear(2 * units, 2 * width)

    def forward(self, x: Tensor, state: Tensor | None) -> tuple[Tensor, Tensor]:
        """The outputs along `x`, and the last h."""
        lambda_ = torch.complex(-self.nu.exp(), self.theta).exp()
        gamma = (-torch.expm1(-2 * self.nu.exp())).sqrt()
        h = gamma * torch.view_as_complex(self.b(x).unflatten(2, (-1, 2)))
        if state is not None:
            h = torch.cat([h[:1] + lambda_ * state, h[1:]])
        span = 1  # each pass doubles the number of steps that every hₜ has summed
        while span < len(x):
            h = torch.cat([h[:span], h[span:] + lambda_ * h[:-span]])
            span, lambda_ = 2 * span, lambda_ * lambda_
        return functional.glu(self.c(torch.view_as_real(h).flatten(2))), h[-1:]
