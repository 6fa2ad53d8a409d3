"""An agent's loop in compiled form. Agents that differ only in their numbers share one."""

import functools
import hashlib
import inspect
import re
import sys
import warnings
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba import types

from committed_agents._support import streams
from committed_agents.tabular import schedules
from committed_agents.tabular.agent import TabularAgent
from committed_agents.tabular.compiler import loop
from committed_agents.tabular.compiler.bundles import (
    CURVE,
    Bundle,
    intrinsic,
    kind_of,
    loader,
    storer,
)
from committed_agents.tabular.compiler.methods import Method, Twins
from committed_agents.tabular.mistakes import is_ours
from committed_agents.tabular.reach import Reach, plain, reach_of
from committed_agents.tabular.tables import Entries
from committed_gym._support import sampling
from committed_gym._support.compiled import jit
from committed_gym._support.identity import digest


def _random(now: Any) -> float:
    """`Now.random`."""
    bits, lower = streams.step_word(now._key, now._turn, now._draws >> 1), now._draws & 1
    now._draws += 1
    return streams.low(bits) if lower else streams.high(bits)  # type: ignore[no-any-return]


def _value(now: Any, schedule: Any) -> float:
    """`Now.value`."""
    return schedules.value_at(_curve(schedule), now.step)


@intrinsic
def _curve(context: Any, schedule: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if schedule == CURVE:
            return arguments[0]
        rest = (context.get_constant(types.float64, x) for x in schedules.curve_of(0.0, 1)[1:])
        value = context.cast(builder, arguments[0], schedule, types.float64)
        return context.make_tuple(builder, CURVE, [value, *rest])

    fits = schedule == CURVE or isinstance(schedule, types.Integer | types.Float)
    return (CURVE(schedule), generate) if fits else None


_INTS, _FLOATS = (kind_of(np.zeros(0, dtype), False) for dtype in (np.int64, np.float64))
WALK = Bundle("walk", dict.fromkeys(["state", "observation", "clock"], types.int64), {}, True)
NOW = Bundle(
    "now",
    dict.fromkeys(["first", "terminated", "truncated"], types.boolean)
    | dict.fromkeys(["step", "horizon", "_steps", "_turn", "_draws"], types.int64)
    | {"progress": types.float64, "discount": types.float64, "_key": types.uint64},
    {"random": Method(_random), "value": Method(_value)},  # type: ignore[arg-type]
    True,
)
WORLD = Bundle(
    "world",
    dict.fromkeys(["offsets", "next_state", "observation"], _INTS)
    | dict.fromkeys(["cumulative", "reward"], _FLOATS)
    | dict.fromkeys(["actions", "terminal", "start"], types.int64),
    {},
    False,
)
_SIGNATURE = types.int64[:, ::1], types.int64[::1], types.int64
_PROGRAMS: dict[str, "Program | None"] = {}


class Program:
    """The compiled `loop`, and the `bundles` that lie in each seed's row of words.

    `rehearsed` has the shapes of tables on which the agent has also run as plain Python.
    """

    def __init__(self, agent: TabularAgent, key: str, bundles: tuple[Bundle, ...]) -> None:
        twins = Twins(key, type(agent).__mro__, trusted=(loop.outcome, sampling.locate))
        walk, tables, settings, *_ = self.bundles = bundles
        self.act, update = (twins(settings.members[name].function) for name in ("act", "update"))
        parts = loader(bundles), storer(walk.size + tables.size), self.act, update
        self.loop: Any = jit(loop.loop_with(*parts, twins(loop.outcome)))  # type: ignore[arg-type]
        self.rehearsed: set[object] = set()
        self.loop.compile(_SIGNATURE)  # type: ignore[attr-defined]


def program_for(agent: TabularAgent, entries: Entries) -> tuple[Program | None, Entries]:
    """The program for an agent with such tables, and the settings that it reads while it runs.

    If numba refuses the code there is no program, and one line says so.
    """
    reach = reach_of(agent, "act", "update")
    settings = {name: value for name, value in reach.attributes.items() if _is_data(value)}
    members = {n: _member(agent, v) for n, v in reach.attributes.items() if n not in settings}
    ours = [function for function in reach.functions if is_ours(function.__module__)]
    key = digest(
        [
            sorted(
                {_source_hash(module) for module in (*_OUR_PARTS, *(f.__module__ for f in ours))}
            ),
            [
                [f.__module__, f.__qualname__] if f in ours else [f, f.__code__]
                for f in reach.functions
            ],
            members,
            [[[name, _form(v)] for name, v in part.items()] for part in (settings, entries)],
        ]
    )
    if key not in _PROGRAMS:
        try:
            fields = {name: _kind(value) for name, value in settings.items()}
            kinds = {name: kind_of(value, True) for name, value in entries.items()}
            own = (
                Bundle(f"tables_{key}", kinds, {}, True),
                Bundle(f"self_{key}", fields, members, False),
            )
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", numba.NumbaWarning)
                _PROGRAMS[key] = Program(agent, key, (WALK, *own, NOW, WORLD))
        except Exception as error:  # numba has no one class for all that it cannot do
            if is_ours(type(agent).__module__):
                raise
            _PROGRAMS[key] = None
            print(_refusal(agent, reach, error), file=sys.stderr)
    return _PROGRAMS[key], settings


def _is_data(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.dtype.kind in "biuf"
    if isinstance(value, int):
        return type(value) in (int, bool) and abs(value) < 2**63
    return isinstance(value, float | schedules.Decay | schedules.PowerDecay)


def _member(agent: TabularAgent, value: Any) -> Any:
    own = inspect.ismethod(value) and value.__self__ is agent and plain(value.__func__)
    return Method(own) if own else value


def _form(value: Any) -> Any:
    """All that the type of a field depends on."""
    if isinstance(value, np.ndarray):
        return [value.dtype.str, value.ndim]
    return str(_kind(value))


def _kind(setting: Any) -> Any:
    scheduled = isinstance(setting, schedules.Decay | schedules.PowerDecay)
    return CURVE if scheduled else kind_of(setting, False)


_OUR_PARTS = (
    *(
        f"{__package__}.{name}"
        for name in ("bundles", "guards", "loop", "methods", "program", "shortcuts")
    ),
    *(module.__name__ for module in (sampling, schedules, streams)),
)


@functools.cache
def _source_hash(module: str) -> str:
    return hashlib.sha256(Path(inspect.getfile(sys.modules[module])).read_bytes()).hexdigest()


def _refusal(agent: TabularAgent, reach: Reach, error: Exception) -> str:
    """One line that says where and why, from numba's many."""
    text = re.sub(r"\x1b\[[\d;]*m", "", str(error))
    functions = [plain(type(agent).act), plain(type(agent).update), *reach.functions]
    codes = [f.__code__ for f in functions if f and not is_ours(f.__module__)]
    files = {Path(code.co_filename).name: code.co_filename for code in codes}
    # numba names the innermost place first.
    places = re.findall(r'File "(.+?)", line (\d+)| at (.+?) \((\d+)\)', text)
    named = [(Path(a or c).name, b or d) for a, b, c, d in places]
    fallback = [f"{code.co_filename}, line {code.co_firstlineno}" for code in codes]
    where = [f"{files[name]}, line {line}" for name, line in named if name in files] + fallback
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    ours = [line.partition("Refused: ")[2] for line in lines if "Refused: " in line]
    reasons = ours + [line for line in lines if not line.startswith("Failed in ")] + [repr(error)]
    why = re.sub(r"\b(tables|self)_[0-9a-f]{32}", r"\1", reasons[0]).rstrip(":.")[:200]
    return f"{type(agent).__name__} runs uncompiled, and so slowly: {': '.join([*where[:1], why])}"
