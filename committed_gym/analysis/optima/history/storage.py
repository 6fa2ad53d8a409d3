"""Where HSVI keeps Γ, Υ and its caches: pools that compiled code fills and Python grows."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from committed_gym.analysis.optima.history.stages import Indices, StagedPomdp
from committed_gym.policies.history import AT_RANDOM
from committed_gym.utils.checks import Bools, Floats, Ints
from committed_gym.utils.compiled import inline, lean
from committed_gym.utils.indexing import expand

Singles = NDArray[np.float32]
Shorts = NDArray[np.int32]
#: A cast, as numba would compile a function anew for each width of integer, and for each literal.
int64: Any = np.int64

#: The columns that are scanned at a time.
CHUNK = 512
#: A stage's α-vectors are the columns of a matrix, and so are its points, so that a scan is SIMD.
#: After a row for each state, a matrix has zeros, the index of each column's plan or point, and a
#: spare row. For points that holds the size of the support, and a row of δ_i(a) follows for each a.
ZEROS, INDEX, SPARE, DROPS = range(4)

#: The arrays that grow together.
POOLS = (
    ("points", "q", "first_tau", "last_tau"),
    ("point_state", "point_probability"),
    ("successors", "best_point", "best_ratio"),
    ("plans",),
    ("links",),
    ("alphas",),
    ("point_columns",),
)
POINTS, SUPPORTS, SUCCESSORS, PLANS, LINKS, ALPHAS, POINT_COLUMNS = range(len(POOLS))


def _record(integers: str, reals: str = "", size: int = 4) -> np.dtype[Any]:
    fields = [(name, "f8") for name in reals.split()]
    return np.dtype(fields + [(name, f"i{size}") for name in integers.split()], align=True)


# b_i is `support` entries from `begin`. The successor `itself` caches the bounds at b_i, `column`
# is its place in its matrix, and `trial` is the last one that came by.
_POINT = _record("stage begin support itself column trial", "upper lower")
# A belief b = τ(b_i, a, o), whose `weight` is γ Pr(o | b_i, a). It caches its best `alpha`, the
# columns that it has been compared with, and the `point` that stands for it, with its `ratio` φ.
_SUCCESSOR = _record(
    "stage branch alpha alphas_scanned points_scanned epoch point", "weight upper lower ratio"
)
# A node of the policy graph: an action, and for each of its `branches` a link to another plan.
_PLAN = _record("action branch branches link dominated_by")
_MATRIX = _record("begin rows capacity columns", size=8)
_RUN = _record(
    "blind_policies undiscounted "  # settings
    "updates work steps trials epoch random "  # counters, and the random generator's state
    "kind swept depth length descending",  # the trial under way
    "goal value_range tolerance "  # the width to reach; the share of a width that short cuts add
    "threshold path_weight absolute_return "  # the trial's ε γ^-t, Π γ Pr(o) and Σ |R|
    "value_scale mean_length",  # running means of that sum, and of the length of deep trials
    size=8,
)


class Storage(NamedTuple):
    """All that HSVI changes."""

    corners: Floats  # C_a(s), by state of a stage and by action
    points: Any
    q: Floats  # q_i(a)
    first_tau: Shorts  # by point and action, the range of its successors; -1 until it has them
    last_tau: Shorts
    point_state: Indices
    point_probability: Floats
    point_columns: Singles
    point_matrices: Any
    successors: Any
    best_point: Shorts  # by successor and action, argmax_i φ(b, b_i) δ_i(a), or -1
    best_ratio: Floats  # that point's φ
    alphas: Floats
    alpha_matrices: Any
    beta_ao: Shorts  # by branch of a stage, the α-vector that was last the best after it
    plans: Any
    links: Shorts
    path: Ints  # the trial's points, and the action at each
    work_by_kind: Floats  # what each kind of trial has spent, over its share
    run: Any  # one record
    used: Ints  # of each pool
    needed: Ints  # the most that one update may add to each pool


class SparseBelief(NamedTuple):
    """The belief b that is being worked on, and working space."""

    state: Indices  # its first `support` entries are b's states
    probability: Floats
    dense: Floats  # b(s) during a scan, and otherwise 0
    outcomes: Floats  # a number for each (a, o, s'), and for each arrival
    corner_value: Floats  # C_a·b
    drop: Floats  # max_i φ(b, b_i) δ_i(a)
    updated: Bools  # whether this update has looked ahead for a
    sums: Floats  # these three have a number for each column of a chunk
    ratios: Singles
    inside: Shorts


def belief_for(pomdp: StagedPomdp) -> SparseBelief:
    """Working space for the largest stage."""
    size, actions = pomdp.stages.states.max() + 3, pomdp.n_actions
    return SparseBelief(
        state=np.zeros(size, np.uint32),
        probability=np.zeros(size),
        dense=np.zeros(size),
        outcomes=np.zeros(max(len(pomdp.next_state), pomdp.arrivals[-1])),
        corner_value=np.zeros(actions),
        drop=np.zeros(actions),
        updated=np.zeros(actions, dtype=bool),
        sums=np.zeros(CHUNK),
        ratios=np.zeros(CHUNK, np.float32),
        inside=np.zeros(CHUNK, np.int32),
    )


def storage_for(pomdp: StagedPomdp, corners: Floats, blind_alphas: Floats) -> Storage:
    """A store with no belief points, in which Γ holds the blind policies' α-vectors."""
    states, actions, blind = pomdp.stages.states, pomdp.n_actions, blind_alphas.shape[1]
    alpha_matrices, point_matrices = _zeros(len(states), _MATRIX), _zeros(len(states), _MATRIX)
    alpha_matrices.rows, point_matrices.rows = states + DROPS, states + DROPS + actions
    top = alpha_matrices.rows.cumsum() - alpha_matrices.rows
    alpha_matrices.begin = top * blind
    alpha_matrices.capacity = alpha_matrices.columns = blind
    alphas = np.zeros(alpha_matrices.rows.sum() * blind)
    alphas.reshape(-1, blind)[expand(top, top + states)[1]] = blind_alphas
    plans, run = _zeros(blind, _PLAN), _zeros(1, _RUN)
    alphas.reshape(-1, blind)[top + states + INDEX] = plans.dominated_by = np.arange(blind)
    plans.action = np.append(np.arange(actions), AT_RANDOM)[:blind]
    run.blind_policies, run.random = blind, 1
    widest, rows = pomdp.widest, point_matrices.rows.max()
    needed = [1, states.max(), actions * widest + 1, 1, widest, rows * (2 * blind + 8), rows * 8]
    return Storage(
        corners=corners,
        points=_zeros(0, _POINT),
        q=np.zeros((0, actions)),
        first_tau=np.zeros((0, actions), np.int32),
        last_tau=np.zeros((0, actions), np.int32),
        point_state=np.zeros(0, np.uint32),
        point_probability=np.zeros(0),
        point_columns=np.zeros(0, np.float32),
        point_matrices=point_matrices,
        successors=_zeros(0, _SUCCESSOR),
        best_point=np.zeros((0, actions), np.int32),
        best_ratio=np.zeros((0, actions)),
        alphas=alphas,
        alpha_matrices=alpha_matrices,
        beta_ao=np.zeros(len(pomdp.next_stage), np.int32),
        plans=plans,
        links=np.zeros(0, np.int32),
        path=np.zeros((2000, 2), dtype=np.int64),  # no trial goes deeper
        work_by_kind=np.zeros(5),
        run=run,
        used=np.array([0, 0, 0, blind, 0, len(alphas), 0], dtype=np.int64),
        needed=np.array(needed, dtype=np.int64),
    )


