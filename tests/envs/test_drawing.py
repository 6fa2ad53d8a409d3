"""Pictures of policies and memories, and played episodes."""

import gymnasium as gym
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.colors import to_hex
from matplotlib.patches import FancyArrowPatch
from PIL import Image

from committed_gym import Controller, Model, ModelEnv, StochasticPolicy, TablePolicy, model_of
from committed_gym.drawing import draw, play
from committed_gym.drawing.arrows import CHOSEN
from committed_gym.wrappers import Commit, FirstObservationMemory, WindowMemory, WritableMemory
from helpers import make, stock
from random_models import random_model

CUE = Controller([[1, 1, 1, 0], [1, 1, 1, 2]], [[0, 1, 0, 0], [1, 1, 1, 1]])


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


def red_arrows(ax):
    """The widths of a model's red arrows."""
    arrows = next((each for each in ax.collections if each.get_gid() == "arrows"), None)
    looks = zip(arrows.get_colors(), arrows.get_linewidths(), strict=True) if arrows else ()
    return [width for shade, width in looks if to_hex(shade) == CHOSEN]


def pixels(ax):
    ax.figure.canvas.draw()
    return np.array(ax.figure.canvas.buffer_rgba())


def test_every_form_of_one_policy_gives_one_picture():
    env = make("Corridor", length=3)
    ax = draw(model_of(env), [1, 1])
    assert len(red_arrows(ax)) == 4
    assert ax.get_legend().get_texts()[1].get_text().endswith("corridor ⇒ right")
    expected = pixels(ax)
    for where, policy in [
        (env, np.array([[0, 1.0], [0, 1]])),
        (env, TablePolicy([[-3, 2], [0, 5], [0, 0]])),
        (Commit(env), StochasticPolicy([[0, 1], [0, 1]])),
    ]:
        np.testing.assert_array_equal(pixels(draw(where, policy)), expected)


def test_a_likelier_move_is_thicker():
    ax = draw(make("ShortCorridor"), StochasticPolicy([[0.2, 0.8]]))
    assert ax.get_legend().get_texts()[0].get_text().endswith("right 80%, left 20%")
    assert len(set(red_arrows(ax))) == 2


@pytest.mark.parametrize(
    ("wrap", "titles"),
    [
        (lambda env: WritableMemory(env, 3), ["memory 0", "memory 1", "memory 2"]),
        (FirstObservationMemory, ["0: after cue up", "1: after cue down"]),
        (lambda env: Commit(CUE.wrap(env)), ["memory 0", "memory 1"]),
    ],
)
def test_a_maze_keeps_its_geometry_in_a_panel_for_each_memory(wrap, titles):
    env = make("TMaze", length=2)
    panels = draw(wrap(env)).figure.axes
    assert [panel.get_title() for panel in panels] == titles
    for panel in panels:
        places = panel.collections[0].get_offsets().tolist()
        assert sorted(places) == sorted(model_of(env).positions.tolist())
    own = pyplot.subplots()[1]
    assert draw(wrap(env), ax=own) is own
    assert len(own.child_axes) == len(titles)


def test_a_memory_that_a_policy_never_writes_has_an_empty_panel():
    panels = draw(WritableMemory(make("Corridor", length=2), 2), [1] * 4).figure.axes
    assert [len(red_arrows(panel)) for panel in panels] == [3, 0]


def test_a_memory_with_many_values_shows_the_first_ones():
    figure = draw(WindowMemory(make("Corridor", length=2), 7, actions=True)).figure
    assert len(figure.axes) == 24
    assert figure.get_suptitle().startswith("The first 24 of")


def test_a_controller_is_a_graph_of_the_rules_that_can_apply():
    graph = draw(make("TMaze", length=2), CUE)
    first, second = (text.get_text().splitlines() for text in graph.texts)
    assert "cue down ⇒ right, →1" in first
    assert second == ["memory 1", "hall ⇒ right", "junction ⇒ down"]
    assert len(graph.findobj(FancyArrowPatch)) == 1
    assert [len(red_arrows(panel)) for panel in graph.figure.axes[1:]] == [5, 3]
    assert "feature 3 ⇒ action 2" in draw(CUE).texts[1].get_text()


