"""The gated recurrent unit of Cho et al. (2014)."""

import math

import torch
from torch import nn


class GRU(nn.GRU):
    """torch's GRU, whose units start out forgetting after 1 to `longest` steps.

    A unit whose update gate has a bias of log τ averages over about τ steps (Tallec and Ollivier,
    2018). With torch's own biases all units forget within a few.
    """

    def __init__(self, inputs: int, width: int, longest: float = 100) -> None:
        super().__init__(inputs, width)
        _, update_gate, _ = self.get_parameter("bias_hh_l0").data.chunk(3)
        update_gate.copy_(torch.linspace(0, math.log(longest), width))
