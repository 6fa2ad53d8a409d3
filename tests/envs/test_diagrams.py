"""Pictures from which a model, or a policy with a perfect memory, can be checked."""

import itertools
from collections import Counter

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.path import Path

from committed_gym import Controller, Model, ModelEnv, analysis, model_of
from committed_gym.drawing import draw
from committed_gym.drawing.history import as_drawn
from committed_gym.drawing.strokes import RADIUS
from committed_gym.formats.underlying import Underlying
from committed_gym.wrappers import WritableMemory
from helpers import make
from random_models import random_model, random_pomdp


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


def texts(ax):
    return [text.get_text() for text in ax.texts]


def notes(ax):
    return ax.get_legend().get_title().get_text().splitlines()


def test_tiger_can_be_read_off_its_picture():
    ax = draw(make("Tiger"))
    opening = [f"open {door}: 50%, {reward}" for door in "01" for reward in ("+10", "-100")]
    assert sorted(texts(ax)) == sorted(["0", "1", *2 * ["listen: -1", *opening]])
    assert notes(ax)[:3] == [
        "The numbers in the circles are states.",
        "States 0 and 1 show nothing at the start and after open 0 or open 1.",
        "State 0 shows growl 0 (85%), growl 1 (15%) after listen.",
    ]


def test_a_label_lies_by_its_own_arrow_and_bumps_are_told_once():
    ax = draw(make("ShortCorridor"))
    labels = sorted((t.get_position()[::-1], t.get_text()) for t in ax.texts if ":" in t.get_text())
    # Above the arrows that point left, by the exit, and beneath. The middle state swaps actions.
    assert [text.split(":")[0] for _, text in labels] == ["right", "left", "right", "right", "left"]
    assert notes(ax)[0] == "An action with no arrow stays in place, and pays -1."
    assert "right: +10" in texts(draw(make("Corridor")))


@pytest.mark.parametrize("name", ["Tiger", "CheeseMaze", "PartPainting", "Hallway"])
def test_no_text_covers_another_or_leaves_the_figure(name):
    ax = draw(make(name))
    ax.figure.draw_without_rendering()
    boxes = [artist.get_window_extent() for artist in [*ax.texts, ax.get_legend()]]
    assert all(ax.figure.bbox.padded(1).count_contains(box.corners()) == 4 for box in boxes)
    assert not any(a.padded(-1).overlaps(b) for a, b in itertools.combinations(boxes, 2))


def arrows(ax):
    """The points and the look of each arrow."""
    (lines,) = (each for each in ax.collections if each.get_gid() == "arrows")
    looks = zip(map(str, lines.get_colors()), map(str, lines.get_linestyles()), strict=True)
    return list(zip(lines.get_segments(), looks, strict=True))


CROWDED = {
    "KeyDoor": lambda: model_of(make("KeyDoor", delay=2)),
    "CountRecall": lambda: model_of(make("CountRecall", length=2)),
    "Battleship": lambda: model_of(make("Battleship", size=2)),
    "RockSample": lambda: model_of(make("RockSample")),
    "SuttonMaze": lambda: model_of(make("SuttonMaze")),
    "CompassWorld": lambda: model_of(make("CompassWorld")),
    "random": lambda: random_model(3, 7).replace(
        state_names=[f"$состояние {n}$" for n in range(7)]
    ),
}


@pytest.mark.parametrize("name", CROWDED)
def test_no_arrow_crosses_a_circle_or_a_word(name):
    ax = draw(CROWDED[name]())
    ax.figure.draw_without_rendering()
    places = ax.collections[0].get_offsets()
    level = [
        t
        for t in ax.texts
        if t.get_rotation() == 0 and not (places == t.get_position()).all(axis=1).any()
    ]
    boxes = [text.get_window_extent().padded(-1) for text in level]
    for curve, _ in arrows(ax):
        passed = np.linalg.norm(curve[3:-1, None] - places, axis=-1)
        assert (passed > RADIUS).all()
        path = Path(ax.transData.transform(curve))
        assert not any(path.intersects_bbox(box, filled=False) for box in boxes)
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
    assert not ax.get_legend().get_window_extent().count_overlaps(boxes)


@pytest.mark.parametrize("name", ["SuttonMaze", "CompassWorld"])
def test_the_colours_and_their_key_give_back_the_model(name):
    model = CROWDED[name]()
    ax = draw(model)
    places = np.asarray(ax.collections[0].get_offsets())
    stretch = np.ptp(places) / np.ptp(model.positions)
    beneath = places[:, 1].max() + 0.4
    words = [
        text for text in ax.texts if text.get_position()[1] > beneath and ":" in text.get_text()
    ]
    samples = [look for curve, look in arrows(ax) if curve[0, 1] > beneath]
    key = dict(zip(samples, (text.get_text() for text in words), strict=True))
    read = Counter(
        (
            *(
                np.linalg.norm(stretch * model.positions - curve[end], axis=1).argmin()
                for end in (0, -1)
            ),
            key[look],
        )
        for curve, look in arrows(ax)
        if look in key and curve[0, 1] < beneath
    )
    moves = zip(model.state, model.next_state, model.action, strict=True)
    assert read == Counter(
        (state, to, f"{model.action_names[action]}: -1")
        for state, to, action in moves
        if to not in (state, model.terminal)
    )


def test_states_that_share_a_place_get_a_copy_of_the_map_each():
    ax = draw(make("RockSample", size=2, rocks=1))
    assert len(ax.collections[0].get_offsets()) == 8
    assert {"sample: +10", "sample: -10", "((1, 0), (True,))"} <= set(texts(ax))