def _zeros(count: int, fields: np.dtype[Any]) -> Any:
    records: Any = np.recarray(count, fields)  # a view could not be resized
    records.fill(0)
    return records


def make_room(store: Storage, most_bytes: int) -> Ints | None:
    """Grow each pool that one update could fill. Returns their sizes, or None if out of memory."""
    sizes = np.array([len(getattr(store, names[0])) for names in POOLS], dtype=np.int64)
    wanted = store.used + store.needed
    if len(short := np.flatnonzero(wanted > sizes)):
        arrays = [[getattr(store, name) for name in POOLS[pool]] for pool in short]
        each = np.array([sum(x.itemsize * math.prod(x.shape[1:]) for x in xs) for xs in arrays])
        if (free := most_bytes - bytes_of(store) - each @ (wanted - sizes)[short]) < 0:
            return None
        spare = wanted[short] // 2 + 1000  # but half of what is free is left to the other pools
        sizes[short] = wanted[short] + spare * min(1, free / 2 / (each @ spare))
        for pool in short.tolist():
            resize(store, pool, sizes[pool])
    return sizes


def resize(store: Storage, pool: int, size: int) -> None:
    """Change a pool's size in place. What it gains is zeros."""
    for name in POOLS[pool]:
        array = getattr(store, name)
        array.resize((size, *array.shape[1:]), refcheck=False)


