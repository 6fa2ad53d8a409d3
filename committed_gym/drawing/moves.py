"""A model's transitions between the spots of its picture, and the words that describe them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from committed_gym.drawing.figures import short
from committed_gym.drawing.layout import distinct_pairs
from committed_gym.model import Model
from committed_gym.utils.checks import Bools, Floats, Ints
from committed_gym.utils.indexing import expand, offsets_of

#: In place of a spot, for a move that ends the episode.
END = -1
# No picture shows this many moves, so they are not multiplied out.
_MOST = 2_000_000
_SENSOR_LINES, _SENSOR_WIDTH = 12, 130


class Moves(NamedTuple):
    """Transitions between spots, without those of illegal actions that no policy takes.

    Attributes:
        stays: Whether the user's state remains as it is.
        taken: The highest probability that the policy gives the action there, or NaN with none.
    """

    source: Ints
    action: Ints
    probability: Floats
    target: Ints
    reward: Floats
    stays: Bools
    taken: Floats

    def where(self, chosen: Ints | Bools) -> "Moves":
        """Some of the moves."""
        return Moves._make(column[chosen] for column in self)


class Line(NamedTuple):
    """A line of an arrow's label, and `taken` for its actions."""

    text: str
    taken: float


def moves_of(
    model: Model,
    spot: Ints,
    policy: Floats | None = None,
    present: Bools | None = None,
    source_spot: Ints | None = None,
) -> Moves:
    """The moves from the `present` hidden states, each of which is at its `spot`.

    `policy` has a probability for each feature and action. `source_spot` stands in for `spot` as
    the source of a move. Hidden states that differ only in what they show share their moves.
    """
    own, count = model.underlying, model.n_actions
    hidden = np.arange(model.n_states) if present is None else np.flatnonzero(present)
    sources = spot if source_spot is None else source_spot
    nodes, node = distinct_pairs(sources[hidden], own.state_of[hidden])
    spot_of_state = np.full(own.n_states + 1, END)
    spot_of_state[own.state_of] = spot
    if np.array_equal(spot_of_state[own.state_of], spot):
        table, targets, states = own.unobserved, spot_of_state, np.arange(own.n_states + 1)
    else:
        table, targets, states = own.joint, np.append(spot, END), np.append(own.state_of, END)
    offsets = offsets_of(table.state, own.n_states)
    low, high = offsets[nodes[:, 1]], offsets[nodes[:, 1] + 1]
    if (high - low).sum() > max(_MOST, len(table.state)):
        high = low
    origin, edge = expand(low, high)
    table, taken = table.take(edge), np.full(len(edge), np.nan)
    if policy is not None:
        likeliest = np.zeros((len(nodes), count))
        np.maximum.at(likeliest, node, policy[model.features[hidden]])
        taken = likeliest[origin, table.action]
    target, stays = targets[table.next_state], states[table.next_state] == table.state
    moves = Moves(
        nodes[origin, 0], table.action, table.probability, target, table.reward, stays, taken
    )
    if own.legal is None:
        return moves
    return moves.where(own.legal[table.state, table.action] | (taken > 0))


def lines_of(model: Model, moves: Moves) -> list[Line]:
    """An arrow's label: its actions, each with its probability unless 1 and its reward unless 0."""
    outcomes: dict[tuple[int, float, float], float] = defaultdict(float)
    columns = moves.action, moves.reward, np.nan_to_num(moves.taken, nan=-1), moves.probability
    for action, reward, taken, probability in zip(*(c.tolist() for c in columns), strict=True):
        outcomes[action, reward, taken] += probability
    alike: dict[tuple[str, float], list[int]] = defaultdict(list)
    for (action, reward, taken), probability in outcomes.items():
        numbers = [_percent(probability)] * (probability < 1 - 1e-9) + [_signed(reward)] * (
            reward != 0
        )
        alike[", ".join(numbers), taken].append(action)
    return [
        Line(_actions(model, actions) + f": {numbers}" * bool(numbers), taken)
        for (numbers, taken), actions in alike.items()
    ]


