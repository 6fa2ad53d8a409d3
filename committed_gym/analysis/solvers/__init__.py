"""Exact values of Markov chains and of fully observable MDPs, by dynamic programming.

The methods are those of Puterman (1994), "Markov Decision Processes". A `Process` is an MDP whose
state-action pairs are numbered, and called choices. For a choice c, `reward` is r(c), `weight` is
w(c, s') = γ P(s' | c), and `stopping` is 1 - Σ w(c, ·). A policy makes it a chain. Then

    V = r + W V  and  d = b₀ + Wᵀ d        `chains`: a policy's values, and its visits
    V(s) = max r(c) + Σ w(c, s') V(s')     `policy_iteration`: the optimum, over the choices of s
    Σ b₀ᵀ Wᵗ r  for t < H                  `horizons`: a policy's return within a horizon H
    V_t(s) = max r(c) + Σ w V_(t-1)        `induction`: the optimum within a horizon

They depart from the textbook because γ may be 1, and episodes may be astronomically long:

- A chain is solved one strongly connected component at a time, so that values may be ±inf.
- Its equations (`linear`) go to an `elimination` that never subtracts, or to `sparse_systems`.
- An optimum is checked by `advantages`, and in case of doubt found in `arbitrary_precision`.

`values` is the interface. `tolerance` defines a tie, `clock` stops long work, `lazy_compilation`
spares small jobs the compiler, `lanes` scores many tables at once, and `partial` restricts an MDP
to a partial policy.
"""
