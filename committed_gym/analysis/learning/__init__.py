"""What Q-learning and TD(λ) converge to, and how well values on features can fit.

EVM is Eberhard, Vernade and Muehlebach, "Commit to the Bit" (arXiv:2605.28276). CSBD is Chandak,
Shah, Borkar and Dodhia, "Reinforcement Learning in Non-Markovian Environments".

A state x shows the feature z. Under a fixed behaviour a learner updates each (x, a) in proportion
to μ(x, a), which `visits` counts. Its table converges (EVM Lemma 5.2, CSBD Theorem 1) to

    Q(z, a) = Σₓ μ(x | z, a) E[r + γ maxₐ′ Q(z′, a′) | x, a],

which `limits` solves as an MDP on features. `objectives` fits v(z) to a policy's value V(x), with
the temporal difference δ = r + γ v(z′) − v(z) and means under μ (EVM section 4):

    value error    E[(v(z) − V(x))²]        value risk    E[(v(z) − E[V(x) | z])²]
    Bellman error  E[E[δ | x]²]             Bellman risk  E[E[δ | z]²]

EVM has no discount and no horizon, and all its policies end. Here μ may stop at a horizon, the τ-th
repeat of an action counts γ^τ, and an action that cannot leave its feature is held for one step.
"""
