"""One number for an agent: its score over the tasks of the suite."""
