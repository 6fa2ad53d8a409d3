"""What every agent that trains with torch needs: isolation, and its weights as arrays."""

import random
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import nn

from committed_agents._support import streams
from committed_agents.deep.inputs import Vector

# The globals belong to one learner at a time, also on a Dask worker that has several threads.
_GLOBALS = threading.RLock()


@contextmanager
def one_thread() -> Iterator[None]:
    """Keep torch on one core. On small networks more only burn CPU."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@contextmanager
def isolated(seed: int, device: str) -> Iterator[int]:
    """Run on one thread with the global generators seeded, and afterwards restore them.

    On the CPU, no other device's generator is touched. Yields a seed below 2^31.
    """
    try:
        kind = torch.zeros(1, device=device).device.type
    except (AssertionError, RuntimeError) as error:
        raise ValueError(
            f'device {device!r} cannot be used ({error}). "cpu" always works'
        ) from None
    own_seed, on_cpu = streams.derived_seed(seed, streams.LIBRARY), kind == "cpu"
    forked = torch.random.fork_rng([]) if on_cpu else torch.random.fork_rng(device_type=kind)
    with _GLOBALS, forked, one_thread(), threadpool_limits(1):
        states = random.getstate(), np.random.get_state()  # noqa: NPY002
        try:
            random.seed(own_seed)
            np.random.seed(own_seed)  # noqa: NPY002
            (torch.default_generator if on_cpu else torch).manual_seed(own_seed)
            yield own_seed
        finally:
            random.setstate(states[0])
            np.random.set_state(states[1])  # noqa: NPY002


def lstm_rows(lstm: nn.LSTM) -> Vector:
    """An LSTM of one layer in the form that `LSTMMemory` takes."""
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
