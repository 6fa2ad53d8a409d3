"""Checks that a module keeps the contract of a core. One that breaks it gives wrong scores."""

import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from committed_agents.deep.core_names import Maker
from committed_agents.deep.encoder import State, parts, take

# Three different numbers, so that no axis can pass for another.
_STEPS, _BATCH, _CUT = 37, 5, 11
_TOLERANCE = 2e-3
_WRAPPED_CELL = """
class MyCore(torch.nn.Module):
    def __init__(self, inputs, width):
        super().__init__()
        self.cell = torch.nn.GRUCell(inputs, width)

    def forward(self, x, state):
        h, ys = None if state is None else state[0], []
        for step in x:
            ys.append(h := self.cell(step, h))
        return torch.stack(ys), h[None]"""


def check_core(make: Maker, inputs: int, width: int, longest: int = 0) -> None:
    """Raise unless a core has the right shapes, is causal, and steps as it runs a sequence.

    `longest` is the most steps that it will get in one call. A state may fall short only then.
    """
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.default_generator.manual_seed(0)  # torch.manual_seed would reseed each GPU too
        module = _made(make, inputs, width)
        name, x = type(module).__name__, torch.randn(max(_STEPS, longest), _BATCH, inputs)
        _check_outputs(name, module, x, width)
        # A weight that starts at 0 would hide what lies behind it until training has moved it.
        moved = copy.deepcopy(module)
        for weights in moved.parameters():
            weights.add_(0.05 * torch.randn_like(weights) * (weights == 0))
        _check_outputs(name, moved, x, width)


def _made(make: Maker, inputs: int, width: int) -> nn.Module:
    try:
        module = make(inputs, width)
    except TypeError as error:
        raise TypeError(f"a core is made as core(inputs, width), which failed: {error}") from error
    if not isinstance(module, nn.Module):
        raise TypeError(f"core(inputs, width) must give a torch module, got {module!r}")
    if isinstance(module, nn.RNNCellBase):
        raise TypeError(
            f"{type(module).__name__} takes one step, but a core takes a sequence. Use nn.GRU, "
            f"nn.LSTM or nn.RNN, or wrap the cell like this:\n{_WRAPPED_CELL}"
        )
    return module.eval()


def _check_outputs(name: str, module: nn.Module, x: Tensor, width: int) -> None:
    def call(x: Tensor, state: State) -> tuple[Tensor, State]:
        try:
            result = module(x.clone(), state)
        except (TypeError, RuntimeError, ValueError, IndexError, AttributeError) as error:
            raise ValueError(
                f"the core {name} failed on x of shape (time, batch, inputs) = {tuple(x.shape)} "
                f"and {'state=None' if state is None else 'its own state'}: {error}"
            ) from error
        return _checked(name, result, (*x.shape[:2], width))

    whole, last = call(x, None)
    if not whole.isfinite().all():
        raise ValueError(f"the core {name} gives outputs that are not finite")

    def differs(y: Tensor, wanted: Tensor) -> bool:
        return not (y - wanted).abs().max() <= _TOLERANCE * whole.abs().max()

    if differs(call(x, None)[0], whole):
        raise ValueError(
            f"the core {name} gives two outputs for one input in eval() mode. It must keep all "
            "that it remembers in its state, and draw random numbers only in training"
        )
    for cut in 1, _CUT, len(x) - 1:
        if differs(call(torch.cat([x[:cut], -x[cut:]]), None)[0][:cut], whole[:cut]):
            raise ValueError(
                f"the core {name} peeks ahead: its output at a step depends on later inputs. Time "
                "is axis 0 of x, and attention or a convolution must be causal"
            )
    if differs(call(x[:, :2], None)[0], whole[:, :2]):
        raise ValueError(f"the core {name} mixes the episodes of a batch, which is axis 1 of x")

    state: State = None
    order = np.arange(_BATCH)
    for times in (*range(_CUT), slice(_CUT, -2), -2, -1):
        y, state = call(x[times].view(-1, *x.shape[1:])[:, order], state)
        if [part.shape for part in parts(state)] != [part.shape for part in parts(last)]:
            raise ValueError(
                f"the state of the core {name} changes its shape as steps go by. Give it its full "
                "size at the first call"
            )
        if differs(y, whole[times].view_as(y)[:, order]):
            raise ValueError(
                f"stepping the core {name} gives other outputs than one call on the whole "
                "sequence. Its state must carry all that later steps need, for each episode apart"
            )
        shuffle = torch.randperm(_BATCH).numpy()
        state, order = take(state, shuffle), order[shuffle]


def _checked(name: str, result: Any, shape: tuple[int, ...]) -> tuple[Tensor, State]:
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[0], Tensor)):
        raise ValueError(f"the core {name} must return (y, state), got a {type(result).__name__}")
    y, state = result
    if y.shape != shape:
        raise ValueError(
            f"the core {name} must give y of shape (time, batch, width) = {shape}, got "
            f"{tuple(y.shape)}"
        )
    for part in state if isinstance(state, tuple) else [state]:
        if not isinstance(part, Tensor) or part.shape[1:2] != shape[1:2]:
            got = f"shape {tuple(part.shape)}" if isinstance(part, Tensor) else type(part).__name__
            raise ValueError(
                f"the state of the core {name} must be a tensor or a tuple of tensors with the "
                f"batch on axis 1. For a batch of {shape[1]} it has {got}"
            )
    return y, state
