"""A finite environment as immutable data, and the ways to read and write one."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

import gymnasium as gym
from numpy.typing import ArrayLike

from committed_gym.formats.array_writer import Arrays, write_arrays
from committed_gym.formats.arrays import Outcome, Table, read_arrays, read_table
from committed_gym.formats.dynamics import Outcomes, Step, read_dynamics
from committed_gym.formats.maze import read_maze
from committed_gym.formats.model_copies import ModelCopies
from committed_gym.formats.pomdp import read_pomdp
from committed_gym.formats.pomdp_writer import pomdp_lines
from committed_gym.formats.pomdpx import read_pomdpx
from committed_gym.formats.toy_text import check_samples, read_toy_text
from committed_gym.utils import checks
from committed_gym.utils.files import PathLike, replacing
from committed_gym.utils.limits import DEFAULT_HORIZON, MAX_HORIZON, MAX_STATES

__all__ = ["DEFAULT_HORIZON", "MAX_HORIZON", "MAX_STATES", "Model", "Outcome", "Outcomes"]


class Model(ModelCopies):
    """An episodic MDP whose hidden states the agent sees only through features (EVM section 2).

    `Model.from_dynamics` and `Model.from_arrays` are the usual ways to make one. Under a noisy
    sensor, a hidden state is a pair of one of your `states` and its latest observation.

    The constructor takes the transitions as five arrays of one length. They are stored sorted, with
    equal ones merged, impossible ones dropped and each row normalised. Each argument is also an
    attribute, and is read-only.

    Args:
        state, action, probability, next_state, reward: In hidden state `state[i]`, `action[i]`
            leads with `probability[i]` to `next_state[i]` and pays `reward[i]`. A next state equal
            to the number of hidden states, `terminal`, ends the episode.
        start: The probability that an episode starts in each hidden state.
        features: The feature that each hidden state shows.
        discount: The discount of returns, from 0 to 1.
        n_features: By default one more than the largest feature.
        default_horizon: Where a `ModelEnv` truncates unless it is given a horizon.
        legal: (features, actions) Which actions are allowed. By default all. An illegal action does
            what the first legal one does.
        positions: A (column, row) for each state in pictures. Without them it is drawn as a graph.
        state_names, feature_names, action_names: Text for reports and pictures.
        underlying: T, O and R over your own states, which the readers give in place of the arrays.
    """

    @classmethod
    def from_dynamics(
        cls,
        start: Mapping[Any, float],
        step: Step,
        observe: Callable[..., Any],
        actions: Iterable[Hashable],
        discount: float = 1.0,
        *,
        default_horizon: int = DEFAULT_HORIZON,
        observations: Iterable[Hashable] | None = None,
        position: Callable[[Any], tuple[float, float]] | None = None,
        observe_action: bool = False,
    ) -> Model:
        """Make a model from functions over states, actions and observations of any hashable kind.

        `step` and `observe` are called again, and refused if they give another result or one that
        never compares equal, such as NaN. The next state of an outcome that terminates is ignored.
        A remainder such as `1 - 0.7 - 0.3`, which rounds to 6e-17, counts as a probability of 0.
        A tiny probability that is no such remainder, such as 1e-20, is kept.

        The limits are 2,000,000 states and 30,000,000 transitions. Written as text, a state may be
        10,000 characters longer than the first ones, and all may have 500,000,000 together.

        Args:
            start: The probability of each first state, as `{state: probability}`.
            step: `step(state, action)` lists each `(probability, next_state, reward, terminated)`.
                An empty list says that the action is illegal in this state.
            observe: `observe(state)` is what the agent sees, or `{observation: probability}` for a
                noisy sensor, which is drawn on every entry to a state, the start included.
            actions: A list. The env's action 0 is its first entry.
            discount: The discount of returns.
            default_horizon: The steps after which an episode is truncated.
            observations: A list that fixes their numbers. By default they count up as first met.
            position: `position(state)` is a (column, row) for pictures.
            observe_action: Whether the sensor is `observe(state, action)`, of the state just
                entered and the action that led there. That action is None at the start.

        Returns:
            The model of the states that can be reached, named after them. Under a noisy sensor,
            each pair of a state and what it shows is one hidden state.

        >>> def step(cell, move):
        ...     return [(1.0, max(cell + move, 0), -1, cell + move == 3)]
        >>> Model.from_dynamics({0: 1}, step, lambda cell: "hall" if cell else "door", [-1, 1])
        Model(states=3, features=2, actions=2, discount=1)
        """
        arrays = read_dynamics(
            start, step, observe, actions, observations, position, observe_action
        )
        return cls(**arrays, discount=discount, default_horizon=default_horizon)

    @classmethod
    def from_table(
        cls,
        table: Table,
        start: ArrayLike,
        features: ArrayLike | None = None,
        discount: float = 1.0,
        **details: Any,
    ) -> Model:
        """Make a model from a table in the style of Gymnasium's toy text.

        Args:
            table: `table[state][action]` lists `(probability, next_state, reward, terminated)`.
            start: The probability that an episode starts in each state.
            features: The feature that each state shows. By default each state is its own.
            discount: The discount of returns.
            **details: The class's other attributes, such as `default_horizon` and the names.

        Returns:
            The model, with the table's numbering.

        >>> table = [[[(1.0, 1, 0.0, False)]], [[(0.5, 0, 0.0, False), (0.5, 1, 2.0, True)]]]
        >>> Model.from_table(table, start=[1, 0], features=[0, 0])
        Model(states=2, features=1, actions=1, discount=1)
        """
        return cls(**read_table(table, start, features), discount=discount, **details)

    @classmethod
    def from_arrays(
        cls,
        transitions: Any,
        rewards: Any,
        start: ArrayLike | None = None,
        features: ArrayLike | None = None,
        *,
        discount: float,
        observation_probabilities: Any = None,
        start_observation_probabilities: Any = None,
        **details: Any,
    ) -> Model:
        """Make a model from matrices, dense or scipy-sparse, as textbooks have them.

        Args:
            transitions: `transitions[action][state, next_state]` is a probability.
            rewards: `rewards[state, action]`, `rewards[state]`, or shaped like `transitions`. A
                reward of -inf says that the action is illegal in this state.
            start: The probability that an episode starts in each state. By default all alike.
            features: The feature that each state shows. By default each state is its own.
            discount: The discount of returns.
            observation_probabilities: In place of `features`, a noisy sensor:
                `[action][next_state, observation]`, or one such matrix for all actions.
            start_observation_probabilities: `[state, observation]` for the first observation. By
                default that is a blank one, which comes after the others.
            **details: The class's other attributes, such as `default_horizon` and the names.

        Returns:
            The model. Entering a state that no action leaves and that pays nothing ends an episode.

        >>> Model.from_arrays([[[0.5, 0.5], [0, 1]]], [[1], [2]], discount=0.9)
        Model(states=2, features=2, actions=1, discount=0.9)
        """
        sensor = observation_probabilities, start_observation_probabilities
        arrays = read_arrays(transitions, rewards, start, features, *sensor, details)
        return cls(**arrays, discount=discount)

    @classmethod
    def from_env(
        cls,
        env: gym.Env[Any, Any],
        features: Callable[[int], int] | ArrayLike | None = None,
        *,
        discount: float,
    ) -> Model:
        """The model of an env with a toy-text table, which seeded samples of it must bear out.

        Args:
            env: Such as FrozenLake. Its time limit becomes the default horizon.
            features: The feature of each state, as a function or a list. By default the state.
            discount: The discount of returns, as such envs have none.

        Returns:
            The model, with the env's numbering.
        """
        model = cls.from_table(**read_toy_text(env, features), discount=discount)
        check_samples(env)
        return model

    @classmethod
    def from_pomdp(cls, path: PathLike, observe_start: bool = False) -> Model:
        """The model of a .POMDP file, whose hidden state is (state, last observation).

        It takes single entries, rows and matrices, `identity`, `uniform`, `reset`, `start include`,
        `start exclude` and `values: cost`. A row of probabilities may miss 1 by 1e-5. Names are
        case-sensitive, and keywords are not. The file is UTF-8, with or without a byte order mark,
        and with any line ends. It also takes what published files do beyond the format:

        - a colon before the data, as in `T: 0 : 0 : 0 : 1.0` or `T: go : identity`;
        - numbers such as `0.`, `.5`, `1e-3`, `1/3` and `- 5`, or with no space, as `R:*:*:*:*-5`;
        - `states: 1 2 3` as three names, so that `1` is the first state and `0` is refused;
        - `start: a c` for either state with equal probabilities;
        - no `values:` line, for rewards.

        The limits are 200 MB, 1,000,000 states, 10,000 actions, 100,000 observations, 5,000,000
        pairs of a state and an action, 2,000,000 pairs of a state and an observation, and
        20,000,000 entries in each of T and O.

        Args:
            path: The file. One in XML is read as by `from_pomdpx`.
            observe_start: The format has no observation before the first action, so by default a
                blank feature comes after the file's. True draws an observation instead.

        Returns:
            The model, with the file's names and discount.
        """
        return cls(**read_pomdp(path, observe_start))

    @classmethod
    def from_pomdpx(cls, path: PathLike, observe_start: bool = False) -> Model:
        """The model of a POMDPX file, the XML format of SARSOP, with tables for its parameters.

        A state is the tuple of its variables' values. The agent sees the observation variables, and
        the state variables that are `fullyObs`. Those it sees from the start. The limits are those
        of `from_pomdp`, and 60 variables in a table.

        Args:
            path: The file.
            observe_start: By default the observation variables are blank before the first action.
                True draws them instead.

        Returns:
            The model, with the file's names and discount.
        """
        return cls(**read_pomdpx(path, observe_start))

    @classmethod
    def from_maze(cls, layout: str | Sequence[str], sides: int = 4, discount: float = 1.0) -> Model:
        """A maze in which each step pays -1, and the agent sees only the walls around it.

        Args:
            layout: Rows of "." free, "#" wall, "G" goal and "S" start. With no "S", any free cell.
            sides: 4, or 8 to see the diagonal neighbours too.
            discount: The discount of returns.

        Returns:
            The model. Its actions are up, right, down and left.
        """
        return cls.from_table(**read_maze(layout, sides), discount=discount)

    def to_pomdp(self, path: PathLike) -> None:
        """Write a .POMDP file. `from_pomdp(path, observe_start=True)` gives the same values.

        That keeps the order of the features, and the value of every policy with no memory. The
        file differs from the model in these ways:

        - The end of an episode becomes one more state, which nothing leaves and which pays nothing.
        - Under a noisy sensor, each start state has a copy that shows the first observation.
        - If the first observation varies, the file starts in one more state, whose one step shows
          it. All rewards are divided by the discount, which must not be 0, to make up for that
          step. Values stay the same, and a horizon needs one more step.
        - Where one transition has several possible rewards, the file has their mean.
        - An illegal action does what the first legal one does.
        - A name that the format forbids is respelled: `=fork` as `fork`, and the observation `0.5`
          as `o_0_5`.

        Args:
            path: The file, which is replaced if it exists.
        """
        with replacing(path, "w", encoding="utf-8") as file:
            for line in pomdp_lines(self):
                file.write(f"{line}\n")

    def to_arrays(self, sparse: bool = False) -> Arrays:
        """The matrices T, O and R over `states`, as `from_arrays` takes them.

        Args:
            sparse: Whether T and O are lists of scipy's sparse matrices, and not dense arrays.

        Returns:
            The matrices. `Model.from_arrays(**arrays._asdict(), discount=...)` has the same values.

        >>> Model.from_maze("S.G").to_arrays().transitions[1]  # right, with the end last
        array([[0., 1., 0.],
               [0., 0., 1.],
               [0., 0., 1.]])
        """
        sparse = checks.flag("sparse", sparse)
        return write_arrays(self.underlying, self.start, self.features, self.n_features, sparse)
