"""Multiplies out the tables of a POMDPX file, a dynamic Bayesian network, into T, O and R.

The agent sees the observation variables and the fully observed state variables (Ong et al., 2010).
It sees the latter from the start, where the former are still blank.
"""

import dataclasses
import graphlib
import itertools
import math
import os
from collections.abc import Sequence
from typing import Any, NoReturn, TypeAlias

import numpy as np

from committed_gym.formats.pomdp_syntax import MAX_ENTRIES, NO_FIRST_OBSERVATION, wrong_sum
from committed_gym.formats.pomdpx_syntax import (
    ACTION,
    NEXT,
    OBSERVATION,
    SECTIONS,
    STATE,
    PomdpxFile,
    Table,
    Variable,
)
from committed_gym.formats.sensors import BLANK, Observations, horizon_for, with_sensor
from committed_gym.formats.transitions import Transitions
from committed_gym.utils import checks
from committed_gym.utils.checks import Floats, Ints
from committed_gym.utils.indexing import expand, grid, offsets_of, ranked, sums_by

# For some kinds of variable, a column of numbers. Each number stands for a value of every variable
# of that kind, as its digits, and the last variable changes fastest.
_Cases: TypeAlias = dict[str, Ints]


def read_pomdpx(path: str | os.PathLike[str], observe_start: bool = False) -> dict[str, Any]:
    """The arguments of `Model` for a file."""
    if not isinstance(path, str | os.PathLike):
        raise ValueError(f"path must name a POMDPX file, got {path!r}")
    observe_start, file = checks.flag("observe_start", observe_start), PomdpxFile(path)
    if "RewardFunction" not in file.tables:
        file.fail(file.lines["RewardFunction"], "<pomdpx> lacks <RewardFunction>")
    n_states, n_actions = _size(file.variables[STATE]), _size(file.variables[ACTION])
    start, moves = _start(file), _transitions(file)
    sensor, first, readings, names = _sensor(file, moves, start, observe_start)

    def reward_of(action: Ints, state: Ints, next_state: Ints, feature: Ints) -> Floats:
        cases = {ACTION: action, STATE: state, NEXT: next_state, OBSERVATION: readings[feature]}
        return _rewards(file, cases)

    parents = {parent.kind for table in file.tables["RewardFunction"] for parent in table.parents}
    by_observation = reward_of if OBSERVATION in parents else None
    shape = n_actions, n_states, len(names)
    try:
        arguments = with_sensor(moves, sensor, shape, start, first, reward_of=by_observation)
    except ValueError as error:  # it is past a limit
        file.fail(file.lines["ObsFunction"], str(error))
    states = _tuples(file.variables[STATE])
    return arguments | {
        "underlying": dataclasses.replace(arguments["underlying"], values=states),
        "discount": file.discount,
        "default_horizon": horizon_for(file.discount),
        "state_names": list(map(" ".join, states)),
        "feature_names": names,
        "action_names": list(map(" ".join, _tuples(file.variables[ACTION]))),
    }


def _start(file: PomdpxFile) -> Floats:
    variables = file.variables[STATE]
    if "InitialStateBelief" not in file.tables and all(v.is_seen for v in variables):
        return np.full(_size(variables), 1 / _size(variables))
    cases, probability = _product(file, "InitialStateBelief", {})
    return sums_by(cases[STATE], probability, _size(variables))


def _transitions(file: PomdpxFile) -> Transitions:
    """T, and R as it is with the first observation."""
    n_states, n_actions = _size(file.variables[STATE]), _size(file.variables[ACTION])
    state, action = np.divmod(np.arange(n_states * n_actions), n_actions)
    cases, probability = _product(file, "StateTransitionFunction", {STATE: state, ACTION: action})
    reward = _rewards(file, cases)
    return Transitions(cases[STATE], cases[ACTION], probability, cases[NEXT], reward)


