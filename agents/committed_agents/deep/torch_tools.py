"""What every agent that trains with torch needs: isolation, and its weights as arrays."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from committed_agents import streams
from committed_agents.deep.inputs import Vector
from committed_gym.utils.seeding import seeded_globals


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
def stepping() -> Iterator[None]:
    """Act: with no gradients, and without oneDNN, which is slow to start on a single step."""
    backend: Any = torch.backends.mkldnn
    enabled, backend.enabled = backend.enabled, False
    try:
        with torch.inference_mode():
            yield
    finally:
        backend.enabled = enabled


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
    own_seed = streams.derived_seed(seed, streams.LIBRARY)
    with seeded_globals(own_seed), one_thread(), threadpool_limits(1), ExitStack() as stack:
        if kind != "cpu":
            stack.enter_context(torch.random.fork_rng(device_type=kind))
            torch.manual_seed(own_seed)
            # Otherwise a GPU adds up gradients in whatever order its threads finish.
            mode = torch.get_deterministic_debug_mode()
            stack.callback(torch.set_deterministic_debug_mode, mode)
            torch.set_deterministic_debug_mode(mode or "warn")
            stack.enter_context(sdpa_kernel(SDPBackend.MATH))
        yield own_seed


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
    check_finite(rows)
    return rows


def check_finite(learned: float | Vector) -> None:
    """Raise if a loss or some weights are not finite."""
    if not np.isfinite(learned).all():
        raise FloatingPointError(
            "the loss turned NaN, and so did the weights: lower the learning rate"
        )
