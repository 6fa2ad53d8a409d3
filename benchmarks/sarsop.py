"""How much CPU time `optimal_history` needs to reach the floors and the gaps that SARSOP reaches.

    python benchmarks/sarsop.py path/to/pomdpsol Hallway.pomdpx --marks 10 120 --keep traces/

Both solvers run on one core. Reading the file is not timed for either, nor is numba's compiling.
"""

import argparse
import contextlib
import json
import math
import os
import tempfile
import time
from pathlib import Path

import psutil
from matplotlib.figure import Figure

from committed_gym import Model, analysis
from committed_gym.analysis.optima.history.budget import SolverBudget
from committed_gym.analysis.optima.history.scheduler import Scheduler
from committed_gym.analysis.solvers.clock import Clock
from committed_gym.envs.rock_sample import rock_sample

DIGITS = 5e-6  # SARSOP prints six


def sarsop_run(program, file, seconds):
    """A (CPU seconds, floor, upper bound, gap) for each line of progress that SARSOP prints.

    It runs with its default settings, so it stops by itself at a gap of 0.001.
    """
    trace, reading = [], 0.0
    reader, terminal = os.openpty()  # into a pipe, SARSOP would hold its lines back
    with tempfile.TemporaryDirectory() as folder, open(reader) as lines:
        solver = psutil.Popen([program, file, "--output", Path(folder, "policy")], stdout=terminal)
        os.close(terminal)
        with contextlib.suppress(OSError):  # the terminal closes if SARSOP refuses the file
            for line in lines:
                used, words = sum(solver.cpu_times()[:2]), line.split()
                if "loading time" in line:
                    reading = used
                elif len(words) == 8 and words[1].isdigit():
                    trace.append((used - reading, *map(float, words[3:6])))
                    if trace[-1][0] >= seconds or trace[-1][3] <= 0.001:
                        break
        solver.kill()
        solver.wait()
    if not trace:
        raise SystemExit(f"{program} printed no bounds for {file}")
    return trace


def kept_run(program, file, seconds, folder):
    if folder is None:
        return sarsop_run(program, file, seconds)
    path = folder / f"{file.name}.{seconds:g}.json"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(sarsop_run(program, file, seconds)))
    return json.loads(path.read_text())


def first_with(trace, floor=-math.inf, gap=math.inf):
    """The seconds after which a trace first has this floor and this gap, or inf."""
    floor -= DIGITS * abs(floor)
    return next((t for t, low, _, width in trace if low >= floor and width <= gap), math.inf)


def our_run(file, floor, gap, seconds):
    """Like `sarsop_run`. It ends once it has the floor and the gap."""
    model = Model.from_pomdp(file)  # anew, as a model keeps some of a search's work
    trace, began = [], time.process_time()
    # A budget of work, not of wall time, keeps other programs out of the result.
    search = Scheduler(model, None, None, SolverBudget(Clock(None), most_work=1e9 * seconds), None)

    def note(lower, upper):
        lower, upper = lower * search.pomdp.unit, upper * search.pomdp.unit
        trace.append((time.process_time() - began, lower, upper, upper - lower))
        if first_with(trace[-1:], floor, gap) < math.inf or trace[-1][0] > seconds:
            raise StopIteration

    with contextlib.suppress(StopIteration):
        note(*search.run(note)[1:3])
    return trace


def median_run(*arguments):
    """The middle one of three runs, or one alone if it takes over two seconds."""
    runs = [our_run(*arguments)]
    if runs[0][-1][0] <= 2:
        runs += [our_run(*arguments), our_run(*arguments)]
    return sorted(runs, key=lambda run: run[-1][0])[len(runs) // 2]


def rows(file, theirs, ours, marks):
    """For each mark, SARSOP's last bounds by then, and the time at which each solver had them."""
    lines = [[line for line in theirs if line[0] <= max(mark, theirs[0][0])][-1] for mark in marks]
    for floor, gap in dict.fromkeys((line[1], line[3]) for line in lines):
        if (seconds := first_with(theirs, floor, gap)) > 0.1:
            times = first_with(ours, floor=floor), first_with(ours, gap=gap)
            ratio = f"{seconds / max(times):.3g}"
            yield file.stem, floor, gap, f"{seconds:.1f}", *(f"{t:.2f}" for t in times), ratio


def plot(runs, path):
    columns = min(len(runs), 3)
    lines = -(-len(runs) // columns)
    figure = Figure((3.4 * columns, 2.8 * lines), layout="constrained")
    for place, (file, (theirs, ours)) in enumerate(runs.items(), 1):
        ax = figure.add_subplot(lines, columns, place, title=file.stem)
        for trace, name, colour in (ours, "optimal_history", "C0"), (theirs, "SARSOP", "C1"):
            seconds, lower, upper, _ = zip(*trace, strict=True)
            ax.semilogx(seconds, lower, color=colour, label=name)
            ax.semilogx(seconds, upper, color=colour)
        _, lower, upper, gap = theirs[-1]
        ax.set(xlabel="CPU seconds", ylabel="bounds", ylim=(lower - gap, upper + gap))
    figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=2)
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("program", type=Path, help="SARSOP's pomdpsol")
    parser.add_argument("files", type=Path, nargs="+", help=".POMDP or .pomdpx files")
    parser.add_argument("--marks", type=float, nargs="+", default=[1, 10], help="SARSOP's seconds")
    parser.add_argument("--keep", type=Path, help="a folder that keeps SARSOP's results for re-use")
    parser.add_argument("--plot", type=Path, help="an image of the bounds over time")
    arguments = parser.parse_args()
    program, seconds, runs = arguments.program.resolve(), max(arguments.marks), {}
    analysis.optimal_history(
        rock_sample(7, 8, published=True), seconds=None, nodes=1000
    )  # compiles
    print("| file | floor | gap | SARSOP | our floor | our gap | ratio |\n" + "|---" * 7 + "|")
    for file in arguments.files:
        theirs = kept_run(program, file, seconds, arguments.keep)
        _, floor, _, gap = theirs[-1]
        runs[file] = theirs, (ours := median_run(file, floor, gap, seconds))
        for row in rows(file, theirs, ours, arguments.marks):
            print("|", " | ".join(map(str, row)), "|", flush=True)
    if arguments.plot:
        plot(runs, arguments.plot)


if __name__ == "__main__":
    main()
