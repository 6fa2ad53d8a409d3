"""The CPU time of reading POMDPX files, beside SARSOP's, and of building RockSample 11×11.

python benchmarks/large_models.py path/to/pomdpsol Tiger.pomdpx RockSample_11_11.pomdpx
"""

import argparse
import os
import subprocess
import time
from pathlib import Path

from committed_gym import Model
from committed_gym.envs.rock_sample import rock_sample


def ours(work, *arguments, **options):
    started = time.process_time()
    work(*arguments, **options)
    return time.process_time() - started


def sarsop(program, file):
    """SARSOP is stopped when it says that it has loaded the file."""
    command = ["stdbuf", "-oL", program, file, "--output", os.devnull]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        next(line for line in process.stdout if "loading time" in line)
        process.kill()
        usage = os.wait4(process.pid, 0)[2]
    return usage.ru_utime + usage.ru_stime


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pomdpsol", type=Path)
    parser.add_argument("files", type=Path, nargs="+")
    given = parser.parse_args()
    print("| file | ours | SARSOP | ratio |\n| --- | --- | --- | --- |")
    for file in given.files:
        own, other = ours(Model.from_pomdpx, file), sarsop(given.pomdpsol, file)
        print(f"| {file.stem} | {own:.2f} s | {other:.2f} s | {other / own:.1f} |", flush=True)
    print(f"RockSample 11×11 from its rules: {ours(rock_sample, 11, 11, published=True):.1f} s")
