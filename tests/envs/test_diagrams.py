"""Pictures from which a model, or a policy with a perfect memory, can be checked."""

import itertools

import numpy as np
import pytest
from matplotlib import pyplot

from committed_gym import Controller, Model, ModelEnv, analysis, model_of
from committed_gym.drawing import draw
from committed_gym.drawing.figures import add_clear_legend, axes_or_new
from committed_gym.drawing.history import as_drawn
from committed_gym.formats.underlying import Underlying
from committed_gym.wrappers import WritableMemory
from helpers import make
from random_models import random_pomdp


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
    assert notes(ax)[:2] == [
        "State 0 shows nothing at the start and after open 0 or open 1.",
        "State 0 shows growl 0 (85%), growl 1 (15%) after listen.",
    ]


def test_a_label_lies_by_its_own_arrow_and_bumps_are_told_once():
    ax = draw(make("ShortCorridor"))
    labels = sorted((t.get_position()[::-1], t.get_text()) for t in ax.texts if ":" in t.get_text())
    # Above the arrows that point left, by the exit, and beneath. The middle state swaps actions.
    assert [text.split(":")[0] for _, text in labels] == ["right", "left", "right", "right", "left"]
    assert notes(ax) == ["An action with no arrow stays in place, and pays -1."]
    assert "right: +10" in texts(draw(make("Corridor")))


@pytest.mark.parametrize("name", ["Tiger", "CheeseMaze", "PartPainting", "Hallway"])
def test_no_text_covers_another_or_leaves_the_figure(name):
    ax = draw(make(name))
    ax.figure.draw_without_rendering()
    boxes = [artist.get_window_extent() for artist in [*ax.texts, ax.get_legend()]]
    assert all(ax.figure.bbox.padded(1).count_contains(box.corners()) == 4 for box in boxes)
    assert not any(a.padded(-1).overlaps(b) for a, b in itertools.combinations(boxes, 2))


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


@pytest.mark.parametrize("curves", [1, 8, 18])
def test_no_legend_covers_a_curve(curves):
    ax = axes_or_new(None)
    lines = ax.plot(np.random.default_rng(0).random((200, curves)))
    add_clear_legend(ax, lines, [f"agent number {n}" for n in range(curves)])
    ax.figure.draw_without_rendering()
    box = ax.get_legend().get_window_extent()
    assert not any(box.count_contains(ax.transData.transform(c.get_xydata())) for c in lines)