def _rewards(file: PomdpxFile, cases: _Cases) -> Floats:
    reward = np.zeros(len(cases[STATE]))
    for table in file.tables["RewardFunction"]:
        reward += table.entries.values_at(_places(file, table.parents, cases))
    return reward


def _sensor(
    file: PomdpxFile, moves: Transitions, start: Floats, observe_start: bool
) -> tuple[Observations, Observations, Ints, list[str]]:
    """O, the first observation, and for each feature its observation variables and its name."""
    seen, observed = [v for v in file.variables[NEXT] if v.is_seen], file.variables[OBSERVATION]
    n_states, n_actions, n_readings = len(start), _size(file.variables[ACTION]), _size(observed)
    shown, first_blank = _places(file, seen, {NEXT: np.arange(n_states)}), _size(seen) * n_readings

    def after(action: Ints, state: Ints) -> Observations:
        cases, probability = _product(file, "ObsFunction", {ACTION: action, NEXT: state})
        feature = shown[cases[NEXT]] * n_readings + cases[OBSERVATION]
        return Observations(cases[ACTION] * n_states + cases[NEXT], feature, probability)

    entered = np.flatnonzero(np.bincount(moves.action * n_states + moves.next_state))
    sensor, starts = after(*np.divmod(entered, n_states)), np.flatnonzero(start)
    first = Observations(starts, first_blank + shown[starts], np.ones(len(starts)))
    if observe_start or not observed:
        first = after(np.zeros_like(starts), starts)
    if observe_start:
        every = after(np.arange(n_actions).repeat(len(starts)), np.tile(starts, n_actions))
        if not np.array_equal(every.observation, np.tile(first.observation, n_actions)) or (
            np.ptp(every.probability.reshape(n_actions, -1), axis=0).max()
            > 3 * checks.SUM_TOLERANCE
        ):
            file.fail(file.lines["ObsFunction"], NO_FIRST_OBSERVATION)

    # One variable keeps the file's numbers. Of several, only the combinations that occur get one.
    listed = np.arange(first_blank if len(seen + observed) == 1 else 0)
    columns = sensor.observation, first.observation, listed
    features, numbers = ranked(np.concatenate(columns), first_blank + _size(seen))
    later, opening, _ = np.split(numbers, np.cumsum([len(column) for column in columns[:2]]))
    states, readings = _tuples(seen), _tuples(observed)
    names = [
        " ".join(states[f // n_readings] + readings[f % n_readings]) or BLANK
        if f < first_blank
        else " ".join((*states[f - first_blank], BLANK))
        for f in features.tolist()
    ]
    sensor, first = sensor._replace(observation=later), first._replace(observation=opening)
    return sensor, first, features % n_readings, names


def _product(file: PomdpxFile, section: str, cases: _Cases) -> tuple[_Cases, Floats]:
    """Each case with every outcome of a section's variables, and that outcome's probability."""
    kind, count = SECTIONS[section][0], max(map(len, cases.values()), default=1)
    factors = [(table, *_distributions(file, table)) for table in _in_order(file, section)]
    cases, probability = cases | {kind: np.zeros(count, np.int64)}, np.ones(count)
    fewest = [int(np.diff(offsets).min(initial=MAX_ENTRIES)) for _, _, offsets, _, _ in factors]
    for done, (table, rows, offsets, outcomes, likelihood) in enumerate(factors):
        wanted = _places(file, table.parents, cases)
        row = rows.searchsorted(wanted).clip(max=len(rows) - 1)
        if (missing := rows[row] != wanted).any():
            _refuse_row(file, table, int(wanted[missing.argmax()]), "is never given")
        certain = len(outcomes) == len(rows)
        count = len(row) if certain else int(np.diff(offsets)[row].sum())
        if (least := count * math.prod(fewest[done + 1 :])) > MAX_ENTRIES:
            cause = f"has {least:,} entries or more, past the limit of {MAX_ENTRIES:,}"
            file.fail(file.lines[section], f"multiplied out, <{section}> {cause}")
        if not certain:
            case, row = expand(offsets[row], offsets[row + 1])
            cases = {name: column[case] for name, column in cases.items()}
            probability = probability[case] * likelihood[row]
        cases[kind] += _renumbered(table.children, file.variables[kind])[outcomes][row]
    return cases, probability


def _in_order(file: PomdpxFile, section: str) -> list[Table]:
    """A section's tables, each after those of its parents. Every variable has exactly one."""
    tables, kind = file.tables.get(section, []), SECTIONS[section][0]
    owner: dict[str, int] = {}
    for i, table in enumerate(tables):
        for name in (child.name for child in table.children):
            if owner.setdefault(name, i) != i:
                file.fail(table.line, f"{name} has a second <CondProb> in <{section}>")
    for name in (v.name for v in file.variables[kind] if v.name not in owner):
        file.fail(file.lines[section], f"{name} has no <CondProb> in <{section}>")
    before = [[owner[v.name] for v in table.parents if v.kind == kind] for table in tables]
    try:
        order = graphlib.TopologicalSorter(dict(enumerate(before))).static_order()
        return [tables[i] for i in order]
    except graphlib.CycleError as error:
        circle = [tables[i] for i in error.args[1][1:]]
    names = " and ".join(table.children[0].name for table in circle)
    file.fail(circle[0].line, f"{names} depend on each other")


def _distributions(file: PomdpxFile, table: Table) -> tuple[Ints, Ints, Ints, Floats]:
    """The rows that a table gives, where each begins, and their outcomes with probabilities."""
    count, line = table.entries.spread()
    if min(count, table.entries.size) > MAX_ENTRIES:
        file.fail(line, f"wildcards give {count:,.0f} entries, past the limit of {MAX_ENTRIES:,}")
    places, values = table.entries.nonzero()
    if not len(places):
        _refuse_row(file, table, 0, "is never given")
    row, outcomes = np.divmod(places, _size(table.children))
    rows, which = ranked(row, _size(table.parents))
    sums = sums_by(which, values)
    if (wrong := np.abs(sums - 1) > checks.SUM_TOLERANCE).any():
        cause = wrong_sum(sums[wrong.argmax()], fractions=False)
        _refuse_row(file, table, int(rows[wrong.argmax()]), cause)
    return rows, offsets_of(which, len(rows)), outcomes, values / sums[which]


def _refuse_row(file: PomdpxFile, table: Table, row: int, cause: str) -> NoReturn:
    width = _size(table.children)
    line = int(table.entries.lines_at(row * width + np.arange(width)).max()) or table.line
    _, *digits = map(int, np.unravel_index(row, [1, *(len(v.values) for v in table.parents)]))
    given = ", ".join(f"{v.name}={v.values[i]}" for v, i in zip(table.parents, digits, strict=True))
    names = " ".join(child.name for child in table.children)
    file.fail(line, f"P({names}{' | ' * bool(given)}{given}) {cause}")


def _places(file: PomdpxFile, variables: Sequence[Variable], cases: _Cases) -> Ints:
    """For each case, the number whose digits are its values of `variables`."""
    places = np.zeros(max(map(len, cases.values())), np.int64)
    for kind in cases.keys() & {variable.kind for variable in variables}:
        places += _renumbered(file.variables[kind], variables)[cases[kind]]
    return places


def _renumbered(source: Sequence[Variable], target: Sequence[Variable]) -> Ints:
    """For each number over `source`, the one over `target` with its values, and 0 for the rest."""
    weights = {variable.name: _size(target[i + 1 :]) for i, variable in enumerate(target)}
    return grid([len(v.values) for v in source], [weights.get(v.name, 0) for v in source])


def _size(variables: Sequence[Variable]) -> int:
    return math.prod(len(variable.values) for variable in variables)


def _tuples(variables: Sequence[Variable]) -> list[tuple[str, ...]]:
    return list(itertools.product(*(variable.values for variable in variables)))
