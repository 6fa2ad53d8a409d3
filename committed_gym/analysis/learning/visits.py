"""How often a learner under a fixed behaviour updates each (state, action): EVM's μ, unscaled."""

import numpy as np

from committed_gym.analysis.learning.noisy_visits import visits_by_steps
from committed_gym.analysis.solvers.chains import chain_of, reachable, state_visits
from committed_gym.analysis.solvers.clock import Clock, check_time
from committed_gym.analysis.solvers.horizons import visits_in_time
from committed_gym.analysis.solvers.phases import apart, phases_of, smallest_process
from committed_gym.analysis.solvers.process import Process, labels_of, make_process, process_of
from committed_gym.model import Model
from committed_gym.utils.checks import Bools, Floats, Ints
from committed_gym.utils.indexing import offsets_of, sums_by
from committed_gym.utils.limits import MAX_TRANSITIONS

#: The most edges that counting visits within a horizon may follow.
MAX_WORK = 4 * 10**9


class NoLimitError(ValueError):
    """The visits under a behaviour cannot be counted."""


def reachable_states(model: Model) -> Bools:
    """The states to which some sequence of actions can lead."""
    process = smallest_process(model, discount=1.0)
    return reachable(process, np.ones(len(process.stopping), dtype=bool))[: model.n_states]


def regular_visits(
    model: Model, behavior: Floats, horizon: int | None, clock: Clock | None = None
) -> Floats:
    """The visits to each of the model's rows in an episode, with a new action at every step."""
    if (visits := _without_listing(model, behavior, None, horizon, clock)) is not None:
        return visits
    shares = np.append(behavior.ravel()[labels_of(model)], 1.0)
    states = _count(chain_of(process_of(model, 1.0), shares), horizon, clock)
    return (states[:, None] * behavior[model.features]).ravel()


def committed_visits(
    model: Model,
    behavior: Floats,
    horizon: int | None,
    discount: float = 1.0,
    clock: Clock | None = None,
) -> Floats:
    """The visits to each row in an episode, if an action is held until the feature changes.

    The chain has a node for each state, where an action is drawn, and one for each row, where it is
    repeated. A visit on the τ-th repeat counts `discount`^τ. So each row has a second node whose
    visits do not count, and a repeat moves to it with probability 1 - `discount`.
    """
    if (visits := _without_listing(model, behavior, discount, horizon, clock)) is not None:
        return visits
    states, rows = model.n_states, model.n_states * model.n_actions
    counted, uncounted = states, states + rows
    holds, ends = holding(model), model.next_state == model.terminal
    drawn = behavior[model.features].ravel()
    repeated = model.next_state * model.n_actions + model.action
    held = np.isin(model.row, repeated[holds], kind="table").astype(np.float64)
    ending = sums_by(model.row, model.probability * ends)
    # For each kind of node: its transitions' sources and probabilities, the share of its repeats
    # that count, and its probability to end.
    kinds = [
        (model.state, drawn[model.row], discount, (ending * drawn).reshape(states, -1).sum(axis=1)),
        (counted + model.row, held, discount, ending),
        (uncounted + model.row, held, 0.0, ending),
    ][: 3 if discount < 1 else 2]
    edges = []
    for source, probability, counts, _ in kinds:
        for taken, target, share in (
            (~holds & ~ends, model.next_state, 1.0),
            (holds, counted + repeated, counts),
            (holds, uncounted + repeated, 1 - counts),
        ):
            kept = np.flatnonzero(taken & (probability > 0) & (share > 0))
            edges.append(
                (source[kept], target[kept], share * probability[kept] * model.probability[kept])
            )
    stopping = np.concatenate([kind[-1] for kind in kinds])
    start = np.append(model.start, np.zeros(len(stopping) - states))
    visits = _count(_chain(edges, stopping, start), horizon, clock)
    return np.repeat(visits[:states], model.n_actions) * drawn + visits[counted:uncounted]