def rewards_of(moves: Moves) -> str:
    """An arrow's label where there is room only for its rewards."""
    texts = [_signed(reward) for reward in np.unique(moves.reward).tolist()]
    return ", ".join(texts) if len(texts) <= 2 else f"{texts[0]} to {texts[-1]}"


def idle_moves(model: Model, moves: Moves) -> tuple[Bools, str]:
    """The moves that surely stay and pay the usual reward for it, and a sentence for them all."""
    idle = moves.stays & (moves.probability > 1 - 1e-9)
    if not idle.any():
        return idle, ""
    rewards, counts = np.unique(moves.reward[idle], return_counts=True)
    usual = float(rewards[counts.argmax()])
    subject = "A legal action" if model.has_illegal_actions else "An action"
    sentence = f"{subject} with no arrow stays in place, and pays {_signed(usual)}."
    return idle & (moves.reward == usual), sentence


def sensor_of(model: Model) -> list[str]:
    """A line for each way in which each noisy state is observed, or none if they are too many."""
    own, joint = model.underlying, model.underlying.joint
    if len(joint.state) > 20_000:
        return []
    # For each state, and each (state, action) that enters it: the weight of each feature.
    weights: dict[int, dict[tuple[int, int], dict[int, float]]]
    weights = defaultdict(lambda: defaultdict(lambda: defaultdict(float)))
    entries = [(END, END, hidden, model.start[hidden]) for hidden in np.flatnonzero(model.start)]
    entries += zip(joint.state, joint.action, joint.next_state, joint.probability, strict=True)
    for state, action, hidden, weight in entries:
        if hidden != model.terminal and (
            own.legal is None or state == END or own.legal[state, action]
        ):
            weights[own.state_of[hidden]][state, action][model.features[hidden]] += weight
    lines = []
    for state, ways in sorted(weights.items()):
        if len({feature for shown in ways.values() for feature in shown}) == 1:
            continue  # its colour says it all
        alike = defaultdict(list)
        for way, shown in ways.items():
            alike[_distribution(model, shown)].append(way)
        for text, group in alike.items():
            when = _when(model, group, ways) if len(alike) > 1 else ""
            lines.append(f"State {own.name(state)} shows {text}{when}.")
    fits = len(lines) <= _SENSOR_LINES and max(map(len, lines), default=0) <= _SENSOR_WIDTH
    return lines if fits else []


def _distribution(model: Model, weights: dict[int, float]) -> str:
    total = sum(weights.values())
    return ", ".join(
        short(model.name("feature", feature))
        + f" ({_percent(weight / total)})" * (len(weights) > 1)
        for feature, weight in sorted(weights.items())
    )


def _when(model: Model, group: Sequence[tuple[int, int]], ways: Iterable[tuple[int, int]]) -> str:
    """Which of the ways into a state these are."""
    others = {action for state, action in ways if (state, action) not in group}
    parts = [
        _actions(model, [action]) + f" from {model.underlying.name(state)}" * (action in others)
        for state, action in sorted(group, key=lambda way: way[::-1])
        if action != END
    ]
    after = ["after " + " or ".join(dict.fromkeys(parts))] * bool(parts)
    return " " + " and ".join(["at the start"] * ((END, END) in group) + after)


def _actions(model: Model, actions: Sequence[int]) -> str:
    if len(actions) == model.n_actions > 1:
        return "any action"
    names = ", ".join(short(model.name("action", action), 24) for action in actions)
    numbered = all(name.isdigit() for name in names.split(", "))
    return f"action{'s' * (len(actions) > 1)} {names}" if numbered else names


def _percent(probability: float) -> str:
    return f"{100 * probability:.{3 if probability < 0.999 else 6}g}%"


def _signed(reward: float) -> str:
    return f"{reward:+.4g}" if reward else "0"
