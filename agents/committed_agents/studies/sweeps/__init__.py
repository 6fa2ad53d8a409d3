"""Grids of experiments that can be interrupted, resumed and extended."""
