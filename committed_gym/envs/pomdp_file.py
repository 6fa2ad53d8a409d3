"""The user's own .POMDP or POMDPX file as an env."""

import os

from committed_gym.model import Model


def pomdp_file(path: str | os.PathLike[str], observe_start: bool = False) -> Model:
    """A file in Cassandra's .POMDP format, or in SARSOP's POMDPX.

    Observations: the file's, in its order, and then a blank one for the start. In POMDPX they
    include the fully observed variables.
    Actions and rewards: the file's. Costs are negated.
    Episode end: an absorbing state that pays nothing. The horizon leaves a tail of weight 1e-12,
    and is 1,000 at discount 1.

    Args:
        path: The file.
        observe_start: Draw a first observation in place of the blank one.
    """
    return Model.from_pomdp(path, observe_start)
