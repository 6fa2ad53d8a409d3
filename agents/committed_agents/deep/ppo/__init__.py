"""`MemoryPPO`: its loop is in `learner`, its loss in `network`, and its targets in `advantages`."""
