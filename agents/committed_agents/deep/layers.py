"""Trained layers as plain arrays, stepped by compiled code. One step takes a few microseconds.

A layer is its weights, a row for each input, and then its bias. With layer normalisation, that
gain and bias are two more rows.
"""

from collections.abc import Sequence

import numpy as np

from committed_agents.deep.inputs import Vector
from committed_gym.utils.compiled import jit


def forward(layers: Sequence[Vector], signals: Vector) -> Vector:
    """The output of layers with ReLUs between them, for each row."""
    for layer in layers:
        signals = _layer(layer, signals, layer is not layers[-1])
    return signals


def check_fit(layers: Sequence[Vector], inputs: int) -> None:
    """Raise unless each layer takes the output of the last. Compiled code would not notice."""
    for layer in layers:
        if len(layer) - inputs not in (1, 3):
            raise ValueError("the layers of a network do not fit together")
        inputs = layer.shape[1]


@jit
def accumulate(total: Vector, weights: Vector, signal: Vector) -> None:
    """Add `signal` times the first rows of `weights` to `total`."""
    for i in range(len(signal)):
        strength = signal[i]
        if strength != 0:
            for j in range(len(total)):
                total[j] += strength * weights[i, j]


@jit
def _layer(layer: Vector, signals: Vector, rectify: bool) -> Vector:
    size, units = signals.shape[1], layer.shape[1]
    totals = np.empty((len(signals), units), np.float32)
    for row in range(len(signals)):
        total = totals[row]
        for j in range(units):
            total[j] = layer[size, j]
        accumulate(total, layer, signals[row])
        if len(layer) > size + 1:
            mean = square = 0.0
            for value in total:
                mean, square = mean + value / units, square + value * (value / units)
            factor = 1 / np.sqrt(max(square - mean * mean, 0.0) + 1e-5)
            for j in range(units):
                total[j] = (total[j] - mean) * factor * layer[size + 1, j] + layer[size + 2, j]
        if rectify:
            for j in range(units):
                total[j] = max(total[j], 0)
    return totals
