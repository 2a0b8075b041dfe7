"""Works out what training will need before it allocates anything, and so where its bins go."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from gpuboost.backend import Backend
from gpuboost.backend.cpu import CpuBackend, thread_count
from gpuboost.backend.memory import require_host
from gpuboost.backend.rehearsal import Rehearsal
from gpuboost.data.pages import Layout
from gpuboost.room import Room, crowds
from gpuboost.training.plan import Plan


@contextmanager
def room_for(backend: Backend, plans: Sequence[Plan], share_bins: bool = True) -> Iterator[Room]:
    """For fits that run side by side. Raises if they would not fit in any layout."""
    plan, matrices = plans[0], {matrix for each in plans for matrix in each.matrices}
    params, device = plan.params, backend.device
    if params["memory_limit"]:
        backend.limit = params["memory_limit"] - sum(each.held_on(device) for each in matrices)
    free = min(backend.limit, backend.free_bytes())
    if not any(plan.peers.gather(free < math.inf)):  # a rehearsal needs every worker
        yield Room(backend)
        return

    fixed = growing = 0
    for each in plans:
        whole, part, blank = Rehearsal(backend), Rehearsal(backend), Rehearsal(backend)
        boosting = each.rehearse(Room(whole, blank))
        boosting.set_up_growth(part, Layout(blank))
        fixed, growing = fixed + whole.held - part.held, growing + part.held
    table, rest = plan.matrices[0].table, free - fixed - len(plans) * backend.pool_bytes
    if not (plan.may_be_sparse or crowds(rest, table, plan.max_bin, boosting.n_outputs, growing)):
        yield Room(backend)
        return

    trial = Room(backend, blank, free, fixed, len(plans), share_bins)
    trial.choose(boosting.set_up_growth, boosting.walked[0][0])
    require_host(sum(each.bytes_to_bin() for each in matrices), "The bins")
    with CpuBackend(thread_count(params["n_jobs"])) as host:
        yield Room(backend, host, free, fixed, len(plans), share_bins)
