"""What every agent that trains with torch needs: isolation, and its weights as arrays."""

import random
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import nn

from committed_agents._support import streams
from committed_agents.deep.inputs import Vector

# The globals belong to one learner at a time, also on a Dask worker that has several threads.
_GLOBALS = threading.RLock()


@contextmanager
def isolated(seed: int, device: str) -> Iterator[int]:
    """Run on one thread, and afterwards restore the globals that stable-baselines3 changes.

    Yields a seed that stable-baselines3 accepts.
    """
    try:
        target = torch.zeros(1, device=device).device
    except (AssertionError, RuntimeError) as error:
        raise ValueError(
            f'device {device!r} cannot be used ({error}). "cpu" always works'
        ) from None
    with _GLOBALS, torch.random.fork_rng(devices=[] if target.type == "cpu" else None):
        cudnn = torch.backends.cudnn
        threads, flags = torch.get_num_threads(), (cudnn.deterministic, cudnn.benchmark)
        states = random.getstate(), np.random.get_state()  # noqa: NPY002
        try:
            torch.set_num_threads(1)
            yield streams.derived_seed(seed, streams.LIBRARY)
        finally:
            torch.set_num_threads(threads)
            cudnn.deterministic, cudnn.benchmark = flags
            random.setstate(states[0])
            np.random.set_state(states[1])  # noqa: NPY002


def lstm_rows(lstm: nn.LSTM | None) -> Vector:
    """An LSTM of one layer in the form that `NetworkPolicy` takes."""
    if lstm is None:
        return np.empty((0, 0), dtype=np.float32)
    inputs, own, *biases = lstm.parameters()
    return _rows([inputs.T, own.T, biases[0] + biases[1]])


def layer_rows(modules: Iterable[nn.Module]) -> list[Vector]:
    """Linear layers, each with its layer normalisation, in the form that `NetworkPolicy` takes."""
    layers: list[list[torch.Tensor]] = []
    for module in modules:
        if isinstance(module, nn.Linear):
            layers.append([module.weight.T, module.bias])
        elif isinstance(module, nn.LayerNorm):
            layers[-1] += [module.weight, module.bias]
    return [_rows(parts) for parts in layers]


def _rows(parts: list[torch.Tensor]) -> Vector:
    with torch.no_grad():
        rows: Vector = torch.vstack(parts).cpu().numpy()
    if not np.isfinite(rows).all():
        raise FloatingPointError(
            "the loss turned NaN, and so did the weights: lower the learning rate"
        )
    return rows
