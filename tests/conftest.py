import atexit
import gc
import os
import shutil
import signal
import tempfile

import pytest
from hypothesis import HealthCheck, settings

# A background job ignores Ctrl-C, and the tests that send one would then never end.
signal.signal(signal.SIGINT, signal.default_int_handler)
# Each test run compiles afresh, as a new user's first run does.
if "NUMBA_CACHE_DIR" not in os.environ:
    os.environ["NUMBA_CACHE_DIR"] = tempfile.mkdtemp(prefix="committed-gym-numba-")
    atexit.register(shutil.rmtree, os.environ["NUMBA_CACHE_DIR"], ignore_errors=True)
# The tests keep every core busy, so a thread of torch or BLAS that spins as it waits for another
# holds that one up. SB3 then takes up to ten times as long.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
# Each full collection looks through all that torch, numba and pytest have loaded.
gc.set_threshold(10_000)
os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
os.environ.setdefault("MPLBACKEND", "Agg")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")

TINY_POMDP = """\
# Two rooms and a door. Looking shows the room, with noise.
discount: 0.9
values: reward
states: left right out
actions: look swap leave
observations: dim bright

start: 0.25 0.75 0.0

T: look identity
T: swap
0.0 1.0 0.0
1.0 0.0 0.0
0.0 0.0 1.0
T: leave : * : out 1.0

O: * : * uniform
O: look : left
0.9 0.1
O: look : right : dim 0.2
O: look : right : bright 0.8

R: * : * : * : * -1
R: * : out : * : * 0
R: leave : left : * : * 10
"""


@pytest.fixture
def pomdp_path(tmp_path):
    path = tmp_path / "two rooms.POMDP"
    path.write_text(TINY_POMDP)
    return path


@pytest.fixture
def first_revisions(monkeypatch):
    """Gives the tabular learners the revision under which the stored samples were keyed."""
    from committed_agents.tabular import LEARNERS

    for name in LEARNERS.values():
        monkeypatch.setattr(name.replace(":", ".") + ".revision", 1)


@pytest.fixture(scope="module")
def always_walk():
    """Otherwise tiny models would be settled by shortcuts, before any tree is walked."""
    from committed_gym.analysis.optima.controllers import portfolio, sizes

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(portfolio, "_FEW", 0)
        patch.setattr(sizes, "_SIMPLE", 0)
        yield
