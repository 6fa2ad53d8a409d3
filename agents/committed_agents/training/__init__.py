"""`train` and `score`: any agent, on any env, over many seeds."""
