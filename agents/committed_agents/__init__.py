"""Learners for environments that show only features, and one runner for all of them."""
