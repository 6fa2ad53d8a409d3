"""The long short-term memory of Hochreiter and Schmidhuber (1997)."""

import math

import torch
from torch import nn


class LSTM(nn.LSTM):
    """torch's LSTM, whose units start out forgetting after 1 to `longest` steps.

    A unit with a forget bias of log τ adds up about τ steps (Tallec and Ollivier, 2018), where with
    torch's own biases all forget within a few. An input bias of -log √τ keeps a sum of noise small.
    """

    def __init__(self, inputs: int, width: int, longest: float = 500) -> None:
        super().__init__(inputs, width)
        log_tau = torch.linspace(0, math.log(longest), width)
        input_gate, forget_gate, _, _ = self.get_parameter("bias_hh_l0").data.chunk(4)
        input_gate.copy_(-log_tau / 2)
        forget_gate.copy_(log_tau)
