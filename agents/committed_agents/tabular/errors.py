"""Errors that point at the line of a user's class that caused them."""

import contextlib
import linecache
import sys
import traceback
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

import numpy as np

from committed_agents.tabular.tables import Tables
from committed_gym.utils.sources import is_core, is_ours

_METHODS = ("tables", "act", "update", "policy", "greedy_table")


def _place(file: str, line: int) -> str:
    text = linecache.getline(file, line).strip()
    return f"{file}, line {line}" + (f": {text}" if text else "")


def defined_at(method: Any) -> str:
    """The place of a method's `def`."""
    code = getattr(method, "__code__", None)
    return repr(method) if code is None else _place(code.co_filename, code.co_firstlineno)


def returned_at(method: Any, *arguments: Any) -> str:
    """The place from which a method returns. It is called again to find out."""
    if (code := getattr(method, "__code__", None)) is None:
        return repr(method)
    lines, before = [code.co_firstlineno], sys.getprofile()

    def watch(frame: FrameType, event: str, _: Any) -> None:
        if event == "return" and frame.f_code is code:
            lines.append(frame.f_lineno)

    sys.setprofile(watch)
    try:
        with contextlib.suppress(Exception):
            method(*arguments)
    finally:
        sys.setprofile(before)
    return _place(code.co_filename, lines[-1])


def checked_action(action: Any, actions: int, act: Callable[..., Any], *arguments: Any) -> int:
    """What `act` returned for these arguments, if it is an action."""
    whole = isinstance(action, int | np.integer | np.bool_)
    if whole and 0 <= action < actions:
        return int(action)
    arguments[-1]._draws = 0  # so that it takes the same branches again
    raise (IndexError if whole else TypeError)(
        f"{act.__qualname__} returned {action}, but an action is a whole number "
        f"from 0 to {actions - 1} ({returned_at(act, *arguments)})"
    )


@contextlib.contextmanager
def located(agent: object) -> Iterator[None]:
    """Add the user's file and line to the usual errors from within an agent's methods."""
    try:
        yield
    except (ArithmeticError, AttributeError, IndexError, NameError, TypeError, ValueError) as error:
        if isinstance(error, AttributeError) and isinstance(error.obj, Tables):
            names = ", ".join(error.obj.__slots__) or "nothing"
            error.args = (f"there is no table named {error.name!r}. tables() returned {names}",)
        methods = {getattr(getattr(agent, name), "__code__", None) for name in _METHODS}
        within, where = False, None
        for frame, line in traceback.walk_tb(error.__traceback__):
            within |= frame.f_code in methods
            module = frame.f_globals.get("__name__")
            if within and not is_core(module) and not is_ours(module):
                where = _place(frame.f_code.co_filename, line)
        if where and where not in str(error):
            error.args = (f"{error} ({where})",)
        raise