def _without_listing(
    model: Model, behavior: Floats, discount: float | None, horizon: int | None, clock: Clock | None
) -> Floats | None:
    """The visits with T and O apart, or None where the chain over hidden states should be listed.

    With a `discount`, they are those of Committed Q.
    """
    if phases_of(model) == 1:
        return None
    listed = model.underlying.n_expanded
    holds = None if discount is None else ~stuck_pairs(model)[labels_of(model)]
    budget = min(MAX_WORK, 100 * listed) if listed <= MAX_TRANSITIONS else MAX_WORK
    with (clock or Clock(None)).enforced():
        visits = visits_by_steps(model, behavior, holds, discount or 0.0, horizon, budget)
        if visits is None and listed > MAX_TRANSITIONS:
            raise NoLimitError(f"under this behaviour, {_problem(horizon)}")
        check_time(0 if visits is not None else 5 * listed)
    return visits


def hold_visits(model: Model, entrance: Floats) -> Floats:
    """The discounted visits to each row during one hold that starts from `entrance`."""
    holds = holding(model)
    stay = model.probability * holds * model.discount
    repeated = np.where(holds, model.next_state * model.n_actions + model.action, 0)
    stopping = sums_by(model.row, model.probability * np.where(holds, 1 - model.discount, 1))
    start = np.repeat(entrance, model.n_actions)
    return _count(_chain([(model.row, repeated, stay)], stopping, start / start.sum()), None)


def holding(model: Model) -> Bools:
    """The transitions after which Committed Q repeats its action.

    A (feature, action) pair that can never leave its feature is held for one step, as the escape
    rule has it in the long run.
    """
    stays = model.observations[model.next_state] == model.features[model.state]
    holds: Bools = stays & ~stuck_pairs(model)[labels_of(model)[model.row]]
    return holds


def stuck_pairs(model: Model) -> Bools:
    """The (feature, action) pairs that can never leave their feature, as a flat table."""
    # A row can leave unless both the lowest and the highest feature that it can show are its own.
    (moves, sensor), actions = apart(model), model.n_actions
    rows = offsets_of(moves.rows(actions), model.underlying.n_states * actions)[:-1]
    ways_out = np.zeros((model.n_states, actions), dtype=bool)
    for extreme in np.minimum, np.maximum:
        shown = extreme.reduceat(model.observations[sensor.hidden], sensor.offsets[:-1])
        shown = extreme.reduceat(shown[moves.next_state], rows).reshape(-1, actions)
        ways_out |= shown[model.underlying.state_of] != model.features[:, None]
    ways_out &= reachable_states(model)[:, None]
    stuck = np.ones(model.n_features * model.n_actions, dtype=bool)
    stuck[labels_of(model)[ways_out.ravel()]] = False
    return stuck


def _chain(edges: list[tuple[Ints, Ints, Floats]], stopping: Floats, start: Floats) -> Process:
    size = len(stopping)
    parts = [*edges, (np.full(size, size), np.arange(size), start)]
    source, target, weight = (np.concatenate(column) for column in zip(*parts, strict=True))
    nodes = np.arange(size + 1)
    return make_process(nodes, source, target, weight, np.append(stopping, 0.0), np.zeros(size + 1))


def _count(chain: Process, horizon: int | None, clock: Clock | None = None) -> Floats:
    if horizon is None:
        visits = state_visits(chain)
    else:
        visits = visits_in_time(chain, horizon, clock or Clock(None), MAX_WORK)
    if not np.isfinite(visits).all():
        raise NoLimitError(f"under this behaviour, {_problem(horizon)}")
    return visits[:-1]


def _problem(horizon: int | None) -> str:
    if horizon is None:
        return "an episode can go on for ever, or nearly. Give a horizon"
    return f"counting visits within {horizon:,} steps passes the limit of {MAX_WORK:,} updates"
