"""What each subcommand does. Their docstrings are the command's help."""

import functools
import io
import json
import secrets
import sys
import time
from pathlib import Path
from typing import Annotated, Any, TypeAlias

import tyro
from tyro.conf import FlagCreatePairsOff, Positional

import committed_agents
from committed_agents.cli.flags import Owner, divide
from committed_agents.studies import agent_recipe
from committed_agents.studies.benchmarks import execute
from committed_agents.studies.env_recipe import env_arguments, env_function, make_env, wrapped
from committed_agents.studies.outputs import free_stem
from committed_gym import Episodes, analysis
from committed_gym.registration import NAMESPACE
from committed_gym.utils import checks, terminal
from committed_gym.utils.files import writable_folder
from committed_gym.utils.limits import MAX_HORIZON

# The seconds that `analyze` keeps back for starting Python and for its pictures.
_OVERHEAD = 2.5


def _count(words: list[str]) -> int:
    try:
        return int(words[0].replace(",", ""))
    except ValueError:
        if not (number := float(words[0])).is_integer():
            raise ValueError(f"{words[0]} is not a whole number") from None
        return int(number)


#: A whole number, which may be written as 100000, 100_000 or 1e5.
Count: TypeAlias = Annotated[
    int,
    tyro.constructors.PrimitiveConstructorSpec(
        1, "INT", _count, lambda value: isinstance(value, int), lambda value: [str(value)]
    ),
]
#: The flags that a command does not know itself. They go to the env or the agent.
Flags: TypeAlias = Annotated[Any, tyro.conf.Suppress]


def corridor(
    lengths: tuple[int, ...] = (2, 3, 5, 10, 20, 50, 100),
    seeds: Count = 1000,
    steps: Count = 1000,
    out: Path = Path("results"),
    workers: int | None = None,
) -> None:
    """Reproduce the paper's corridor experiment, as a table, a CSV file and a picture.

    Args:
        lengths: The corridors' lengths.
        seeds: The runs of each agent in each corridor.
        steps: The steps of each run.
        out: The folder for corridor.csv and corridor.png. Earlier results there are kept.
        workers: The threads to use. By default one for each core.
    """
    from committed_agents.studies.corridor import reproduce

    print(reproduce(lengths, seeds, steps, out, workers))


def train(
    env: Positional[str],
    agent: str = "committed-q",
    steps: Count = 20_000,
    seeds: Count = 10,
    episodes: Count | None = None,
    out: Path = Path("results"),
    workers: int | None = None,
    flags: Flags = None,
) -> None:
    """Train an agent on an env, print the result, and save the run and its plot.

    Any other flag is an argument of the env or a setting of the agent, with a value as in TOML:
    --length 20 --epsilon '{start=0.2, end=0.02}' --wrappers '[{name="ChangeMemory", n=3}]'.
    Where both have the name, write --env.discount or --agent.discount.

    Args:
        env: An id, or the path of a .POMDP, .pomdpx or .mdp file.
        agent: A name from `committed-gym list`, or your own as module:Class.
        steps: The steps of each seed.
        seeds: The number of seeds.
        episodes: Where a score is not exact, its episodes. By default enough for a precise one.
        out: The folder for the run and its plot. An earlier run there is never replaced.
        workers: The threads or processes to use. By default one for each core.
    """
    from committed_agents.results import plots

    owners = {"env": _env_owner(env), "agent": _agent_owner(agent)}
    given = divide(flags, owners, "steps", "seeds", "episodes", "out", "workers", "agent")
    learner, made = agent_recipe.make_agent(agent, given["agent"]), make_env(env, given["env"])
    folder = writable_folder(out)
    run = committed_agents.train(learner, made, steps, seeds, episodes=episodes, workers=workers)
    stem = free_stem(folder, f"{agent}_{Path(env).name}", (".run", ".png"))
    run.save(f"{stem}.run")
    print(result := committed_agents.compare({agent: run}))
    figure, (ax,) = plots.panels([run.env.replace(f"{NAMESPACE}/", "")])
    result.plot(ax, "mean")
    plots.save(figure, f"{stem}.png")
    print(f"\nWrote {checks.printable(stem)}.run and .png")


def analyze(
    env: Positional[str],
    as_json: Annotated[bool, tyro.conf.arg(name="json"), FlagCreatePairsOff] = False,
    seconds: float = 10,
    out: Path = Path("results"),
    flags: Flags = None,
) -> None:
    """Tell, before training, what memory is worth in an env and what each learner converges to.

    Any other flag is an argument of the env, as for train.

    Args:
        env: An id, or the path of a .POMDP, .pomdpx or .mdp file.
        as_json: Print the report as JSON.
        seconds: The most time for the whole command, apart from compiling on the first run.
        out: The folder for the pictures. Earlier ones there are never replaced.
    """
    began, seconds = time.monotonic(), checks.real("seconds", seconds, 0)
    from committed_gym.drawing.figures import save

    given = divide(flags, {"env": _env_owner(env)}, "json", "seconds", "out")
    made, folder = make_env(env, given["env"]), writable_folder(out)
    left = seconds - _OVERHEAD - (time.monotonic() - began)
    result = analysis.analyze(made, max(left, seconds / 4))
    drawers = {"": result.draw, "-ladder": result.ladder.plot}
    if result.controller is not None:
        drawers["-controller"] = result.draw_controller
    stem = free_stem(folder, Path(env).name, [f"{part}.png" for part in drawers])
    paths = {f"picture{part.replace('-', '_')}": f"{stem}{part}.png" for part in drawers}
    for draw, path in zip(drawers.values(), paths.values(), strict=True):
        save(draw().figure, path)
    text = f"{result}\n\nWrote {checks.printable(', '.join(paths.values()))}"
    print(json.dumps(result.to_dict() | paths) if as_json else text)


