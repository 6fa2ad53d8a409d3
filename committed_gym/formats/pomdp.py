"""Turns a .POMDP file into a model whose hidden state is (state, last observation)."""

import os
from typing import Any

import gymnasium as gym
import numpy as np

from committed_gym.formats.pomdp_statements import PomdpError
from committed_gym.formats.pomdp_syntax import (
    MAX_ENTRIES,
    NO_FIRST_OBSERVATION,
    PomdpFile,
    wrong_sum,
)
from committed_gym.formats.pomdpx import read_pomdpx
from committed_gym.formats.pomdpx_syntax import is_pomdpx
from committed_gym.formats.sensors import BLANK, Observations, horizon_for, with_sensor
from committed_gym.formats.transitions import Transitions
from committed_gym.utils import checks
from committed_gym.utils.checks import Floats, Ints

__all__ = ["PomdpError", "is_file", "read_pomdp"]


def is_file(name: object) -> bool:
    """Whether a name stands for a problem's file, and not for the id of an env."""
    if not isinstance(name, str):
        return isinstance(name, os.PathLike)
    if name.lower().endswith((".pomdp", ".mdp", ".pomdpx")):
        return True
    # An id may come without its namespace and version, and a stray file must not shadow it.
    return os.path.isfile(name) and not any(
        name in (known, spec.name, known.rpartition("/")[2]) for known, spec in gym.registry.items()
    )


def read_pomdp(path: str | os.PathLike[str], observe_start: bool = False) -> dict[str, Any]:
    """The arguments of `Model` for a file."""
    if not isinstance(path, str | os.PathLike):
        raise ValueError(f"path must name a .POMDP file, got {path!r}")
    if is_pomdpx(path):
        return read_pomdpx(path, observe_start)
    observe_start, file = checks.flag("observe_start", observe_start), PomdpFile(path)
    observe_start |= file.is_mdp
    n_actions, n_states, n_observations = file.tables["o"].shape
    _refuse_if_large(file)
    (action, state, next_state), probability = _distributions(file, "t")
    where, likelihood = _distributions(file, "o")
    sensor = Observations(where[0] * n_states + where[1], where[2], likelihood)
    if observe_start:
        _require_one_sensor(file, where, likelihood)
    first = Observations(*(column[where[0] == 0] for column in sensor)) if observe_start else None
    rewards = file.tables["r"]

    def reward_of(*index: Ints) -> Floats:
        return file.sign * rewards.values_at(rewards.place(*index[: len(rewards.shape)]))

    reward = reward_of(action, state, next_state, np.zeros_like(state))
    moves = Transitions(state, action, probability, next_state, reward)
    moves = moves.take(np.argsort(state, kind="stable"))
    by_observation = reward_of if not file.is_mdp and rewards.depends_on(3) else None
    shape = n_actions, n_states, n_observations
    try:
        arguments = with_sensor(moves, sensor, shape, file.start, first, reward_of=by_observation)
    except ValueError as error:  # it is past a limit
        file.fail(file.last_line, str(error))
    return arguments | {
        "discount": file.discount,
        "default_horizon": horizon_for(file.discount),
        "state_names": file.names["states"],
        "feature_names": [*file.names["observations"], *[BLANK] * (not observe_start)],
        "action_names": file.names["actions"],
    }


def _refuse_if_large(file: PomdpFile) -> None:
    """Count the entries that wildcards stand for, before any large array is made."""
    for key in "to":
        count, line = file.tables[key].spread()
        if count > MAX_ENTRIES:
            cause = f"wildcards give {count:,.0f} entries, past the limit of {MAX_ENTRIES:,}"
            file.fail(line, cause)


def _distributions(file: PomdpFile, key: str) -> tuple[tuple[Ints, ...], Floats]:
    """The entries of T or O that are not 0, with each row checked and normalised."""
    table = file.tables[key]
    places, values = table.nonzero()
    actions, states, columns = table.shape
    rows = places // columns
    sums = np.bincount(rows, values, actions * states)
    if (wrong := np.abs(sums - 1) > checks.SUM_TOLERANCE).any():
        action, state = divmod(int(wrong.argmax()), states)
        lines = table.lines_at(wrong.argmax() * columns + np.arange(columns))
        row = f"{key.upper()}: {file.names['actions'][action]} : {file.names['states'][state]}"
        cause = wrong_sum(sums[wrong.argmax()]) if lines.any() else "is never given"
        file.fail(int(lines.max()) or file.last_line, f"the row '{row}' {cause}")
    return np.unravel_index(places, table.shape), values / sums[rows]


def _require_one_sensor(file: PomdpFile, sensor: tuple[Ints, ...], probabilities: Floats) -> None:
    table = file.tables["o"]
    first = table.values_at(table.place(np.zeros_like(sensor[0]), *sensor[1:]))
    differs = np.abs(first - probabilities) > 3 * checks.SUM_TOLERANCE
    if (differs := differs & (file.start[sensor[1]] > 0)).any():
        line = table.lines_at(table.place(*sensor))[differs.argmax()]
        file.fail(int(line), NO_FIRST_OBSERVATION)
