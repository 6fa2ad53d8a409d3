"""Learned memories: each sums up an episode so far in a vector, and DQN sees only that."""

from committed_agents.deep.memories.kernel import KernelFilter
from committed_agents.deep.memories.lstm import LSTMMemory
from committed_agents.deep.memories.memory import History, Memory, NoMemory, Problem

__all__ = ["History", "KernelFilter", "LSTMMemory", "Memory", "NoMemory", "Problem"]
