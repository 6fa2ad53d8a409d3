"""Exact values of chains and MDPs, with and without a horizon."""
