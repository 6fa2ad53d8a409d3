"""What each subcommand does. Their docstrings are the command's help."""

import inspect
import json
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, TypeAlias

import gymnasium as gym
import tyro
from tyro.conf import Positional

import committed_agents
from committed_agents.studies import agent_recipe
from committed_agents.studies.env_recipe import EnvRecipe, env_arguments, env_function
from committed_gym import analysis
from committed_gym._support import checks, terminal
from committed_gym._support.files import replacing, writable_folder
from committed_gym.registration import NAMESPACE

#: The flags that a command does not know itself. They go to the env or the agent.
Flags: TypeAlias = Annotated[Any, tyro.conf.Suppress]


def corridor(
    lengths: tuple[int, ...] = (2, 3, 5, 10, 20, 50, 100),
    seeds: int = 1000,
    steps: int = 1000,
    out: Path = Path("results"),
    workers: int | None = None,
) -> None:
    """Reproduce the paper's corridor experiment, as a table, a CSV file and a picture.

    Args:
        lengths: The corridors' lengths.
        seeds: The runs of each agent in each corridor.
        steps: The steps of each run.
        out: The folder for corridor.csv and corridor.png.
        workers: The threads to use. By default one for each core.
    """
    from committed_agents.studies.corridor import reproduce

    print(reproduce(lengths, seeds, steps, out, workers))


def list_all() -> None:
    """Show the envs with their arguments, and the agents with their settings."""
    print("Envs. The finite ones also take horizon and fully_observed.\n")
    for name in gym.registry:
        if name.startswith(f"{NAMESPACE}/"):
            print(_entry(name.removeprefix(f"{NAMESPACE}/"), env_function(name)))
    print("\nAgents\n")
    for name in agent_recipe.AGENTS:
        print(_entry(name, agent_recipe.agent_class(name)))


def train(
    env: Positional[str],
    agent: str = "committed-q",
    steps: int = 20_000,
    seeds: int = 10,
    out: Path = Path("results"),
    workers: int | None = None,
    flags: Flags = None,
) -> None:
    """Train an agent on an env, print the result, and save the run and its plot.

    Any other flag is an argument of the env or a setting of the agent, with a value as in TOML:
    --length 20 --epsilon '{start=0.2, end=0.02}' --wrappers '[{name="ChangeMemory", n=3}]'.
    Where both have the name, write --env.discount or --agent.discount.

    Args:
        env: An id, or the path of a .POMDP file.
        agent: A name from `committed-gym list`, or your own as module:Class.
        steps: The steps of each seed.
        seeds: The number of seeds.
        out: The folder for the run and its plot. An earlier run there is never replaced.
        workers: The threads or processes to use. By default one for each core.
    """
    from committed_agents.results import plots

    known = {"env": [*env_arguments(env), "wrappers"]}
    known["agent"] = checks.parameters(agent_recipe.agent_class(agent))
    given = _divide(flags, known, "steps", "seeds", "out", "workers", "agent")
    learner, made = agent_recipe.make_agent(agent, given["agent"]), _make(env, given["env"])
    folder = writable_folder(out)
    run = committed_agents.train(learner, made, steps, seeds, workers=workers)
    stem = _free_stem(folder, f"{agent}_{Path(env).name}")
    run.save(folder / f"{stem}.run")
    result = committed_agents.compare({agent: run})
    print(result)
    figure, (ax,) = plots.panels([run.env.replace(f"{NAMESPACE}/", "")])
    result.plot(ax, "mean")
    plots.save(figure, folder / f"{stem}.png")
    if run.best is not None:
        print(f"The best reactive policy is worth {run.best:.6g}")
    print(f"Wrote {checks.printable(folder / stem)}.run and .png")


def analyze(
    env: Positional[str],
    as_json: Annotated[bool, tyro.conf.arg(name="json"), tyro.conf.FlagCreatePairsOff] = False,
    seconds: float = 10,
    out: Path = Path("results"),
    flags: Flags = None,
) -> None:
    """Tell, before training, what a reactive policy can do and what each learner converges to.

    Any other flag is an argument of the env, as for train.

    Args:
        env: An id, or the path of a .POMDP file.
        as_json: Print the report as JSON.
        seconds: The budget of the search for the best reactive policy.
        out: The folder for the picture of the model.
    """
    given = _divide(flags, {"env": [*env_arguments(env), "wrappers"]}, "json", "seconds", "out")
    made, folder = _make(env, given["env"]), writable_folder(out)
    result = analysis.analyze(made, seconds)
    path = folder / f"{_free_stem(folder, Path(env).name)}.png"
    with replacing(path) as file:
        result.draw().figure.savefig(file, format="png")
    text = f"{result}\n\nWrote {checks.printable(path)}, with the best reactive policy in red"
    print(json.dumps(result.to_dict() | {"picture": str(path)}) if as_json else text)


def sweep(
    file: Positional[Path], out: Path, workers: int | None = None, scheduler: str | None = None
) -> None:
    """Run a grid of envs, agents, settings and seeds. Run it again to do what is missing.

    Args:
        file: The sweep, in TOML.
        out: The folder for its results.
        workers: The local processes to use. By default one for each core.
        scheduler: The address of a Dask scheduler, in place of local processes.
    """
    print(committed_agents.sweep(file, out, workers=workers, scheduler=scheduler))


def report(folder: Positional[Path]) -> None:
    """Summarise a sweep, finished or not, as tables, CSV files and figures in its folder.

    Args:
        folder: The sweep's output folder.
    """
    print(committed_agents.report(folder))


def _make(env: str, arguments: dict[str, Any]) -> gym.Env[Any, Any]:
    wrappers = arguments.pop("wrappers", ())
    return EnvRecipe(env, arguments, wrappers).make()


def _divide(
    flags: Mapping[str, Any], known: Mapping[str, list[str]], *own: str
) -> dict[str, dict[str, Any]]:
    """Give each flag to the env or the agent."""
    given: dict[str, dict[str, Any]] = {owner: {} for owner in known}
    for flag, value in flags.items():
        prefix, _, name = flag.rpartition(".")
        owners = [o for o in known if o == prefix or (not prefix and name in known[o])]
        if len(owners) > 1:
            raise ValueError(f"--{name} is ambiguous: write --env.{name} or --agent.{name}")
        if not owners:
            names = dict.fromkeys([*(name for names in known.values() for name in names), *own])
            checks.choice("flag", _dashed(flag), [*map(_dashed, names)])
            raise ValueError(f"{_dashed(flag)} must be written with dashes and a value")
        given[owners[0]][name] = value
    return given


def _dashed(name: str) -> str:
    return "--" + name.replace("_", "-")


def _free_stem(folder: Path, name: str) -> str:
    """A harmless file name that no earlier result in the folder has."""
    stem = base = re.sub(r"[^\w-]+", "-", name)[:100].strip("-")
    number = 1
    while any((folder / f"{stem}{suffix}").exists() for suffix in (".run", ".png")):
        number += 1
        stem = f"{base}-{number}"
    return stem


def _entry(name: str, target: Callable[..., Any]) -> str:
    arguments = [
        key if parameter.default is parameter.empty else f"{key}={parameter.default!r}"
        for key, parameter in inspect.signature(target).parameters.items()
        if key != "render_mode"
    ]
    summary = (inspect.getdoc(target) or "").partition("\n")[0]
    return (
        terminal.paragraph(f"{name}({', '.join(arguments)})", 2, 6)
        + "\n"
        + terminal.paragraph(summary, 4, 4)
    )
