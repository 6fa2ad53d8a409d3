"""Agents that learn a table of action values."""
