"""Learners for environments that show only features, and one runner for all of them."""

from committed_agents.deep import (
    DQN,
    NMQ,
    KernelQ,
    LearnedMemory,
    MemoryPPO,
    MemoryQ,
    RecurrentPPO,
    SB3Agent,
    belief_probe,
)
from committed_agents.model_based import Fit, LearnAndPlan, learn_model
from committed_agents.protocol import Agent, Policy, Report, StepCounter, Tabular
from committed_agents.results.comparison import Comparison, compare
from committed_agents.results.run import Run
from committed_agents.studies.benchmarks.execute import benchmark
from committed_agents.studies.benchmarks.result import BenchmarkResult
from committed_agents.studies.sweeps.execute import sweep
from committed_agents.studies.sweeps.reporting import report
from committed_agents.studies.sweeps.store import load_sweep
from committed_agents.tabular.agent import TabularAgent
from committed_agents.tabular.committed_q_lambda import CommittedQLambda
from committed_agents.tabular.now import Now
from committed_agents.tabular.q_learning import CommittedQ, RegularQ
from committed_agents.tabular.reinforce import Reinforce
from committed_agents.tabular.sarsa import SarsaLambda
from committed_agents.tabular.schedules import Decay, PowerDecay
from committed_agents.tabular.tables import Tables
from committed_agents.training.scoring import score
from committed_agents.training.train import train
from committed_agents.vector import vectorize
from committed_gym import Controller, StochasticPolicy, TablePolicy
from committed_gym import __version__ as __version__
from committed_gym.policies import storable

__all__ = [
    "DQN",
    "NMQ",
    "Agent",
    "BenchmarkResult",
    "CommittedQ",
    "CommittedQLambda",
    "Comparison",
    "Controller",
    "Decay",
    "Fit",
    "KernelQ",
    "LearnAndPlan",
    "LearnedMemory",
    "MemoryPPO",
    "MemoryQ",
    "Now",
    "Policy",
    "PowerDecay",
    "RecurrentPPO",
    "RegularQ",
    "Reinforce",
    "Report",
    "Run",
    "SB3Agent",
    "SarsaLambda",
    "StepCounter",
    "StochasticPolicy",
    "TablePolicy",
    "Tables",
    "Tabular",
    "TabularAgent",
    "belief_probe",
    "benchmark",
    "compare",
    "learn_model",
    "load_sweep",
    "report",
    "score",
    "storable",
    "sweep",
    "train",
    "vectorize",
]
