"""The yardsticks for tabular training: plain numba loops that run one seed after another.

They use an inlined xorshift generator, which is faster than numba's own `np.random`, and they
neither score their policies nor look out for walls.
"""

import numba
import numpy as np


@numba.njit(inline="always")
def _uniform(state):
    state ^= state << np.uint64(13)
    state ^= state >> np.uint64(7)
    state ^= state << np.uint64(17)
    return state, np.int64(state >> np.uint64(11)) * 2.0**-53


@numba.njit(cache=True, error_model="numpy")
def corridor(length, committed, seeds, steps):
    """Q-learning with the default settings, written for the corridor alone."""
    np.random.seed(0)  # noqa: NPY002
    tables = 0.1 * np.random.standard_normal((seeds, 2, 2))  # noqa: NPY002
    rate, horizon = 9.0 / steps, max(1000, 20 * length)
    for seed in range(seeds):
        q = tables[seed]
        bits, draw = _uniform(np.uint64(seed + 1) * np.uint64(0x9E3779B97F4A7C15))
        cell, z, clock, action = 0, 0, 0, int(draw < 0.5)
        for t in range(1, steps + 1):
            decay = 1.0 / (1.0 + rate * t)
            cell += 2 * action - 1
            clock += 1
            next_z, ended = int(cell > 0), True
            if cell < 0:
                target = -1.0
            elif cell > length:
                target = float(length)
            else:
                target, ended = max(q[next_z, 0], q[next_z, 1]) - next_z, clock >= horizon
            q[z, action] += 0.1 * decay * (target - q[z, action])
            if ended:
                cell, next_z, clock = 0, 0, 0
            if ended or next_z != z or not committed:
                z = next_z
                bits, draw = _uniform(bits)
                action = int(q[z, 1] > q[z, 0])
                if draw < 0.1 * decay:
                    action = 1 - action
    return tables


@numba.njit(cache=True, error_model="numpy")
def _tables(arrays, features, actions, discount, horizon, committed, seeds, steps):
    offsets, cumulative, next_state, observation, reward = arrays
    np.random.seed(0)  # noqa: NPY002
    tables = 0.1 * np.random.standard_normal((seeds, features, actions))  # noqa: NPY002
    rate = 9.0 / steps
    for seed in range(seeds):
        q = tables[seed]
        bits = np.uint64(seed + 1) * np.uint64(0x9E3779B97F4A7C15)
        state, z, action, clock, weight, ended, redraw = 0, 0, 0, 0, 1.0, True, True
        for t in range(1, steps + 1):
            decay = 1.0 / (1.0 + rate * t)
            if ended:
                edge = offsets[-2]
                if cumulative[edge] < 1:
                    bits, draw = _uniform(bits)
                    while cumulative[edge] <= draw:
                        edge += 1
                state, z, clock = next_state[edge], observation[edge], 0
            if redraw:
                bits, draw = _uniform(bits)
                action, weight = 0, 1.0
                if draw < 0.2 * decay:
                    action = int(draw / (0.2 * decay) * actions)
                else:
                    for other in range(1, actions):
                        if q[z, other] > q[z, action]:
                            action = other
            edge = offsets[state * actions + action]
            if cumulative[edge] < 1:
                bits, draw = _uniform(bits)
                while cumulative[edge] <= draw:
                    edge += 1
            state, next_z, target = next_state[edge], observation[edge], reward[edge]
            clock += 1
            if next_z < features:
                best = q[next_z, 0]
                for other in range(1, actions):
                    best = max(best, q[next_z, other])
                target += discount * best
            q[z, action] += 0.1 * decay * weight * (target - q[z, action])
            ended = next_z == features or clock >= horizon
            redraw = ended or next_z != z or not committed
            z, weight = next_z, weight * discount
    return tables


def any_model(model, horizon, committed, seeds, steps):
    """Q-learning with the default settings, over the cumulative tables of any model."""
    shape = model.n_features, model.n_actions
    arrays = tuple(model.sampler.arrays)
    return _tables(arrays, *shape, model.discount, horizon, committed, seeds, steps)


@numba.njit(cache=True, error_model="numpy")
def _my_q(arrays, features, actions, discount, horizon, seeds, steps):
    offsets, cumulative, next_state, observation, reward = arrays
    tables = np.zeros((seeds, features, actions))
    for seed in range(seeds):
        q = tables[seed]
        bits = np.uint64(seed + 1) * np.uint64(0x9E3779B97F4A7C15)
        state, z, clock, ended = 0, 0, 0, True
        for _ in range(steps):
            if ended:
                edge = offsets[-2]
                if cumulative[edge] < 1:
                    bits, draw = _uniform(bits)
                    while cumulative[edge] <= draw:
                        edge += 1
                state, z, clock = next_state[edge], observation[edge], 0
            bits, draw = _uniform(bits)
            action = 0
            if draw < 0.1:
                bits, draw = _uniform(bits)
                action = int(draw * actions)
            else:
                for other in range(1, actions):
                    if q[z, other] > q[z, action]:
                        action = other
            edge = offsets[state * actions + action]
            if cumulative[edge] < 1:
                bits, draw = _uniform(bits)
                while cumulative[edge] <= draw:
                    edge += 1
            state, next_z, target = next_state[edge], observation[edge], reward[edge]
            clock += 1
            if next_z < features:
                best = q[next_z, 0]
                for other in range(1, actions):
                    best = max(best, q[next_z, other])
                target += discount * best
            q[z, action] += 0.1 * (target - q[z, action])
            z, ended = next_z, next_z == features or clock >= horizon
    return tables


def my_q(model, horizon, seeds, steps):
    """The manual's `MyQ`, over the cumulative tables of any model."""
    shape = model.n_features, model.n_actions
    return _my_q(tuple(model.sampler.arrays), *shape, model.discount, horizon, seeds, steps)
