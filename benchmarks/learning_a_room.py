"""`learn_model` beside George et al.'s clone-structured graph, on the 6 × 8 room of their notebook.

FOLDER is a checkout of github.com/vicariousinc/naturecomm_cscg, which needs tqdm. The room, the
walks and the settings are those of its intro.ipynb. Both learners get the same walk of 50,000
steps, and are judged in bits a step on another of 10,000. Times are CPU seconds, without compiling.
"""

import argparse
import ast
import copy
import importlib
import json
import math
import re
import sys
import time
from pathlib import Path

import numpy as np

from committed_agents import learn_model

# Their EM is judged after each so many passes. It has converged when a whole walk costs no more
# than not knowing in which of the 4 × 70 clones it began. That is where their notebook ends.
PASSES = 25


def room_of(folder):
    cells = json.loads((folder / "intro.ipynb").read_text())["cells"]
    source = "\n".join("".join(cell["source"]) for cell in cells)
    return np.array(ast.literal_eval(re.search(r"room = np\.array\(\s*([^)]*)\)", source)[1]))


def theirs(peer, walk, held_out):
    def fresh():
        return peer.CHMM(np.full(4, 70), *walk, pseudocount=2e-3, seed=42)

    def refined(graph):
        """The notebook's last step, Viterbi training, on a copy."""
        graph, began = copy.deepcopy(graph), time.process_time()
        graph.pseudocount = 0.0
        graph.learn_viterbi_T(*walk, n_iter=100)
        seconds = time.process_time() - began
        try:
            return graph.bps(*held_out).mean(), seconds
        except AssertionError:  # it holds the new walk impossible
            return math.inf, seconds

    short = [part[:100] for part in walk]
    fresh().learn_em_T(*short, n_iter=1)  # compiles
    fresh().learn_viterbi_T(*short, n_iter=1)
    graph, seconds = fresh(), 0.0
    for passes in range(PASSES, 1001, PASSES):
        began = time.process_time()
        graph.learn_em_T(*walk, n_iter=PASSES, term_early=False)
        seconds += time.process_time() - began
        yield f"their EM, {passes} passes", graph.bps(*held_out).mean(), seconds
        if passes % 100 == 0:
            loss, more = refined(graph)
            yield f"their EM, {passes} passes, and Viterbi training", loss, seconds + more
            if loss * len(held_out[0]) < math.log2(4 * 70) + 1:
                return


def ours(walk, held_out, seeds):
    def log(steps):
        seen, actions = walk[0][: steps + 1], walk[1][:steps]
        nothing = dict.fromkeys(("rewards", "terminations", "truncations"), np.zeros(steps))
        return [{"observations": seen, "actions": actions, **nothing}]

    learn_model(log(500))  # compiles
    for seed in seeds:
        began = time.process_time()
        fit = learn_model(log(len(walk[0]) - 1), seed=seed)
        seconds = time.process_time() - began
        yield f"learn_model, seed {seed}, {fit.states} states", bits(fit.model, *held_out), seconds


def bits(model, seen, actions):
    """The forward algorithm, written apart from the library's."""
    arrays, total = model.to_arrays(), 0.0
    column = [model.feature_names.index(str(x)) for x in seen]
    row = [model.action_names.index(str(a)) for a in actions]
    belief = arrays.start * arrays.start_observation_probabilities[:, column[0]]
    for action, shown in zip(row, column[1:], strict=False):
        total -= math.log2(belief.sum())
        belief = (belief / belief.sum()) @ arrays.transitions[action]
        belief *= arrays.observation_probabilities[action][:, shown]
    return (total - math.log2(belief.sum())) / len(seen)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", choices=["ours", "theirs"])
    options = parser.parse_args()
    sys.path.append(str(options.folder))
    peer, room = importlib.import_module("chmm_actions"), room_of(options.folder)
    walks = []
    for length, seed in (50_000, 42), (10_000, 1000):
        actions, seen, _ = peer.datagen_structured_obs_room(room, length=length, seed=seed)
        walks.append((seen, actions))
    for who, rows in ("ours", ours(*walks, range(100, 105))), ("theirs", theirs(peer, *walks)):
        for name, loss, seconds in rows if options.only in (None, who) else ():
            print(f"{name} | bits a step: {loss:.5f} | seconds: {seconds:.1f}", flush=True)


if __name__ == "__main__":
    main()
