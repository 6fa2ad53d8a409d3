"""Plumbing that the agents and the runner share."""
