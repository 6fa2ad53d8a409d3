"""The best deterministic controller with a given number of memory states."""

from committed_gym._support import checks
from committed_gym.analysis.optima.controllers.sizes import Sizes
from committed_gym.analysis.optima.optimum import Optimum
from committed_gym.analysis.solvers.clock import Clock
from committed_gym.model import Model


def optimal_controller(
    model: Model,
    size: int,
    seconds: float | None = 10,
    *,
    horizon: int | None = None,
    nodes: int | None = None,
) -> Optimum:
    """The best deterministic controller with `size` memory states."""
    size, clock = checks.whole("size", size), Clock(seconds)
    nodes = None if nodes is None else checks.whole("nodes", nodes)
    sizes = Sizes(model, horizon)
    for smaller in range(1, size):
        sizes.best(smaller, Clock(clock.share(0.8 * smaller / size**2)), nodes)
    return sizes.best(size, clock, nodes)
