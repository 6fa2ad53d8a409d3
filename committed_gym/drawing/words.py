"""The words that describe a model's moves and its sensor."""

import textwrap
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from committed_gym.drawing.figures import short
from committed_gym.drawing.layout import Layout, state_at
from committed_gym.drawing.moves import END, RESTART, Line, Moves
from committed_gym.model import Model

#: The most characters in the name of a state.
NAME = 48
# The most lines in a table or about the sensor, their characters, and the features in one of them.
_LINES, _WIDTH, _FEATURES = 40, 150, 5


def lines_of(model: Model, moves: Moves) -> list[Line]:
    """An arrow's label: its actions, each with its probability unless 1 and its reward unless 0."""
    outcomes: dict[tuple[int, float, float], float] = defaultdict(float)
    columns = moves.action, moves.reward, np.nan_to_num(moves.taken, nan=-1), moves.probability
    for action, reward, taken, probability in zip(*(c.tolist() for c in columns), strict=True):
        outcomes[action, reward, taken] += probability
    alike: dict[tuple[str, float], list[int]] = defaultdict(list)
    for (action, reward, taken), probability in outcomes.items():
        alike[_numbers(probability, reward), taken].append(action)
    return [
        Line(_actions(model, actions) + f": {numbers}" * bool(numbers), taken)
        for (numbers, taken), actions in alike.items()
    ]


def rewards_of(moves: Moves) -> str:
    """An arrow's label where there is room only for its rewards."""
    texts = [_signed(reward) for reward in np.unique(moves.reward).tolist()]
    return ", ".join(texts) if len(texts) <= 2 else f"{texts[0]} to {texts[-1]}"


def paying_lines_of(model: Model, moves: Moves) -> list[Line]:
    """A label without the probabilities."""
    alike = defaultdict(list)
    for action in np.unique(moves.action).tolist():
        alike[rewards_of(moves.where(moves.action == action))].append(action)
    return [
        Line(_actions(model, actions) + f": {rewards}" * (rewards != "0"), -1)
        for rewards, actions in alike.items()
    ]


def action_lines_of(model: Model, moves: Moves) -> list[Line]:
    """A label with only the actions."""
    return [Line(_actions(model, np.unique(moves.action).tolist()), -1)]


def idle_note(model: Model, reward: float) -> str:
    """The sentence for all the moves that surely stay, and pay this reward."""
    subject = "A legal action" if model.has_illegal_actions else "An action"
    return f"{subject} with no arrow stays in place, and pays {_signed(reward)}."


def table_of(model: Model, layout: Layout, moves: Moves) -> list[str]:
    """Where each action leads from each named state, or no line if they are too many."""
    own, states = model.underlying, state_at(layout, model)
    if states is None or not has_names(model, layout) or len(moves.source) > 10 * _LINES:
        return []
    names = {END: "the end", RESTART: "a restart"}
    names |= {spot: short(own.name(state), NAME) for spot, state in enumerate(states)}
    outcomes: dict[tuple[int, int], dict[tuple[int, float], float]]
    outcomes = defaultdict(lambda: defaultdict(float))
    for source, action, probability, target, reward, *_ in zip(*moves, strict=True):
        outcomes[source, action][target, reward] += probability
    alike = defaultdict(list)
    for (source, action), own_outcomes in sorted(outcomes.items()):
        text = ", ".join(
            f"{names[target]} ({_numbers(probability, reward)})".removesuffix(" ()")
            for (target, reward), probability in own_outcomes.items()
        )
        alike[source, text].append(action)
    return _fitted(
        f"From {names[source]}, {_actions(model, actions)} → {text}."
        for (source, text), actions in alike.items()
    )


def start_of(model: Model) -> list[str]:
    """A sentence for the start states, unless they are equally probable."""
    own = model.underlying
    start = np.bincount(own.state_of, model.start)
    states = np.flatnonzero(start)
    if np.allclose(start[states], 1 / len(states), rtol=1e-4, atol=0):
        return []
    shares = (f"{short(own.name(state), NAME)} ({_percent(start[state])})" for state in states)
    return _fitted([f"An episode starts in {', '.join(shares)}."])


def has_names(model: Model, layout: Layout) -> bool:
    """Whether the picture names the states. On a map, a state's place says more than its number."""
    own = model.underlying
    return own.names is not None or not own.is_plain or layout.kind == "graph"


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
    lines = defaultdict(list)
    for state, ways in sorted(weights.items()):
        if len({feature for shown in ways.values() for feature in shown}) == 1:
            continue  # its colour says it all
        alike = defaultdict(list)
        for way, shown in ways.items():
            alike[_distribution(model, shown)].append(way)
        for text, group in alike.items():
            when = _when(model, group, ways) if len(alike) > 1 else ""
            lines[text + when].append(short(own.name(state), NAME))
    return _fitted(
        f"States {', '.join(names)} and {last} show {text}."
        if names
        else f"State {last} shows {text}."
        for text, (*names, last) in lines.items()
    )


def _distribution(model: Model, weights: dict[int, float]) -> str:
    total, likeliest = sum(weights.values()), sorted(weights, key=lambda z: -round(weights[z], 12))
    shown = likeliest[:_FEATURES] if len(weights) > _FEATURES + 1 else sorted(weights)
    parts = [(short(model.name("feature", z)), weights[z]) for z in shown]
    if rest := likeliest[len(shown) :]:
        parts.append((f"{len(rest)} others", sum(weights[z] for z in rest)))
    return ", ".join(
        name + f" ({_percent(weight / total)})" * (len(parts) > 1) for name, weight in parts
    )


def _when(model: Model, group: Sequence[tuple[int, int]], ways: Iterable[tuple[int, int]]) -> str:
    """Which of the ways into a state these are."""
    others = {action for state, action in ways if (state, action) not in group}
    parts = [
        _actions(model, [action]) + f" from {model.underlying.name(state)}" * (action in others)
        for state, action in sorted(group, key=lambda way: way[::-1])
        if action != END
    ]
    if not others - {END} and len(set(parts)) > 1:
        parts = ["any action"]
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


def _numbers(probability: float, reward: float) -> str:
    return ", ".join(
        [_percent(probability)] * int(probability < 1 - 1e-9) + [_signed(reward)] * int(reward != 0)
    )


def _fitted(sentences: Iterable[str]) -> list[str]:
    wrap = textwrap.TextWrapper(_WIDTH, subsequent_indent="    ").wrap
    lines = [line for sentence in sentences for line in wrap(sentence)]
    return lines if len(lines) <= _LINES else []
