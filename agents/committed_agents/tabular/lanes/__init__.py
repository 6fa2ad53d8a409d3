"""`CommittedQ` and `RegularQ` for blocks of seeds that step in unison, as SIMD lanes."""
