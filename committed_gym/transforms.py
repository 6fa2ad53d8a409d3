"""What aggregation and options do to a model."""

from collections.abc import Sequence

import numpy as np

from committed_gym.checks import Floats
from committed_gym.model import Model


def aggregated(model: Model, mapping: Sequence[int], size: int) -> Model:
    """The model that shows `mapping[feature]`, one of `size` features."""
    return model.replace(features=np.array(mapping)[model.features], n_features=size)


def with_options(model: Model, options: Floats) -> Model:
    """The model whose action i is a draw from the distribution `options[i]`."""
    option, action = np.nonzero(options)
    rows = np.arange(model.n_states)[:, None] * model.n_actions + action
    source, edge = model.transitions_of(rows.ravel())
    part = source % len(option)
    return model.replace(
        state=model.state[edge],
        action=option[part],
        probability=model.probability[edge] * options[option, action][part],
        next_state=model.next_state[edge],
        reward=model.reward[edge],
        action_names=None,
    )
