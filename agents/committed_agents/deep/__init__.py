"""Agents with neural networks. Only `settings`, `inputs` and `policy` load without torch."""
