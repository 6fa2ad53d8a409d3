"""The `committed-gym` command: parsing, and one line for each mistake."""

import functools
import io
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import tyro

from committed_agents.cli import commands, flags, listing
from committed_agents.studies.tracebacks import users_traceback
from committed_gym import __version__
from committed_gym.utils import checks, compile_notice

_COMMANDS: dict[str, Callable[..., int | None]] = {
    "corridor": commands.corridor,
    "list": listing.list_all,
    "train": commands.train,
    "analyze": commands.analyze,
    "learn": commands.learn,
    "play": commands.play,
    "sweep": commands.sweep,
    "report": commands.report,
    "benchmark": commands.benchmark,
}
_SWITCHES = ("help", "json", "baselines")
_MISTAKES = (ValueError, TypeError, OSError, FloatingPointError, ImportError, gym.error.Error)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a subcommand, and return the exit status."""
    if arguments is None:  # this process is the command
        arguments = sys.argv[1:]
        compile_notice.tell_anywhere()
    if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe's encoding may lack γ or λ
        sys.stdout.reconfigure(errors="backslashreplace")
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())  # for an agent given as module:Class
    name, *rest = arguments or ["--help"]
    try:
        status = _run(name, rest)
        sys.stdout.flush()
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return 130
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except MemoryError:
        return _fail("there is not enough memory. Use fewer seeds, or a smaller problem")
    except _MISTAKES as error:
        if (traceback := users_traceback(error)) is not None:
            print(*map(checks.printable, traceback.splitlines()), sep="\n", file=sys.stderr)
        return _fail(*getattr(error, "__notes__", ()), *str(error).splitlines())
    return status or 0


def _fail(*lines: str) -> int:
    print("error:", "\n".join(map(checks.printable, lines)), file=sys.stderr)
    return 1


def _run(name: str, arguments: list[str]) -> int | None:
    if name in ("-h", "--help"):
        tyro.extras.subcommand_cli_from_dict(_COMMANDS, prog="committed-gym", args=[name])
    if name == "--version":
        print("committed-gym", __version__)
        return 0
    command: Any = _COMMANDS[checks.choice("command", name, _COMMANDS)]
    parameters, extra = checks.parameters(command), {}
    if "flags" in parameters:
        names = ["json" if key == "as_json" else key for key in parameters[1:] if key != "flags"]
        own = {key: key not in _SWITCHES for key in [*names, "help"]}
        arguments, extra["flags"] = flags.split(arguments, own, parameters[0] == "env")

    @functools.wraps(command)
    def postponed(*values: Any, **named: Any) -> Callable[..., int | None]:
        return functools.partial(command, *values, **named | extra)

    return tyro.cli(postponed, prog=f"committed-gym {name}", args=arguments)()
