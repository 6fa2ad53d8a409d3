"""Agents with neural networks. torch loads only when one of them starts to learn."""

from committed_agents.deep.agents import DQN, NMQ, KernelQ, MemoryPPO, MemoryQ
from committed_agents.deep.memories import LearnedMemory
from committed_agents.deep.probe import belief_probe
from committed_agents.deep.sb3_agents import RecurrentPPO, SB3Agent

#: The names of these agents on the command line and in sweep files.
LEARNERS = {
    "memory-ppo": "committed_agents.deep:MemoryPPO",
    "nmq": "committed_agents.deep:NMQ",
    "kernel-q": "committed_agents.deep:KernelQ",
    "dqn": "committed_agents.deep:DQN",
    "recurrent-ppo": "committed_agents.deep:RecurrentPPO",
}

__all__ = [
    "DQN",
    "LEARNERS",
    "NMQ",
    "KernelQ",
    "LearnedMemory",
    "MemoryPPO",
    "MemoryQ",
    "RecurrentPPO",
    "SB3Agent",
    "belief_probe",
]
