"""`draw`: picks the picture that suits an env, a model or a policy."""

import reprlib
from typing import Any

import gymnasium as gym
import numpy as np
from matplotlib.axes import Axes

from committed_gym.drawing.controllers import DETAILED, ControllerGraph
from committed_gym.drawing.figures import axes_or_new, new_figure
from committed_gym.drawing.history import as_drawn
from committed_gym.drawing.models import ModelPicture
from committed_gym.drawing.panels import Panels
from committed_gym.model import Model
from committed_gym.policies import Controller, ControllerArrays, HistoryPolicy
from committed_gym.policies.conversion import on_model
from committed_gym.policies.finite import Names
from committed_gym.task import Env, layers, task_of


def draw(
    model: Env | Model | Controller | HistoryPolicy, policy: Any = None, ax: Axes | None = None
) -> Axes:
    """Draw a problem, and what a policy does in it.

    Each circle is a state, in the colours of the features that it can show. Start states have a
    thick rim, and squares are ends. Arrows have their actions, probabilities and rewards. The
    policy's moves are red. Under a memory wrapper, a map has a panel for each value of the memory.
    A policy with a memory of its own is drawn as a graph.

    A picture leaves out what would be too small to read:

    - With no room for labels, or over 30 states, arrows have colours, and a key has the labels. If
      over 18 differ, it drops the probabilities, and then the rewards, and a small model lists them
      beneath. With a policy, only its own moves are drawn, or else arrows have no labels.
    - A map of up to 64 states, with up to 4 at a place, is drawn that many times. In a larger one
      they share a circle. Over 300 places or arrows are thin lines, and darts for a policy.
    - A model with no `positions`, and over 36 states or many moves, has a dot for the states that
      share a feature and a distance from the start.
    - Over 36 features have no legend, and a circle that shows over 16 is grey.
    - A memory has at most 24 panels. Past 10 memory states, a controller shows its first 40 with no
      rules, and a `HistoryPolicy` its first 10.

    Args:
        model: An env that has a model, a `Model`, or a `Controller` or a `HistoryPolicy` alone.
        policy: A `TablePolicy`, a `StochasticPolicy`, a `Controller`, a `HistoryPolicy`, or an
            array that has an action, or the probabilities of the actions, for each feature.
        ax: Where to draw. By default a new figure.

    Returns:
        The axes, or the first of several. `ax.figure.savefig("picture.pdf")` saves them all.

    >>> import gymnasium as gym
    >>> ax = draw(gym.make("committed_gym/Corridor-v0", length=3), [1, 1])
    >>> len(ax.figure.axes)
    1
    """
    if isinstance(model, Controller) and policy is None:
        return _draw_controller(model, None, ax)
    if isinstance(model, HistoryPolicy) and policy is None:
        return _draw_history(model, model.model, ax)
    if not isinstance(model, gym.Env | Model):
        raise TypeError(
            f"draw takes an env or a Model first, and then a policy, got {reprlib.repr(model)}"
        )
    task = task_of(model)
    problem = task.model or task.beneath_commit
    if isinstance(policy, Controller):
        return _draw_controller(policy, problem, ax)
    if problem is None:
        raise ValueError(
            f"{model} has no finite model, or has a wrapper that model_of cannot see through. "
            "Model.from_env makes a model of a toy-text env, and play shows an episode of any env"
        )
    if isinstance(policy, HistoryPolicy):
        return _draw_history(policy, problem, ax)
    fsc = None if policy is None else on_model(policy, problem)
    base = task.beneath_memory
    if task.remembers and base is not None and base.positions is not None:
        assert isinstance(model, gym.Env)
        wrapper = next(layer for layer in layers(model) if getattr(layer, "remembers", False))
        panels = Panels.of_wrapper(base, wrapper, fsc)
        return panels.draw(new_figure(panels.size) if ax is None else axes_or_new(ax))
    table = None if fsc is None else fsc.probabilities[0]
    if ax is None:
        picture = ModelPicture(problem, table)
        return picture.fill(new_figure(picture.size))
    box = axes_or_new(ax).get_position(original=True).transformed(ax.figure.transSubfigure)
    room = box.width / ax.figure.dpi, box.height / ax.figure.dpi
    return ModelPicture(problem, table, room).draw(ax)


def _draw_history(policy: HistoryPolicy, model: Model, ax: Axes | None) -> Axes:
    own = policy.model
    if (own.n_features, own.n_actions) != (model.n_features, model.n_actions):
        raise ValueError(f"the policy was made for {own}, and does not fit {model}")
    fsc, occurs, note = as_drawn(policy, DETAILED)
    graph = ControllerGraph(fsc, Names.of(model), occurs, note)
    return graph.draw(axes_or_new(ax, graph.size))


def _draw_controller(controller: Controller, model: Model | None, ax: Axes | None) -> Axes:
    """Its graph. A new figure also shows, where the model has a map, where each rule applies."""
    if model is None:
        named = controller.names.features
        features = controller.n_rows if named is None else min(len(named), controller.n_rows)
        chosen = controller.actions[:, :features, None] == np.arange(controller.actions.max() + 1)
        fsc = ControllerArrays(chosen.astype(np.float64), controller.memories[:, :features])
        graph = ControllerGraph(fsc, controller.names, np.ones(fsc.memories.shape, bool))
        return graph.draw(axes_or_new(ax, graph.size))
    fsc = controller.on_model(model)
    graph = ControllerGraph(fsc, Names.of(model), fsc.applicable(model))
    if ax is not None or model.positions is None:
        return graph.draw(axes_or_new(ax, graph.size))
    panels = Panels.of_controller(model, fsc)
    heights = [graph.size[1], panels.size[1]]
    figure = new_figure((max(graph.size[0], panels.size[0]), sum(heights)))
    grid = figure.add_gridspec(2, height_ratios=heights)
    ax = graph.draw(figure.add_subplot(grid[0]))
    panels.draw(figure, grid[1])
    return ax