def test_only_a_draw_from_the_start_is_a_white_square():
    def squares(row, start=(0.25, 0.25, 0.5)):
        moves = [[[(1.0, 1, 0.0, False)]], [[(1.0, 2, 0.0, False)]], [row]]
        ax = draw(Model.from_table(moves, start, discount=0.9))
        return any("white square" in note for note in notes(ax))

    row = [(0.25, 0, 1.0, False), (0.25, 1, 1.0, False), (0.5, 2, 1.0, False)]
    assert squares(row)
    assert not squares(row, start=(0.25, 0.26, 0.49))
    assert not squares([*row[:2], (0.5, 2, 0.0, False)])  # the reward depends on the next state
    assert {"any action: +1", "any action: -1"} <= set(texts(draw(make("FourByThree"))))


def test_numbers_that_no_key_holds_are_listed():
    moves = np.random.default_rng(0).permuted(np.tile(np.arange(1, 7) / 21, (2, 6, 1)), axis=2)
    rewards = np.arange(1, 13).reshape(6, 2)
    lines = notes(draw(Model.from_arrays(moves, rewards, start=np.eye(6)[0], discount=0.9)))
    assert lines[0].startswith("The arrows leave out the probabilities")
    for state, action in itertools.product(range(6), range(2)):
        reward = rewards[state, action]
        outcomes = (
            f"{to} ({100 * p:.3g}%, +{reward})" for to, p in enumerate(moves[action, state])
        )
        assert f"From {state}, action {action} → {', '.join(outcomes)}." in lines


def test_slips_into_an_end_share_the_arrow_that_points_at_it():
    ax = draw(make("Lake", size=3, holes=0))
    (squares,) = (each for each in ax.collections[1:] if len(each.get_offsets()) == 2)
    goal = ax.collections[0].get_offsets().max(axis=0)
    assert np.isclose(squares.get_offsets(), goal).sum(axis=0).tolist() == [1, 1]


def test_an_uneven_start_is_told():
    model = random_model(0, 3).replace(start=[0.25, 0, 0.75], state_names=["a", "b", "c"])
    assert "An episode starts in a (25%), c (75%)." in notes(draw(model))


def test_a_sensor_with_many_readings_gives_its_likeliest():
    line = notes(draw(make("Hallway")))[1]
    # All four sensors are right with probability 0.95 ** 4, and two or more err with 0.014.
    assert line.startswith("State (0, 0) shows NSW (81.5%), ")
    assert line.endswith("11 others (1.4%).")


def test_pictures_never_list_the_transitions_between_hidden_states(monkeypatch):
    env = make("Hallway")
    model, writable = model_of(env), WritableMemory(env, 2)
    monkeypatch.setattr(Underlying, "expanded", None)
    always = np.ones((2, model.n_features), int)
    assert "right: 90%" in texts(draw(model, always[0]))
    assert len(draw(model, Controller(always, always)).figure.axes) == 3
    assert len(draw(writable).figure.axes) == 2


def test_the_agents_ring_hides_no_name_and_no_arrowhead():
    env = make("Tiger", render_mode="rgb_array").unwrapped
    empty = env.render()[:-32]
    env.reset(seed=0)
    changed = (env.render()[:-32] != empty).any(axis=2)
    rows, columns = np.nonzero(changed)
    row, column = round(rows.mean()), round(columns.mean())
    assert not changed[row - 3 : row + 4, column - 2 : column + 3].any()
    # An arrowhead is a solid patch of the arrows' grey, which a line is not.
    grey = (empty == 0x55).all(axis=2)
    heads = grey & np.roll(grey, 1, 0) & np.roll(grey, 1, 1)
    assert heads[row - 45 : row + 45, column - 45 : column + 45].any()
    assert not (heads & changed).any()


def test_tigers_best_policy_is_the_textbooks_graph():
    env = make("Tiger")
    ax = draw(env, analysis.optimal_history(env).policy)
    assert [text.splitlines()[1:] for text in texts(ax)] == [
        ["nothing ⇒ listen, →1"],
        ["growl 0 ⇒ listen, →2", "growl 1 ⇒ listen, →3"],
        ["growl 0 ⇒ open 1, →0", "growl 1 ⇒ listen, →1"],
        ["growl 0 ⇒ listen, →1", "growl 1 ⇒ open 0, →0"],
    ]
    assert ax.get_title().startswith("Some rules change after step 19")
    with pytest.raises(ValueError, match="does not fit"):
        draw(make("Corridor"), analysis.optimal_history(env).policy)


@pytest.mark.parametrize("seed", range(4))
def test_the_drawn_graph_earns_what_its_policy_does(seed):
    arrays = random_pomdp(seed, ending=True, illegal=seed % 2)
    env = ModelEnv(Model.from_arrays(**arrays, discount=0.9), 3)
    best = analysis.optimal_history(env, seconds=None)
    fsc, _, note = as_drawn(best.policy, 1000)
    drawn = Controller(fsc.probabilities.argmax(axis=2), fsc.memories)
    assert (analysis.evaluate(env, drawn), note) == (pytest.approx(best.value), "")


def test_a_large_graph_shows_its_first_states():
    corridor = Model.from_maze("S" + "." * 30 + "G")
    ax = draw(analysis.optimal_history(corridor).policy)
    assert len(ax.texts) == 10
    assert ax.get_title().startswith("The first 10 of")
