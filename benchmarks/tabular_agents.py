"""Runs tabular_agents.toml, and writes its table into docs/tabular-agents.md."""

import re
from pathlib import Path

from committed_agents import load_sweep, report, sweep
from committed_gym._support import terminal

out, page = Path("results/tabular_agents"), Path(__file__).parents[1] / "docs/tabular-agents.md"
sweep(Path(__file__).with_suffix(".toml"), out)
runs, rows = load_sweep(out), {}
for row in report(out).summary:
    best = runs[row["env"], row["agent"]].best
    cells = rows.setdefault(
        row["env"], {"best reactive": "" if best is None else f"{round(best, 9) + 0:.3g}"}
    )
    optimal = f", {row['optimal']:.0%}" if "optimal" in row else ""
    cells[row["agent"]] = (
        terminal.interval(row, "mean", ".4g" if row["mean"] < -100 else ".3g") + optimal
    )
lines = [
    ["env", *cells],
    ["---"] * (len(cells) + 1),
    *([env, *row.values()] for env, row in rows.items()),
]
table = "".join(f"| {' | '.join(line)} |\n" for line in lines)
page.write_text(re.sub(r"(^\|.*\n)+", table, page.read_text("utf-8"), count=1, flags=re.M), "utf-8")
print(table)
