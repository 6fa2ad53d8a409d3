"""Keeps the random numbers of other people's code from tying one seed, or score, to another."""

import contextlib
import copy
import gc
import inspect
import itertools
import random
import sys
import threading
from collections.abc import Iterator
from types import FunctionType, MethodType, ModuleType
from typing import Any

import gymnasium as gym
import numpy as np

from committed_gym.task import Env, is_neutral, is_understood, layers

# The global generators belong to one seed at a time, also where seeds run on several threads.
_GLOBALS = threading.RLock()
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
# How many of the objects that a policy can reach are searched for generators, nearest first.
_SEARCHED = 3000
_NOT_OWN = ("env", "spec", "_cached_spec", "_np_random")


@contextlib.contextmanager
def seeded_globals(seed: int) -> Iterator[None]:
    """Seed the global generators of Python, NumPy and torch, and restore them afterwards."""
    with _GLOBALS, contextlib.ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state(legacy=False))  # noqa: NPY002
        random.seed(seed)
        np.random.seed(seed)  # noqa: NPY002
        if (torch := sys.modules.get("torch")) is not None:
            stack.callback(torch.set_rng_state, torch.get_rng_state())
            torch.default_generator.manual_seed(seed)
        yield


@contextlib.contextmanager
def borrowed(policy: Any, seed: int) -> Iterator[Any]:
    """A user's policy whose choices depend on `seed` alone, and whose use leaves no trace.

    It may be the object with which the agent is in the middle of an episode, so it is copied. A
    copy still shares the generators in its closures and globals, so those are seeded and restored.
    """
    with contextlib.suppress(TypeError, RuntimeError, copy.Error):
        policy = copy.deepcopy(policy)
    with seeded_globals(seed), _reseeded(_generators([policy], _SEARCHED), seed):
        yield policy


@contextlib.contextmanager
def agent_for(agent: Any, seed: int) -> Iterator[Any]:
    """An agent for one seed: a copy with seeded generators, and its own class-level arrays."""
    agent = copy.deepcopy(agent)
    state = getattr(agent, "__dict__", {})
    for cls in type(agent).__mro__:
        for name, value in vars(cls).items():
            if isinstance(value, np.ndarray) and name not in state:
                state[name] = value.copy()
    with _reseeded(_generators(list(state.values()), _SEARCHED // 10), seed):
        yield agent


def own_generators_seeded(env: Env, seed: int) -> contextlib.AbstractContextManager[None]:
    """Seed the generators that a user's env or wrapper has beside Gymnasium's `np_random`."""
    found: list[Any] = []
    for layer in layers(env):
        ours = is_understood(layer) or is_neutral(layer)
        parts = (value for name, value in vars(layer).items() if name not in _NOT_OWN)
        parts = (part for part in parts if not isinstance(part, gym.Space | MethodType))
        found += [] if ours else _generators(list(parts), _SEARCHED // 10)
    return _reseeded(list({id(generator): generator for generator in found}.values()), seed)


@contextlib.contextmanager
def _reseeded(generators: list[Any], seed: int) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for number, generator in enumerate(generators, start=1):
            if isinstance(generator, random.Random):
                stack.callback(generator.setstate, generator.getstate())
                generator.seed(seed + (number << 32))
            elif isinstance(generator, np.random.RandomState):
                stack.callback(generator.set_state, generator.get_state(legacy=False))
                generator.seed([seed, number])
            else:
                bits = generator.bit_generator
                stack.callback(setattr, bits, "state", bits.state)
                bits.state = type(bits)([seed, number]).state
        yield


def _generators(queue: list[Any], searched: int) -> list[Any]:
    seen, found = set(map(id, queue)), []
    for thing in itertools.islice(queue, searched):
        if isinstance(thing, _GENERATORS):
            found += [thing] * (not isinstance(thing, random.SystemRandom))
        elif len(queue) < searched:
            for part in _parts(thing)[:searched]:
                if id(part) not in seen and not isinstance(part, str | int | float | ModuleType):
                    seen.add(id(part))
                    queue.append(part)
    return found


def _parts(thing: Any) -> list[Any]:
    if isinstance(thing, FunctionType):
        named = [thing.__globals__.get(name) for name in thing.__code__.co_names]
        return [thing.__closure__, thing.__defaults__, *named]
    if inspect.isclass(thing):
        return [value for base in thing.__mro__[:-1] for value in vars(base).values()]
    if isinstance(thing, gym.Space):
        return [thing.np_random, getattr(thing, "spaces", None)]  # which makes it, if unseeded
    return gc.get_referents(thing)