def learn(
    file: Positional[Path],
    discount: float = 0.95,
    horizon: Count | None = None,
    states: int | None = None,
    seed: int = 0,
    seconds: float | None = None,
    out: Path = Path("results"),
) -> None:
    """Learn a model from a log, plan in it, and save the model, the policy and their pictures.

    Args:
        file: A CSV file with the columns episode, observation, action, reward and terminated.
        discount: The discount of returns.
        horizon: The steps that count for the plan. By default as in Fit.plan.
        states: The number of hidden states. By default it is chosen on held-out episodes.
        seed: Seeds the split of the episodes and the search.
        seconds: About how long to search for the model. By default the log's size decides.
        out: The folder for the results. Earlier ones there are never replaced.
    """
    from committed_gym.drawing import draw
    from committed_gym.drawing.figures import save

    if horizon is not None:
        checks.whole("horizon", horizon, 1, MAX_HORIZON)
    episodes, folder = Episodes.from_csv(file), writable_folder(out)
    fit = committed_agents.learn_model(
        episodes, discount, states=states, seed=seed, seconds=seconds
    )
    policy, endings = fit.plan(horizon), (".pomdp", ".policy", ".png", "-policy.png")
    stem = free_stem(folder, file.stem, endings)
    fit.model.to_pomdp(f"{stem}.pomdp")
    policy.save(f"{stem}.policy")
    print(fit.report(horizon), terminal.text(policy.excerpt(20, "policy")), sep="\n\n")
    save(draw(fit.model).figure, f"{stem}.png")
    save(draw(policy).figure, f"{stem}-policy.png")
    print(f"\nWrote {checks.printable(', '.join(f'{stem}{ending}' for ending in endings))}")


def play(
    env: Positional[str], seed: int | None = None, seconds: float = 10, flags: Flags = None
) -> None:
    """Play an episode yourself, and then see its hidden states and what each choice lost.

    Any other flag is an argument of the env, as for train. --horizon 10 makes a short game.

    Args:
        env: An id, or the path of a .POMDP, .pomdpx or .mdp file.
        seed: Picks the episode. By default it is a new one each time.
        seconds: About the most time for finding the best actions afterwards.
    """
    from committed_gym.playing import episode
    from committed_gym.playing.person import Person

    made = make_env(env, divide(flags, {"env": _env_owner(env)}, "seed", "seconds")["env"])
    seed = secrets.randbelow(10**6) if seed is None else seed
    if isinstance(sys.stdin, io.TextIOWrapper):  # a stray byte is only a typo
        sys.stdin.reconfigure(errors="replace")
    played = episode.play(made, Person(made), seed=seed, steps=episode.MAX_STEPS, seconds=seconds)
    print(f"\n{played}\nTo play this episode again, add --seed {seed}")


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


def benchmark(
    agents: Positional[tuple[str, ...]] = (),
    track: str | None = None,
    difficulty: tuple[str, ...] = (),
    tags: tuple[str, ...] = (),
    tasks: tuple[str, ...] = (),
    seeds: Count = 10,
    steps: Count | None = None,
    episodes: Count | None = None,
    baselines: Annotated[bool, FlagCreatePairsOff] = False,
    out: Path = Path("results/benchmark"),
    workers: int | None = None,
    scheduler: str | None = None,
    flags: Flags = None,
) -> int:
    """Score agents on the suite, and print a leaderboard. Run it again to do what is missing.

    Any other flag is a setting of every agent, as for train, and --wrappers gives each a memory.
    If a run fails, it counts as 0 and the command exits with 1.

    Args:
        agents: Names from `committed-gym list`, or your own as module:Class.
        track: reactive or memory. By default both.
        difficulty: Any of easy, medium and hard. By default all.
        tags: Keeps the tasks that have any of these tags.
        tasks: Keeps the tasks with these names.
        seeds: The runs of each agent on each task.
        steps: For a quick trial, the steps of every run in place of each task's own budget.
        episodes: Where a score is not exact, its episodes. By default enough for a precise one.
        baselines: Show the published baselines too, without training them again.
        out: The folder for the runs, tables and figures.
        workers: The local processes to use. By default one for each core.
        scheduler: The address of a Dask scheduler, in place of local processes.
    """
    labelled: dict[str, Any] = {}
    if flags and not agents:
        raise ValueError(f"--{next(iter(flags))} is not known, and no agent is named to take it")
    for name in agents:
        owners = {"agent": _agent_owner(name), "env": Owner(wrapped, ["wrappers"])}
        given = divide(flags, owners, *checks.parameters(benchmark)[1:-1])
        wrap = functools.partial(wrapped, **given["env"]) if given["env"] else None
        label = " ".join([name, *(f"{key}={text}" for key, text in flags.items())])
        labelled[label] = agent_recipe.make_agent(name, given["agent"]), wrap
    result = execute.benchmark(
        labelled,
        out,
        track=track,
        difficulty=difficulty or None,
        tags=tags or None,
        tasks=tasks or None,
        seeds=seeds,
        steps=steps,
        episodes=episodes,
        baselines=baselines,
        workers=workers,
        scheduler=scheduler,
    )
    print(result)
    return 1 if result.failures else 0


def _env_owner(env: str) -> Owner:
    return Owner(env_function(env), [*env_arguments(env), "wrappers"])


def _agent_owner(agent: str) -> Owner:
    return Owner(cls := agent_recipe.agent_class(agent), checks.parameters(cls))
