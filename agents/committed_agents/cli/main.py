"""The `committed-gym` command: parsing, and one line for each mistake."""

import functools
import os
import sys
import tomllib
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import tyro

from committed_agents.cli import commands
from committed_gym._support import checks

_COMMANDS: dict[str, Callable[..., None]] = {
    "corridor": commands.corridor,
    "list": commands.list_all,
    "train": commands.train,
    "analyze": commands.analyze,
    "sweep": commands.sweep,
    "report": commands.report,
}
_MISTAKES = (ValueError, TypeError, OSError, FloatingPointError, ImportError, gym.error.Error)
_WORDS = {"true": True, "false": False, "none": None}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a subcommand, and return the exit status."""
    arguments = list(sys.argv[1:] if arguments is None else arguments) or ["--help"]
    sys.path.append(os.getcwd())  # for an agent given as module:Class
    try:
        _run(arguments[0], arguments[1:])
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return 130
    except _MISTAKES as error:
        lines = [*getattr(error, "__notes__", ()), *str(error).splitlines()]
        print("error:", "\n".join(map(checks.printable, lines)), file=sys.stderr)
        return 1
    return 0


def _run(name: str, arguments: list[str]) -> None:
    if name in ("-h", "--help"):
        tyro.extras.subcommand_cli_from_dict(_COMMANDS, prog="committed-gym", args=[name])
    command = _COMMANDS[checks.choice("command", name, _COMMANDS)]
    options: dict[str, Any] = {"prog": f"committed-gym {name}", "args": arguments}
    if "flags" not in checks.parameters(command):
        tyro.cli(command, **options)
        return

    @functools.wraps(command)
    def postponed(*values: Any, **named: Any) -> Callable[..., None]:
        return functools.partial(command, *values, **named)

    call, others = tyro.cli(postponed, return_unknown_args=True, **options)
    call(flags=_flags(others))


def _flags(arguments: list[str]) -> dict[str, Any]:
    """`--name value`, `--name=value`, or `--name` alone for true."""
    flags: dict[str, Any] = {}
    waiting = None
    for argument in arguments:
        if argument.startswith("--"):
            name, equals, value = argument[2:].partition("=")
            name = name.replace("-", "_")
            flags[name], waiting = (_value(value), None) if equals else (True, name)
        elif waiting is not None:
            flags[waiting], waiting = _value(argument), None
        else:
            raise ValueError(f"{argument!r} belongs to no flag. Write flags as --name value")
    return flags


def _value(text: str) -> Any:
    """A number, a word such as true, a TOML list or table, or else the text itself."""
    for number in (int, float):
        try:
            return number(text)
        except ValueError:
            continue
    if not text.startswith(("[", "{")):
        return _WORDS.get(text.lower(), text)
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"{text} is not a TOML list or table: {error}") from None
