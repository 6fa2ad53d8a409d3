"""`play`: one episode, as a table or as a GIF."""

import base64
import contextlib
import io
import itertools
import reprlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from committed_gym.drawing.frames import render
from committed_gym.playing.review import Review, model_within
from committed_gym.policies import episodes
from committed_gym.policies.finite import Names
from committed_gym.policies.spaces import UniformPolicy
from committed_gym.task import Env
from committed_gym.utils import checks, terminal
from committed_gym.utils.files import PathLike, Row, replacing

MAX_STEPS = 100_000
MAX_FRAMES = 2_000

_COLUMNS = "step", "hidden state", "sees", "belief", "action", "reward", "best action", "lost"


class StopPlaying(Exception):
    """A policy raises this to stop its episode early."""


@dataclass(frozen=True, repr=False)
class Episode(terminal.Printable):
    """What `play` returns. It shows as a table of the steps, and in a notebook as its GIF too.

    Attributes:
        total: The return, discounted if the env has a discount.
        ending: "terminated", "truncated", or "stopped" if it took all the steps that it was given.
        gif: The bytes of the GIF, if one was written.
    """

    _steps: list[Row]
    total: float
    ending: str
    gif: bytes | None = None
    _review: Review | None = field(default=None, compare=False)

    @cached_property
    def rows(self) -> list[Row]:
        """For each step: what the policy "sees", its "action" and the "reward".

        Where the env has a model, also the "hidden state", the "belief" as `{state: probability}`,
        the "best action", and as "lost" two bounds on what the choice lost. The solver runs when
        the rows are first needed, and those that it has no time for lack the last two.
        """
        judged = [] if self._review is None else self._review.rows()
        both = itertools.zip_longest(self._steps, judged)
        rows = ({**step, **(more or {})} for step, more in both)
        return [{column: row[column] for column in _COLUMNS if column in row} for row in rows]

    def _parts(self) -> list[terminal.Part]:
        table = [{**row, "reward": f"{row['reward']:.6g}"} for row in self.rows]
        if self._review is None or not table:
            return [table, self._ending()]
        table = [{**row, **self._review.shown(row)} for row in table]
        return [table, self._review.summary(self.rows), self._ending()]

    def _ending(self) -> str:
        steps = f"{len(self._steps):,} step{'s' * (len(self._steps) != 1)}"
        return f"{self.ending.capitalize()} after {steps}, with a return of {self.total:.6g}"

    def _repr_html_(self) -> str:
        if self.gif is None:
            return super()._repr_html_()
        source = f"data:image/gif;base64,{base64.b64encode(self.gif).decode()}"
        return f'<img alt="the episode" src="{source}">' + terminal.as_html([self._ending()])


def play(
    env: Env,
    policy: Any = None,
    gif: PathLike | None = None,
    *,
    seed: int = 0,
    steps: int = 200,
    fps: float | None = None,
    seconds: float | None = 10,
) -> Episode:
    """Play one episode, to read as text or to watch as a GIF.

    Args:
        env: Any env. For a GIF, one that has no model needs `render_mode="rgb_array"`.
        policy: Any policy, a function from the observation to an action, or an array that has an
            action for each feature. By default actions are drawn at random.
        gif: A file to write the episode to, with a name that ends in ".gif".
        seed: The seed of the env, and of the random actions.
        steps: The most steps to play: up to 100,000, or 2,000 for a GIF.
        fps: The GIF's frames a second. By default the env's.
        seconds: About the most time for finding the best actions, compiling aside. None is no
            limit, and 0 leaves them out.

    Returns:
        The `Episode`, which prints as a table.

    >>> import gymnasium as gym
    >>> episode = play(gym.make("committed_gym/Corridor-v0", length=3), [1, 1])
    >>> len(episode.rows), episode.total, episode.ending
    (4, 0.0, 'terminated')
    """
    if not isinstance(env, gym.Env):
        raise TypeError(
            f"play takes an env first, and then a policy, got {reprlib.repr(env)}. "
            "gym.make(id) and ModelEnv(model) make an env"
        )
    seed = checks.whole("seed", seed, 0)
    steps = checks.whole("steps", steps, 1, MAX_STEPS if gif is None else MAX_FRAMES)
    fps = checks.real("fps", env.metadata.get("render_fps", 4) if fps is None else fps, 0.1, 1000)
    if gif is not None and Path(gif).suffix.lower() != ".gif":
        raise ValueError(f'gif must be a file name that ends in ".gif", got {gif!r}')
    camera = None if gif is None else _camera(env)
    rows: list[Row] = []
    before: Row = {}
    review = Review.of(env, None if seconds is None else checks.real("seconds", seconds, 0))
    feature = 0
    frames, names = [], Names.of(env)
    if review is not None:
        names = names._replace(actions=review.model.action_names)
    acting = UniformPolicy(env, seed + 1) if policy is None else policy
    moments: Any = episodes.play(acting, env, seed)
    with contextlib.closing(moments), contextlib.suppress(StopPlaying):
        for step, moment in enumerate(itertools.islice(moments, steps + 1)):
            words = "start"
            if step:
                action = name_of(names.actions, moment.action)
                rows.append({"step": step, **before, "action": action, "reward": moment.reward})
                words = f"step {step}: action {action}, reward {moment.reward:.4g}"
            if review is not None:
                review.steps += [(feature, int(moment.action))] if step else []
                feature = review.feature(env, moment.observation)
            before = _hidden(env) | {"sees": name_of(names.features, moment.observation)}
            if camera is not None:
                frames.append(_captioned(camera(), f"{words}, return {moment.total:.4g}"))
    ending = "terminated" if moment.terminated else "truncated" if moment.truncated else "stopped"
    content = None if gif is None else _write(gif, frames, fps)
    return Episode(rows, moment.total, ending, content, review)


def _hidden(env: Env) -> dict[str, str]:
    model, base = model_within(env), vars(env.unwrapped)
    return {} if model is None else {"hidden state": model.name("state", base["state"])}


def name_of(names: Sequence[str] | None, value: Any) -> str:
    """An observation or an action, in a few words."""
    if names is not None:
        return names[value] if value < len(names) else "the end"
    if isinstance(value, np.ndarray):
        small = value.size <= 12
        return np.array2string(value.ravel(), 200, 3) if small else f"array of shape {value.shape}"
    return str(value) if np.isscalar(value) else reprlib.repr(value)


def _camera(env: Env) -> Callable[[], Any]:
    if (model := model_within(env)) is not None:
        return lambda: render(model, "rgb_array", vars(env.unwrapped)["state"])
    if env.render_mode != "rgb_array":
        raise ValueError(f'for a GIF of {env}, make it with gym.make(..., render_mode="rgb_array")')
    return env.render


def _captioned(frame: Any, words: str) -> Any:
    """A frame with a line of text, in the 256 colours that a GIF allows."""
    from PIL import Image

    from committed_gym.drawing.pixels import caption

    whole = np.concatenate([frame, caption(words, frame.shape[1])])
    return Image.fromarray(whole).quantize(method=Image.Quantize.FASTOCTREE)


def _write(path: PathLike, frames: list[Any], fps: float) -> bytes:
    # Browsers slow down a frame that is shorter than 20 ms. The last one stays for a while.
    durations = [max(20, round(1000 / fps))] * (len(frames) - 1) + [1500]
    content = io.BytesIO()
    frames[0].save(
        content, "GIF", save_all=True, append_images=frames[1:], duration=durations, loop=0
    )
    with replacing(path) as file:
        file.write(content.getvalue())
    return content.getvalue()
