"""Makes a wrapper's model from the user's own states, and not from all the hidden ones."""

import dataclasses
from typing import Any

import numpy as np

from committed_gym.formats.legal import filled
from committed_gym.formats.transitions import normalised
from committed_gym.formats.underlying import Underlying
from committed_gym.model import Model
from committed_gym.utils.checks import Floats
from committed_gym.utils.indexing import ranked
from committed_gym.utils.limits import MAX_TRANSITIONS


def source_of(model: Model, factor: int) -> Underlying:
    """The form of a model to build on, for a product with `factor` times as many transitions.

    A product's fingerprint hashes T times O to the last bit, as long as its transitions can be
    listed. Only past that may T and O stay apart.
    """
    own = model.underlying
    if factor * own.joint_counts.sum() <= MAX_TRANSITIONS:
        listed = np.diff(own.multiplied.bounds)[own.state_of].sum()
        return own.multiplied if factor * listed <= MAX_TRANSITIONS else own
    return own


def product(model: Model, own: Underlying, positions: Floats | None, **details: Any) -> Model:
    """The model of a problem whose transitions are not yet normalised, with `model`'s discount.

    States that cannot occur are dropped, and if there are any the transitions must be sorted by
    state. `positions` is over the hidden states.
    """
    kept, state_of = ranked(own.state_of, own.n_states)
    if len(kept) < own.n_states:
        own = dataclasses.replace(
            own,
            n_states=len(kept),
            transitions=own.moves_of(kept, np.arange(len(kept))),
            state_of=state_of,
            legal=None if own.legal is None else own.legal[kept],
            values=own.values and [own.values[state] for state in kept.tolist()],
            given_names=own.given_names and [own.given_names[state] for state in kept.tolist()],
        )
    legal = None if own.legal is None or own.legal.all() else own.legal
    end = len(state_of) if own.sensor is None else len(own.sensor.offsets)
    moves = normalised(filled(own.transitions, legal), end, own.n_actions)
    made = dataclasses.replace(own, transitions=moves, legal=legal)
    if positions is not None and len(kept) == len(state_of):  # they would be taken for the states'
        positions = positions[np.argsort(state_of)]
    return Model(
        underlying=made,
        discount=model.discount,
        default_horizon=model.default_horizon,
        positions=positions,
        **details,
    )
