"""Whether a model is proper, realizable, quasi-Markov or rewire-robust."""
