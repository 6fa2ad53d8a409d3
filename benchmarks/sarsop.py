"""How much CPU time `optimal_history` needs to reach the floors and the gaps that SARSOP reaches.

    python benchmarks/sarsop.py path/to/pomdpsol mit.pomdp --long Hallway.pomdpx --keep traces/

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
SHORT, USUAL, LONG = 1, 10, 120  # the seconds at which its bounds are taken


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


def compared(theirs, ours, mark):
    """SARSOP's last floor and gap by `mark`, and the seconds after which each solver had both."""
    _, floor, _, gap = [line for line in theirs if line[0] <= max(mark, theirs[0][0])][-1]
    return floor, gap, first_with(theirs, floor, gap), first_with(ours, floor, gap)


def row(file, theirs, ours, seconds):
    floor, gap, _, our_seconds = compared(theirs, ours, USUAL)
    yield from (file.name, f"{floor:g}", f"{gap:g}", f"{our_seconds:.3f}")
    for mark in SHORT, USUAL, LONG:
        *_, their_seconds, our_seconds = compared(theirs, ours, mark)
        measured = mark <= seconds and their_seconds > 0.1
        yield f"{their_seconds / our_seconds:.3g}" if measured else ""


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
    parser.add_argument("files", type=Path, nargs="*", help=".POMDP or .pomdpx files, for 10 s")
    parser.add_argument("--long", type=Path, nargs="+", default=[], help="files for 120 s")
    parser.add_argument("--keep", type=Path, help="a folder that keeps SARSOP's results for re-use")
    parser.add_argument("--plot", type=Path, help="an image of the bounds on the --long files")
    arguments = parser.parse_args()
    if arguments.plot and not arguments.long:
        parser.error("--plot draws the files of --long, and there are none")
    program, runs = arguments.program.resolve(), {}
    for size, rocks in (5, 5), (7, 8):  # compiles, for few states and for many
        model = rock_sample(size, rocks, published=True)
        analysis.optimal_history(model, seconds=None, nodes=1000)
    print("| file | floor | gap | our seconds | 1 s | 10 s | 120 s |\n" + "|---" * 7 + "|")
    lengths = dict.fromkeys(arguments.files, USUAL) | dict.fromkeys(arguments.long, LONG)
    for file, seconds in lengths.items():
        theirs = kept_run(program, file, seconds, arguments.keep)
        floor, gap, *_ = compared(theirs, [], seconds)
        runs[file] = theirs, (ours := median_run(file, floor, gap, seconds))
        print("|", " | ".join(row(file, theirs, ours, seconds)), "|", flush=True)
    if arguments.plot:
        plot({file: runs[file] for file in arguments.long}, arguments.plot)


if __name__ == "__main__":
    main()
