"""One worker's part in a fit: the ordinary training loop, with peers."""

import pickle
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from distributed import get_worker, secede

from gpuboost import params as parameters
from gpuboost.backend import nccl
from gpuboost.backend.peers import Peers
from gpuboost.booster import Booster
from gpuboost.callback import TrainingCallback
from gpuboost.dask.butterfly import Butterfly
from gpuboost.dask.links import WATCH_SECONDS, Links, Stopped
from gpuboost.dask.reports import DONE, Report, Reporter
from gpuboost.dask.shares import Layout, Share
from gpuboost.devices import open_backend
from gpuboost.history import EvalsLog

# Takes the parameters, each matrix's arguments, the callbacks and a history to fill.
Train = Callable[[dict[str, Any], list[dict[str, Any]], list[TrainingCallback], EvalsLog], Booster]

KEEPERS = 2  # so many ranks send their finished rounds when stopped, as one may be what was lost


@dataclass(frozen=True)
class Job:
    """What all the workers of a fit are told."""

    name: str
    roster: Mapping[str, str]  # by rank, each worker's address and its `local_directory`
    train: Train
    params: dict[str, Any]
    callbacks: list[TrainingCallback]
    intervals: list[int]  # of the checkpoints


def take_part(pickled_job: bytes, shares: Sequence[Share]) -> None:
    """The task. It reports to the client, and raises only an error of its own."""
    job: Job = pickle.loads(pickled_job)
    worker = get_worker()
    if job.roster[worker.address] != worker.local_directory:
        return  # a new process has the address of a lost one, and Dask has given it the task
    secede()  # or two fits could each hold a thread that the other waits for
    history: EvalsLog = {}
    with Links(job.name, list(job.roster)) as links:

        def send(report: Report) -> None:
            links.tell_client(pickle.dumps(report))

        reporter = Reporter(send, job.intervals)
        try:
            booster = _train(job, shares, links, send, reporter, history)
        except (Stopped, nccl.Broken) as stop:
            finished = vars(stop).get("booster") if links.rank < KEEPERS else None
            with suppress(KeyError, OSError):  # the client may not have waited
                send(Report(rank=links.rank, ending=str(stop), booster=finished, history=history))
        except Exception as error:
            error.add_note(_origin(worker.address, shares[0][0]))
            raise
        else:
            if links.rank == 0:
                send(Report(reporter.unsent, ending=DONE, booster=booster, history=history))


def _train(
    job: Job,
    shares: Sequence[Share],
    links: Links,
    send: Callable[[Report], None],
    reporter: Reporter,
    history: EvalsLog,
) -> Booster:
    chosen, peers = parameters.with_defaults(job.params), Butterfly(links)
    n_threads = chosen["n_jobs"] if chosen["n_jobs"] > 0 else links.worker.state.nthreads
    with _turn(links, peers), nccl.Team(peers) as team:
        links.on_break = team.abort
        matrices = [layout.arguments(pieces, team) for layout, pieces in shares]
        with open_backend(chosen["device"], n_threads, matrices[0]["data"].device) as backend:
            if (advice := team.join(backend.device)) and links.rank == 0:
                send(Report(warning=advice))
        callbacks = [] if links.rank else [*job.callbacks, reporter]
        booster = job.train(job.params | {"n_jobs": n_threads}, matrices, callbacks, history)
        peers.gather(None)  # so that nobody hangs up on a sum that is still on its way
        return booster


@contextmanager
def _turn(links: Links, peers: Peers) -> Iterator[None]:
    """Fits take their workers in the order of the addresses, so they never wait in a circle."""
    with ExitStack() as held:
        for rank in range(peers.size):
            if rank == peers.rank:
                while not links.door.turn.acquire(timeout=WATCH_SECONDS):
                    links.check()
                held.callback(links.door.turn.release)
            peers.gather(None)
        yield


def _origin(address: str, layout: Layout) -> str:
    runs = [f"{first:,} to {first + count - 1:,}" for first, count in layout.runs]
    listed = ", ".join(runs[:5]) + ", ..." * bool(runs[5:])
    return (
        f"Raised on the worker {address}, which numbers its own rows from 0. "
        f"Of the training data, it has rows {listed}."
    )
