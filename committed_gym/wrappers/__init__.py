"""Memory, aggregation, options and commitment, for this package's envs and for foreign ones.

Where a wrapper takes a function, it also takes its name as "module:function". A spec or a sweep
file can hold that.
"""

from committed_gym.wrappers.aggregate import Aggregate
from committed_gym.wrappers.belief import Belief
from committed_gym.wrappers.commit import Commit
from committed_gym.wrappers.discretize import Discretize
from committed_gym.wrappers.memory import (
    ChangeMemory,
    ControllerMemory,
    FirstObservationMemory,
    Memory,
    WindowMemory,
)
from committed_gym.wrappers.options import Options
from committed_gym.wrappers.traces import Traces
from committed_gym.wrappers.writable_memory import WritableMemory

__all__ = [
    "Aggregate",
    "Belief",
    "ChangeMemory",
    "Commit",
    "ControllerMemory",
    "Discretize",
    "FirstObservationMemory",
    "Memory",
    "Options",
    "Traces",
    "WindowMemory",
    "WritableMemory",
]