@pytest.mark.parametrize("states", [1, 2, 8, 30, 3000])
def test_any_model_is_drawn_with_any_policy(states):
    model, random = (
        random_model(states, states, features=min(states, 3)),
        np.random.default_rng(states),
    )
    shape = 60, model.n_features
    controller = Controller(
        random.integers(model.n_actions, size=shape), random.integers(60, size=shape)
    )
    stacked = model.replace(positions=random.integers(1 + states // 100, size=(states, 2)))
    for where, policy in (model, controller), (model, [0] * shape[1]), (stacked, [0] * shape[1]):
        assert pixels(draw(where, policy))[..., :3].min() < 100


def test_what_cannot_be_drawn_is_refused():
    env = make("Corridor")
    with pytest.raises(ValueError, match="each of the 2 features"):
        draw(env, [0] * 7)
    with pytest.raises(TypeError, match="an env or a Model first"):
        draw([1, 1], env)
    with pytest.raises(ValueError, match="has no finite model"):
        draw(gym.make("CartPole-v1"))
    assert pyplot.get_fignums() == []


def test_an_episode_reads_as_text():
    episode = play(make("TMaze", length=1, up_probability=0), CUE)
    steps = [(row["sees"], row["action"]) for row in episode.rows]
    assert steps == [("cue down", "right"), ("hall", "right"), ("junction", "down")]
    assert episode.total == sum(row["reward"] for row in episode.rows) == 3
    assert str(episode).endswith("Terminated after 3 steps, with a return of 3")


def test_an_episode_repeats_and_ends():
    assert play(gym.make("Blackjack-v1"), seed=3) == play(gym.make("Blackjack-v1"), seed=3)
    stuck = play(gym.make("CliffWalking-v1"), [0] * 48, steps=30)
    assert (len(stuck.rows), stuck.ending) == (30, "stopped")
    model = Model.from_table([[[(1.0, 0, 1.0, False)]]], [1], discount=0.5)
    assert play(ModelEnv(model, 3), [0]).total == 1.75


def test_a_gif_has_a_frame_for_each_moment(tmp_path):
    path = tmp_path / "new" / "episode.gif"
    episode = play(WritableMemory(make("Corridor", length=2), 2), [1] * 4, path)
    with Image.open(path) as gif:
        assert gif.n_frames == len(episode.rows) + 1 == 4
    with pytest.raises(ValueError, match='render_mode="rgb_array"'):
        play(gym.make("CartPole-v1"), gif=path)
    with pytest.raises(ValueError, match='ends in ".gif"'):
        play(make("Corridor"), gif=tmp_path / "episode.mp4")
    assert path.read_bytes() == episode.gif


def texts(ax):
    return [text.get_text() for text in ax.texts]


def test_a_noisy_model_is_drawn_over_its_own_states():
    even, sensor = np.full((2, 2), 0.5), [[0.85, 0.15], [0.15, 0.85]]
    names = {"state_names": ["left", "right"], "discount": 0.9}
    tiger = Model.from_arrays(
        [np.eye(2), even], [[-1, 5]] * 2, observation_probabilities=sensor, **names
    )
    assert sorted(text for text in texts(draw(tiger)) if text.isalpha()) == ["left", "right"]
    rows = play(ModelEnv(tiger), [0, 0, 0], steps=5).rows
    assert {row["hidden state"] for row in rows} in ({"left"}, {"right"})


def test_pictures_leave_illegal_actions_out_and_name_them():
    legend = [text.get_text() for text in draw(stock()).get_legend().texts]
    assert legend == ["0: 0 (illegal: fit)", "1: 1", "2: 2 (illegal: order)"]
    env = ModelEnv(stock(), render_mode="ansi")
    env.reset()
    assert "action order" in env.render()
    assert "action fit" not in env.render()
