"""Learned memories: each sums up an episode so far in a vector, and DQN sees only that."""

from committed_agents.deep.memories.memory import History, Memory, NoMemory, Problem

__all__ = ["History", "Memory", "NoMemory", "Problem"]