def bytes_of(arrays: Iterable[Any]) -> int:
    """The memory that some arrays take."""
    return sum(np.asarray(array).nbytes for array in arrays)


@inline
def cell(matrix: Any, row: Any, column: Any) -> Any:
    """The place of one entry of a matrix in its pool."""
    return np.uint64(matrix.begin + np.int64(row) * matrix.capacity + column)


@inline
def plan_of(alphas: Floats, matrix: Any, alpha: Any) -> int:
    """The plan whose values an α-vector holds."""
    return int(alphas[cell(matrix, matrix.rows - DROPS + INDEX, alpha)])


@inline
def follow_dominance(plans: Any, count: int) -> None:
    """Let each plan's `dominated_by` be one that no other dominates. That is never an older one."""
    for index in range(count - 1, -1, -1):
        plans[index].dominated_by = plans[plans[index].dominated_by].dominated_by


@inline
def new_alpha(pomdp: StagedPomdp, store: Storage, stage: Any, matrix: Any, a: int) -> int:
    """A column for β_a, whose new plan takes `a` and links to the plan of each β_ao."""
    first, last = pomdp.branches[stage.choice + a], pomdp.branches[stage.choice + a + 1]
    used, plan = store.used, store.plans[store.used[PLANS]]
    plan.action, plan.branch, plan.branches = a, first, last - first
    plan.link, plan.dominated_by = used[LINKS], used[PLANS]
    for link in range(stage.link + first, stage.link + last):
        later = store.alpha_matrices[pomdp.next_stage[link]]
        store.links[used[LINKS]] = plan_of(store.alphas, later, store.beta_ao[link])
        used[LINKS] += 1
    column = _new_column(store.alphas, matrix, used, store.needed, int64(ALPHAS))
    store.alphas[cell(matrix, stage.states + INDEX, column)] = used[PLANS]
    used[PLANS] += 1
    return column


@inline
def new_successor(store: Storage, stage: int, branch: int, alpha: int) -> int:
    """Add a successor that has been compared with nothing."""
    index: int = store.used[SUCCESSORS]
    store.used[SUCCESSORS] += 1
    tau = store.successors[index]
    tau.stage, tau.branch, tau.alpha, tau.point = stage, branch, alpha, -1
    for a in range(store.best_point.shape[1]):
        store.best_point[index, a] = -1
    return index


@inline
def new_point(
    store: Storage, b: SparseBelief, support: int, stage: int, states: int, total: float
) -> int:
    """Add the belief point b / `total`, with no bound of its own yet."""
    used, matrix, columns = store.used, store.point_matrices[stage], store.point_columns
    i: int = used[POINTS]
    point = store.points[i]
    point.stage, point.begin, point.support = stage, used[SUPPORTS], support
    point.itself = new_successor(store, stage, int64(0), int64(0))
    point.column = _new_column(columns, matrix, used, store.needed, int64(POINT_COLUMNS))
    for k in range(support):
        s, p = b.state[k], b.probability[k] / total
        store.point_state[point.begin + k], store.point_probability[point.begin + k] = s, p
        columns[cell(matrix, s, point.column)] = p
    columns[cell(matrix, states + INDEX, point.column)] = i
    columns[cell(matrix, states + SPARE, point.column)] = support
    for a in range(len(b.drop)):
        store.q[i, a], store.first_tau[i, a] = np.inf, -1
    used[POINTS], used[SUPPORTS] = i + 1, used[SUPPORTS] + support
    return i


@lean
def _new_column(array: Any, matrix: Any, used: Ints, needed: Ints, pool: int) -> int:
    """Add a column. A matrix that is full moves to the end of its pool, with twice the room."""
    if matrix.columns == matrix.capacity:
        move(array, matrix, used[pool], 2 * matrix.capacity + 8)
        used[pool] += matrix.rows * matrix.capacity
        needed[pool] = max(needed[pool], matrix.rows * (2 * matrix.capacity + 8))
    matrix.columns += 1
    return matrix.columns - 1  # type: ignore[no-any-return]


@inline
def move(array: Any, matrix: Any, begin: int, capacity: int) -> None:
    """Put a matrix where it overwrites nothing that it has yet to read, with zeros to spare."""
    for row in range(matrix.rows):
        for column in range(capacity):
            entry = array[cell(matrix, row, column)] if column < matrix.columns else 0
            array[np.uint64(begin + row * capacity + column)] = entry
    matrix.begin, matrix.capacity = begin, capacity
