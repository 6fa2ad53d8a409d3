"""Learned memories: each sums up an episode so far in a vector, and DQN sees only that."""

from committed_agents.deep.memories.memory import History, LearnedMemory, NoMemory, Problem

__all__ = ["History", "LearnedMemory", "NoMemory", "Problem"]
