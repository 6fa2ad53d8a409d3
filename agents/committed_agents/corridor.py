"""EVM Fig. 3: Committed and regular Q-learning in corridors of several lengths."""

from collections.abc import Sequence

from committed_agents import plots, terminal
from committed_agents.comparison import METRICS, compare
from committed_agents.runner import train
from committed_agents.tabular.q_learning import CommittedQ, RegularQ
from committed_gym import ModelEnv, checks
from committed_gym.envs.corridors import corridor
from committed_gym.files import PathLike, writable_folder, write_csv

AGENTS = {"Committed Q": CommittedQ(), "regular Q": RegularQ()}


def reproduce(
    lengths: Sequence[int], seeds: int, steps: int, out: PathLike, workers: int | None = None
) -> str:
    """Write corridor.csv and corridor.png to `out`, and return the table of final results."""
    checks.whole("the number of lengths", len(lengths), 1, 100)
    envs = {length: ModelEnv(corridor(length)) for length in lengths}
    checks.whole("seeds", seeds)
    checks.whole("steps", steps)
    folder = writable_folder(out)
    results = {
        length: compare(
            {
                name: train(agent, env, steps, seeds, workers=workers)
                for name, agent in AGENTS.items()
            }
        )
        for length, env in envs.items()
    }
    rows = [
        {"length": length, "agent": row["name"]} | {k: v for k, v in row.items() if k != "name"}
        for length, result in results.items()
        for row in result.rows
    ]
    write_csv(folder / "corridor.csv", rows)

    figure, axes = plots.panels(list(AGENTS))
    shades = plots.shades(len(results))
    styles = {f"length {k}": {"color": shade} for k, shade in zip(results, shades, strict=True)}
    for ax, name in zip(axes, AGENTS, strict=True):
        lines = {
            f"length {length}": (result.runs[name].steps, result.curves[name]["optimal"])
            for length, result in results.items()
        }
        plots.draw_curves(
            ax, lines, METRICS["optimal"], share=True, styles=styles, legend=ax is axes[0]
        )
    plots.save(figure, folder / "corridor.png")

    table = {length: {"length": str(length)} for length in results}
    for row in rows:
        table[row["length"]][row["agent"]] = terminal.interval(row, "optimal", ".1%")
    return (
        f"Share of {seeds:,} seeds whose greedy policy is optimal after {steps:,} steps, "
        f"with 95% intervals\n\n{terminal.table(list(table.values()))}\n\n"
        f"Wrote {checks.printable(folder / 'corridor.csv')} and corridor.png"
    )
