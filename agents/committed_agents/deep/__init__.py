"""Agents with neural networks. torch loads only when one of them starts to learn."""

from committed_agents.deep.settings import DQN, NMQ, RecurrentPPO, SB3Agent

#: The names of these agents on the command line and in sweep files.
LEARNERS = {
    "nmq": "committed_agents.deep:NMQ",
    "dqn": "committed_agents.deep:DQN",
    "recurrent-ppo": "committed_agents.deep:RecurrentPPO",
}

__all__ = ["DQN", "LEARNERS", "NMQ", "RecurrentPPO", "SB3Agent"]
