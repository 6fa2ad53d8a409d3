"""A person at a terminal, as a policy."""

from typing import Any

from gymnasium.spaces import Discrete
from numpy.typing import ArrayLike

from committed_gym.playing.episode import StopPlaying, name_of
from committed_gym.policies.finite import Names
from committed_gym.task import Env, discount_of, horizon_of
from committed_gym.utils import checks, terminal

_QUIT = ("q", "quit")
_LISTED = 30


class Person:
    """Prints each observation and asks for an action. Like any policy, it is not told rewards."""

    def __init__(self, env: Env) -> None:
        if not isinstance(space := env.action_space, Discrete):
            raise ValueError(
                f"to be typed, actions must be Discrete, but these are {space}. Where they are "
                """finite, add --wrappers '[{name="Discretize"}]'"""
            )
        self._env, self._names, self._step = env, Names.of(env), 0
        self._actions = range(int(space.start), int(space.start + space.n))
        self._words = [checks.printable(name_of(self._names.actions, a)) for a in self._actions]
        # Where names are numbers themselves, other numbers would only confuse.
        self._numbered = not any(word.lstrip("+-").isdigit() for word in self._words)

    def reset(self) -> None:
        """Explain the game."""
        horizon, discount, self._step = horizon_of(self._env), discount_of(self._env), 0
        rules = ["You see only what an agent sees. The rewards are shown at the end."]
        if horizon is not None:
            rules.append(f"The episode has up to {horizon:,} step{'s' * (horizon > 1)}.")
        if discount not in (None, 1):
            rules.append(f"Each reward counts {discount:g} times as much as the one before.")
        how = "its number or its name" if self._numbered else "its name"
        listed = self._listed(range(len(self._words)))
        print(terminal.text([" ".join(rules), f"Actions: {listed}\nType {how}, or q to stop."]))

    def __call__(self, observation: Any, /, mask: ArrayLike | None = None) -> int:
        """Ask until the answer is a legal action."""
        self._step += 1
        allowed: Any = [True] * len(self._words) if mask is None else mask
        legal = [index for index, is_legal in enumerate(allowed) if is_legal]
        seen = checks.printable(name_of(self._names.features, observation))
        print(f"\nStep {self._step}. You see: {seen}")
        if len(legal) < len(self._words):
            print(f"Legal now: {self._listed(legal)}")
        while True:
            try:
                typed = " ".join(input("> ").split())
            except EOFError:
                print()
                raise StopPlaying from None
            found = self._meant(typed)
            if len(found) == 1 and found[0] in legal:
                return self._actions[found[0]]
            if len(found) == 1:
                fault = f"{self._words[found[0]]} is not legal now."
            elif found:
                fault = f"{typed!r} could be several actions."
            else:
                hint = checks.suggestion(typed, self._words)
                fault = f"There is no action {typed[:40]!r}.{hint}" * bool(typed)
            print(f"{fault} Choose from: {self._listed(legal)}".lstrip())

    def _meant(self, typed: str) -> list[int]:
        """The actions that have this name or number, or else those whose names begin so."""
        words, folded = list(enumerate(self._words)), typed.casefold()
        found = [index for index, word in words if word == typed]
        found = found or [index for index, word in words if word.casefold() == folded]
        if self._numbered:
            found = found or [index for index, _ in words if str(self._actions[index]) == typed]
        if not found and folded in _QUIT:
            raise StopPlaying
        if found or not typed[:1].isalpha():
            return found
        return [index for index, word in words if word.casefold().startswith(folded)]

    def _listed(self, indices: range | list[int]) -> str:
        parts = [
            f"[{self._actions[index]}] " * self._numbered + self._words[index]
            for index in indices[:_LISTED]
        ]
        return ", ".join(
            parts + [f"and {len(indices) - _LISTED:,} more"] * (len(indices) > _LISTED)
        )
