"""How much CPU time `optimal_history` needs to reach the gaps that SARSOP reaches in 1 s and 10 s.

    python benchmarks/sarsop.py path/to/pomdpsol hallway.pomdp TagAvoid.pomdp --keep traces/

Both solvers run on one core. Reading the file is not timed for either, nor is numba's compiling.
"""

import argparse
import contextlib
import json
import os
import tempfile
import time
from operator import itemgetter
from pathlib import Path

import psutil
from matplotlib.figure import Figure

from committed_gym import Model, analysis

MARKS = (1, 10)


def sarsop_trace(program, file):
    """A (CPU seconds, lower bound, upper bound, gap) for each line of progress that SARSOP prints.

    It runs with its default settings, so it stops by itself at a gap of 0.001.
    """
    trace, began = [], 0.0
    reader, terminal = os.openpty()  # into a pipe, SARSOP would hold its lines back
    with tempfile.TemporaryDirectory() as folder, open(reader) as lines:
        solver = psutil.Popen([program, file, "--output", Path(folder, "policy")], stdout=terminal)
        os.close(terminal)
        with contextlib.suppress(OSError):  # the terminal closes if SARSOP refuses the file
            for line in lines:
                used, words = sum(solver.cpu_times()[:2]), line.split()
                if "loading time" in line:
                    began = used
                elif len(words) == 8 and words[1].isdigit():
                    trace.append((used - began, *map(float, words[3:6])))
                    if trace[-1][0] >= MARKS[-1] or trace[-1][3] <= 0.001:
                        break
        solver.kill()
        solver.wait()
    if not trace:
        raise SystemExit(f"{program} printed no bounds for {file}")
    return trace


def kept_trace(program, file, folder):
    if folder is None:
        return sarsop_trace(program, file)
    path = folder / f"{file.name}.json"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(sarsop_trace(program, file)))
    return json.loads(path.read_text())


def timed(model, **limits):
    began = time.process_time()
    found = analysis.optimal_history(model, **limits)
    return time.process_time() - began, found


def rows(file, trace):
    """For each mark, SARSOP's last gap by then, and the time at which each solver first had it."""
    model = Model.from_pomdp(file)
    gaps = {min(line[3] for line in trace if line[0] <= max(mark, trace[0][0])) for mark in MARKS}
    for gap in sorted(gaps, reverse=True):
        theirs, lower, upper, _ = next(line for line in trace if line[3] <= gap)
        if theirs <= 0.1:
            continue
        runs = [timed(model, gap=gap, seconds=3 * theirs + 1) for _ in range(3)]
        ours, found = sorted(runs, key=itemgetter(0))[1]  # the median: one run may compile
        yield (
            file.stem,
            f"{gap:.3g}",
            f"{lower:.6g} to {upper:.6g}",
            f"{theirs:.2f}",
            f"{found.value:.6g} to {found.upper_bound:.6g}",
            f"{ours:.3f}" if found.certified else f"over {ours:.3f}",
            f"{theirs / ours:.3g}" if found.certified else f"under {theirs / ours:.2g}",
        )


def our_curve(file):
    """(CPU seconds, gap) of separate runs on growing budgets, up to a few seconds."""
    model, curve = Model.from_pomdp(file), []
    for power in range(20):
        repeats = 3 if power < 3 else 1  # an early run may compile
        limits = {"gap": 0.001, "seconds": None, "nodes": 100 * 2**power}
        seconds, found = min((timed(model, **limits) for _ in range(repeats)), key=itemgetter(0))
        curve.append((seconds, max(found.upper_bound - found.value, 0.001)))
        if found.certified or seconds > MARKS[-1] / 5:
            break
    return curve


def plot(traces, path):
    columns = min(len(traces), 3)
    lines = -(-len(traces) // columns)
    figure = Figure((3.4 * columns, 2.8 * lines), layout="constrained")
    for place, (file, trace) in enumerate(traces.items(), 1):
        ax = figure.add_subplot(lines, columns, place, title=file.stem)
        ax.loglog(*zip(*our_curve(file), strict=True), "o-", ms=3, label="optimal_history")
        ax.loglog(
            *zip(*[(max(t, 0.01), gap) for t, _, _, gap in trace], strict=True), label="SARSOP"
        )
        ax.set(xlabel="CPU seconds", ylabel="gap")
    figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=2)
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("program", type=Path, help="SARSOP's pomdpsol")
    parser.add_argument("files", type=Path, nargs="+", help=".POMDP files")
    parser.add_argument("--keep", type=Path, help="a folder that keeps SARSOP's results for re-use")
    parser.add_argument("--plot", type=Path, help="an image of the gaps over time, not the table")
    arguments = parser.parse_args()
    program = arguments.program.resolve()
    traces = {file: kept_trace(program, file, arguments.keep) for file in arguments.files}
    if arguments.plot:
        plot(traces, arguments.plot)
        return
    print("| file | gap | SARSOP's bounds | its seconds | our bounds | our seconds | ratio |")
    print("|---" * 7 + "|")
    for file, trace in traces.items():
        for row in rows(file, trace):
            print("|", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    main()
