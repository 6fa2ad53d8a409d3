"""The best deterministic finite-state controller of a given size, by branch and bound.

The method is that of Meuleau, Kim, Kaelbling and Cassandra (1999), "Solving POMDPs by searching
the space of finite policies". With one memory state it is the search of Littman (1994).

Notation: s is a hidden state, o an observation (a model's feature), a an action, and m one of
`size` memory states. A controller starts in m = 0, and is a `table` x(o, m) = (a, m').

    variable       (o, m)       o * size + m       FREE in a partial controller, until it is fixed
    choice         (a, m')      a * size + m'      the controller's choice: the value of a variable
    pair           (s, o)                          a state with the observation made on entering it
    product state  (s, o, m)    pair * size + m    the index of V
    row            (s, a)       s * width + a      the index of R and P
    afterstate     (s, a, m')   row * size + m'    the index of Q
    arrival        (a, s')                         where T ends and O begins, if those are apart

A node of the search tree is a partial controller. Its relaxation is the MDP on product states in
which the agent follows x where that is fixed, and elsewhere sees s:

    Q(s, a, m') = R(s, a) + γ Σ P(s', o | s, a) V(s', o, m')        summed over s' and o
    V(s, o, m)  = Q(s, x(o, m)) if x(o, m) is fixed, and otherwise the maximum of Q(s, ·)

No completion of x is worth more than U = Σ b₀(s, o) V(s, o, 0). A node is pruned if its U does not
beat the incumbent, the best controller so far. When no node is left, the incumbent is optimal.

Departures from the paper:

- Actions depend on (o, m), as in a Mealy machine, and not on m alone.
- Regrets tighten U, bound the children and select the variable to branch on.
- The horizon may be finite, and γ may be 1.
- Incumbents also come from gradient ascent, and from the policy that is optimal over histories.

The mathematics is in `branch_and_bound`, in the two relaxations `infinite_horizon` and
`finite_horizon`, and in the two heuristics `annealing` and `shrinking`. The data are in `pomdp`,
`incumbent` and `tree`. `portfolio` divides the work on one size between the methods, and `sizes`,
which callers use, shares what is found between sizes.
"""
