"""A small causal transformer (Vaswani et al., 2017), with relative positions."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class Transformer(nn.Module):
    """One layer, in which each step attends to itself and to the `context` steps before it.

    Each head learns a bias for each distance, which starts as a slope (Press et al., 2022). The
    state has the keys and values of the latest steps, and says which of them exist.
    """

    def __init__(self, inputs: int, width: int, heads: int = 4, context: int = 64) -> None:
        super().__init__()
        self.heads, self.context, size = heads, context, heads * max(1, width // (2 * heads))
        self.stream, self.query = nn.Linear(inputs, width), nn.Linear(inputs, size)
        self.key_value, self.attended = nn.Linear(inputs, 2 * size), nn.Linear(size, width)
        self.bias = nn.Parameter(-torch.logspace(0, -3, heads)[:, None] * torch.arange(context + 1))
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width)
        )

    def forward(
        self, x: Tensor, state: tuple[Tensor, Tensor] | None
    ) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        """The outputs along `x`, and the state after it."""
        (steps, batch, _), new = x.shape, self.key_value(x)
        if state is None:
            state = new.new_zeros(self.context, *new.shape[1:]), x.new_zeros(self.context, batch)
        cache, exists = torch.cat([state[0], new]), torch.cat([state[1], x.new_ones(steps, batch)])

        times = torch.arange(len(cache), device=x.device)
        distance = times[self.context :, None] - times
        within = distance.clamp(0, self.context)
        hidden = (distance != within) | (exists.T[:, None, None] == 0)
        bias = self.bias[:, within].masked_fill(hidden, -torch.inf)  # (batch, heads, steps, cache)
        query, key, value = (
            part.unflatten(2, (self.heads, -1)).permute(1, 2, 0, 3)
            for part in (self.query(x), *cache.chunk(2, dim=2))
        )
        attended = functional.scaled_dot_product_attention(query, key, value, bias)
        y = self.stream(x) + self.attended(attended.permute(2, 0, 1, 3).flatten(2))
        return y + self.mlp(y), (cache[steps:], exists[steps:])
