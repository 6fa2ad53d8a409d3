"""Turns a .POMDP file into a model whose hidden state is (state, last observation)."""

import math
import os
from typing import Any

import numpy as np

from committed_gym._support import checks
from committed_gym._support.checks import Floats, Ints
from committed_gym._support.indexing import expand, offsets_of
from committed_gym.formats.pomdp_syntax import MAX_ENTRIES, PomdpError, PomdpFile

__all__ = ["PomdpError", "read_pomdp"]

#: The most pairs of a state and an observation that can occur together.
MAX_HIDDEN = 2_000_000
# The horizon leaves the rewards after it this share of their weight.
_TAIL = 1e-12


def read_pomdp(path: str | os.PathLike[str], observe_start: bool = False) -> dict[str, Any]:
    """The arguments of `Model` for a file."""
    if not isinstance(path, str | os.PathLike):
        raise ValueError(f"path must name a .POMDP file, got {path!r}")
    observe_start, file = checks.flag("observe_start", observe_start), PomdpFile(path)
    n_actions, n_states, n_observations = file.tables["o"].shape
    moves, move_chance = _distributions(file, "t")
    sights, sight_chance = _distributions(file, "o")

    # Every (action, state, next state, observation) that can occur, ordered by state.
    order = np.argsort(moves[1], kind="stable")
    bounds = offsets_of(sights[0] * n_states + sights[1], n_actions * n_states)
    move, sight = _expand(file, bounds, (moves[0] * n_states + moves[2])[order])
    action, state, next_state = (axis[order[move]] for axis in moves)
    seen, chance = sights[2][sight], move_chance[order[move]] * sight_chance[sight]
    reward = file.sign * file.tables["r"].look_up(action, state, next_state, seen)[0]
    lively = np.bincount(state, (next_state != state) | (reward != 0), n_states) > 0

    starts = np.flatnonzero(file.start)
    first_seen, start = np.full(len(starts), n_observations), file.start[starts]
    if observe_start:
        _require_one_sensor(file, sights, sight_chance)
        which, sight = _expand(file, bounds, starts)
        starts, first_seen, start = (
            starts[which],
            sights[2][sight],
            start[which] * sight_chance[sight],
        )

    width, goes_on = n_observations + 1, lively[next_state]
    arrivals, origins = next_state * width + seen, starts * width + first_seen
    hidden = np.unique(np.append(arrivals[goes_on], origins))
    if len(hidden) > MAX_HIDDEN:
        file.fail(file.last_line, f"the limit is {MAX_HIDDEN:,} pairs of state and observation")
    underlying, features = np.divmod(hidden, width)
    source, edge = _expand(file, offsets_of(state, n_states), underlying)
    feature_names = [*file.names["observations"], *["(start)"] * (not observe_start)]
    names = [file.names["states"][s] for s in underlying.tolist()]
    if (np.diff(underlying) == 0).any():
        names = [
            f"{name}/{feature_names[z]}" for name, z in zip(names, features.tolist(), strict=True)
        ]
    return {
        "state": source,
        "action": action[edge],
        "probability": chance[edge],
        "next_state": np.where(goes_on, np.searchsorted(hidden, arrivals), len(hidden))[edge],
        "reward": reward[edge],
        "start": np.bincount(np.searchsorted(hidden, origins), start, len(hidden)),
        "features": features,
        "discount": file.discount,
        "n_features": len(feature_names),
        "default_horizon": _horizon(file.discount),
        "state_names": names,
        "feature_names": feature_names,
        "action_names": file.names["actions"],
    }


def _distributions(file: PomdpFile, key: str) -> tuple[tuple[Ints, ...], Floats]:
    """The entries of T or O that are not 0, with each row checked and normalised."""
    table = file.tables[key]
    count, line = table.spread()
    if count > MAX_ENTRIES:
        file.fail(line, f"wildcards give {count:,.0f} entries, past the limit of {MAX_ENTRIES:,}")
    index, values = table.nonzero()
    actions, states, columns = table.shape
    rows = index[0] * states + index[1]
    sums = np.bincount(rows, values, actions * states)
    if (wrong := np.abs(sums - 1) > checks.SUM_TOLERANCE).any():
        action, state = divmod(int(wrong.argmax()), states)
        lines = table.look_up(
            np.full(columns, action), np.full(columns, state), np.arange(columns)
        )[1]
        row = f"{key.upper()}: {file.names['actions'][action]} : {file.names['states'][state]}"
        cause = f"sums to {sums[wrong.argmax()]:g}, not 1" if lines.any() else "is never given"
        file.fail(int(lines.max()) or file.last_line, f"the row '{row}' {cause}")
    return index, values / sums[rows]


def _expand(file: PomdpFile, bounds: Ints, rows: Ints) -> tuple[Ints, Ints]:
    if (count := int((bounds[rows + 1] - bounds[rows]).sum())) > MAX_ENTRIES:
        cause = f"the model would have {count:,} transitions, past the limit of {MAX_ENTRIES:,}"
        file.fail(file.last_line, cause)
    return expand(bounds[rows], bounds[rows + 1])


def _require_one_sensor(file: PomdpFile, sights: tuple[Ints, ...], chances: Floats) -> None:
    table = file.tables["o"]
    first = table.look_up(np.zeros_like(sights[0]), *sights[1:])[0]
    if (differs := np.abs(first - chances) > 3 * checks.SUM_TOLERANCE).any():
        line = table.look_up(*sights)[1][differs.argmax()]
        cause = "observations depend on the action, so none can be drawn before the first one"
        file.fail(int(line), f"{cause}. Use observe_start=False")


def _horizon(discount: float) -> int:
    if discount == 1:
        return 1000
    return min(10**9, math.ceil(math.log(_TAIL) / math.log(max(discount, _TAIL))))
