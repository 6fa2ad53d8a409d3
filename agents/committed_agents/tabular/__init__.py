"""Agents that learn tables. Each is a `TabularAgent`, written once for Python and for numba."""

#: The built-in learners, by their names on the command line.
LEARNERS = {
    "committed-q-lambda": "committed_agents.tabular.committed_q_lambda:CommittedQLambda",
    "committed-q": "committed_agents.tabular.q_learning:CommittedQ",
    "regular-q": "committed_agents.tabular.q_learning:RegularQ",
    "sarsa-lambda": "committed_agents.tabular.sarsa:SarsaLambda",
    "reinforce": "committed_agents.tabular.reinforce:Reinforce",
}
