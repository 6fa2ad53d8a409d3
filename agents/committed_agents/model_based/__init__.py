"""Learn a hidden-state model from episodes, and plan in it. numba loads when that work begins.

Files:
    steps               episodes as symbols to predict
    hmm, kernels        the model and EM; their compiled loops
    memories, merging   models that are tables of counts; merging states
    search              which model to use
    counts, planning    from that to a `Model`; from that to a `Controller`
    interval            what a plan is worth, with an interval
    fit                 `learn_model`
    agent, rounds       `LearnAndPlan`, and its loop
    exploring           how it plays
"""

from committed_agents.model_based.agent import LearnAndPlan
from committed_agents.model_based.fit import Fit, learn_model

#: The agent's name on the command line and in sweep files.
LEARNERS = {"learn-and-plan": "committed_agents.model_based:LearnAndPlan"}

__all__ = ["LEARNERS", "Fit", "LearnAndPlan", "learn_model"]
