"""`MemoryPPO`: its loop is in `learner`, and its loss in `network`."""
