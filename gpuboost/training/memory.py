"""Works out what training will need before it allocates anything, and so where its bins go."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from gpuboost.backend import Backend
from gpuboost.backend.cpu import CpuBackend, thread_count
from gpuboost.backend.memory import require_host
from gpuboost.backend.rehearsal import Rehearsal
from gpuboost.data.pages import Layout
from gpuboost.params import DEPTH_LIMIT
from gpuboost.room import Room, TightRoom, crowds
from gpuboost.training.plan import Plan

# More bytes than any fit has for a cell, a node, and a row in one tree or one metric's output.
_CELL_BYTES, _NODE_BYTES, _ROW_BYTES = 64, 512, 256
_OUTPUT_BYTES = 16  # the least for a row: its margin, g and h


@contextmanager
def room_for(backend: Backend, plans: Sequence[Plan], share_bins: bool = True) -> Iterator[Room]:
    """For fits that run side by side. Raises if they would not fit in any layout."""
    params, matrices = plans[0].params, {matrix for each in plans for matrix in each.matrices}
    if params["memory_limit"]:
        held = sum(each.held_on(backend.device) for each in matrices)
        backend.limit = params["memory_limit"] - held
    free = min(backend.limit, backend.free_bytes())
    fixed = _fixed_bytes_if_tight(backend, plans, free, share_bins)
    to_bin = sum(each.bytes_to_bin() for each in matrices)
    if backend.device == "cpu":
        require_host(to_bin + _least_bytes(plans, has_rows=fixed is None), "Training")
    elif fixed is not None:
        require_host(to_bin, "Training")
    if fixed is None:
        yield Room(backend)
        return
    with CpuBackend(thread_count(params["n_jobs"])) as host:
        yield TightRoom(backend, host, int(free), fixed, len(plans), share_bins)


def _fixed_bytes_if_tight(
    backend: Backend, plans: Sequence[Plan], free: float, share_bins: bool
) -> int | None:
    """What the fits need whatever their layout, or None if they have plenty of room."""
    plan = plans[0]
    is_tight = partial(
        crowds, table=plan.matrices[0].table, max_bin=plan.max_bin, n_outputs=plan.n_outputs
    )
    most = sum(_generous_bytes(each) + 3 * backend.pool_bytes for each in plans)
    if not any(plan.peers.gather(is_tight(free, nbytes=most))):  # a rehearsal needs every worker
        return None

    fixed = growing = 0
    for each in plans:
        whole, part, blank = Rehearsal(backend), Rehearsal(backend), Rehearsal(backend)
        boosting = each.rehearse(Room(whole, blank))
        boosting.set_up_growth(part, Layout(blank))
        fixed, growing = fixed + whole.held - part.held, growing + part.held
    rest = free - fixed - len(plans) * backend.pool_bytes
    if free == math.inf or not (plan.may_be_sparse or is_tight(rest, nbytes=growing)):
        return None

    bins = boosting.learners[0].bins
    if bins.values is None or fixed + bins.values.nbytes > free:  # or few columns may need sorting
        trial = TightRoom(backend, blank, int(free), fixed, len(plans), share_bins)
        trial.needs_pages(boosting.set_up_growth, bins)
    return fixed


def _generous_bytes(plan: Plan) -> int:
    """Spares most fits a rehearsal, which takes milliseconds."""
    n_rows = sum(matrix.shard.n_all_rows for matrix in plan.matrices)
    n_trees = plan.n_outputs * plan.params["num_parallel_tree"]
    n_nodes = n_trees * 2 ** ((plan.params["max_depth"] or DEPTH_LIMIT) + 1)
    row_bytes = _CELL_BYTES * plan.matrices[0].num_col()
    row_bytes += _ROW_BYTES * (n_trees + plan.n_outputs * plan.n_scores)
    return int(n_rows * row_bytes + n_nodes * _NODE_BYTES)


def _least_bytes(plans: Sequence[Plan], has_rows: bool) -> int:
    """Besides the bins by column. It `has_rows` if their second copy is sure to be made."""
    plan, matrix = plans[0], plans[0].matrices[0]
    by_row = has_rows * matrix.bytes_to_bin() * plan.params["colsample_bytree"]
    return int(by_row + len(plans) * matrix.num_row() * plan.n_outputs * _OUTPUT_BYTES)
