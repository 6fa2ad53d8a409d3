"""Timing and formatting for every section."""

import os
import subprocess
import sys
import time

import gymnasium as gym

from committed_gym.analysis.solvers import lazy_compilation

# As if all were cached. Otherwise the first few runs of a job would partly be plain Python.
lazy_compilation._BEFORE_COMPILING = 0


def make(name, **arguments):
    return gym.make(f"committed_gym/{name}-v0", **arguments)


def cpu_time():
    """The seconds of this process, and of those that it has waited for."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def once(work):
    began = cpu_time()
    work()
    return cpu_time() - began


def side_by_side(*works, repeats=5):
    """The least time of each piece of work, run by turns so that all meet the same machine."""
    rounds = [[once(work) for work in works] for _ in range(repeats)]
    return [min(times) for times in zip(*rounds, strict=True)]


def duration(seconds):
    units = ("s", 1), ("ms", 1e-3), ("µs", 1e-6), ("ns", 1e-9)
    name, size = next((unit for unit in units if seconds >= unit[1]), units[-1])
    return (
        f"{seconds / size:.3g} {name}" if seconds / size < 999 else f"{seconds / size:.0f} {name}"
    )


def ratio(ours, theirs):
    """How many times as fast ours is."""
    return f"{float(f'{theirs / ours:.2g}'):g}"


def versus(what, ours, theirs, per=1, repeats=5):
    """A row with our time, the reference's, and their ratio."""
    times = [time / per for time in side_by_side(ours, theirs, repeats=repeats)]
    return what, *map(duration, times), ratio(*times)


def python(*arguments, **options):
    return subprocess.run([sys.executable, *arguments], check=True, capture_output=True, **options)
