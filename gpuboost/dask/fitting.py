"""The client's part in a fit: it starts a task on each worker, and watches until the end."""

import pickle
import threading
import time
import uuid
import warnings
from collections.abc import Mapping
from contextlib import closing, nullcontext, suppress
from typing import Any, cast

import dask
from dask.utils import parse_timedelta
from distributed import Client, Future, KilledWorker, Queue
from distributed.protocol.pickle import dumps

from gpuboost import params as parameters
from gpuboost.booster import Booster
from gpuboost.dask.links import Door, WorkerLost
from gpuboost.dask.matrix import DaskDMatrix
from gpuboost.dask.member import Job, Train, take_part
from gpuboost.dask.reports import DONE, Audience, Report
from gpuboost.history import EvalsLog
from gpuboost.training.rounds import rescue
from gpuboost.training.signals import unwinding_on_sigterm

_ROWS_PER_WORKER, _CELLS_PER_WORKER = 2**17, 2**26
_POLL_SECONDS = 0.25
_LAST_WORD_SECONDS = 3  # for the workers to send the finished rounds of a fit that has failed
_WAY_OUT = "To resume, pass the latest checkpoint as xgb_model."


def fit(
    client: Client,
    train: Train,
    params: dict[str, Any],
    matrices: Mapping[str, DaskDMatrix],
    audience: Audience,
    history: EvalsLog,
) -> Booster:
    """Calls `train` on each worker. Matrices go by what errors call them, and the first trains."""
    for what, matrix in matrices.items():
        if not matrix.num_row():
            raise ValueError(f"{what} has no rows.")
    workers = _running_workers(client)
    threads = _threads_to_use(workers, max(map(_most_workers, matrices.values())))
    training, *others = matrices.values()
    runs = {address: each for address, each in training.divide(threads).items() if each}
    divisions = [runs, *(each.divide({k: threads[k] for k in runs}) for each in others)]
    roster = {address: workers[address]["local_directory"] for address in runs}
    intervals = [each.interval for each in audience.checkpoints]
    job = Job(f"gpuboost-{uuid.uuid4().hex}", roster, train, params, audience.others, intervals)
    pickled_job = dumps(job)

    with (
        unwinding_on_sigterm() if audience.checkpoints else nullcontext(),
        closing(Queue(job.name, client)) as queue,
        audience.bar,
    ):
        watch = _Watch(client, queue, roster, audience, history)
        try:
            doors = [watch.submit(Door.open, workers=[address]) for address in roster]
            told = watch.submit(_once_ready, pickled_job, doors, workers=list(roster))
            for address in roster:
                pairs = zip(matrices.values(), divisions, strict=True)
                shares = [
                    matrix.share(division[address], watch.submit) for matrix, division in pairs
                ]
                watch.submit(take_part, told, shares, workers=[address])
            booster = watch.until_done()
        except BaseException as error:
            if (finished := watch.stop(error)) is not None:
                rescue(finished, error, audience.checkpoints)
            raise
        finally:
            watch.release()
    booster.set_param({name: params[name] for name in params.keys() - parameters.IN_MODEL})
    return booster


def _once_ready(pickled_job: bytes, doors: object) -> bytes:
    return pickled_job


def describe_workers(client: Client) -> dict[str, dict[str, Any]]:
    """`Client.scheduler_info` may list only a few."""
    return dict(client.sync(client.scheduler.identity, n_workers=-1)["workers"])


def _running_workers(client: Client) -> dict[str, dict[str, Any]]:
    workers = describe_workers(client)
    if running := {k: each for k, each in workers.items() if each["status"] == "running"}:
        return running
    raise RuntimeError(
        f"None of the cluster's {len(workers)} workers is running. "
        "If they are still starting, call client.wait_for_workers."
    )


def _most_workers(matrix: DaskDMatrix) -> int:
    """Few rows take less time to sum than their histograms to send. Many cells need the memory."""
    least_rows = max(1, int(dask.config.get("gpuboost.rows-per-worker", _ROWS_PER_WORKER)))
    return max(1, matrix.num_row() // least_rows, matrix.X.n_cells // _CELLS_PER_WORKER)


def _threads_to_use(workers: Mapping[str, Any], count: int) -> dict[str, int]:
    """By address, of the largest so many workers."""
    chosen = sorted(workers, key=lambda address: (-workers[address]["nthreads"], address))[:count]
    return {address: workers[address]["nthreads"] for address in sorted(chosen)}


class _Watch:
    """Talks only to the scheduler, so that no worker can make it wait."""

    def __init__(
        self,
        client: Client,
        queue: Queue,
        roster: Mapping[str, str],
        audience: Audience,
        history: EvalsLog,
    ) -> None:
        self._client, self._queue, self._roster = client, queue, roster
        self._audience, self._history = audience, history
        self._tasks: list[Future] = []
        self._wakeup = threading.Event()
        self._endings: dict[int, Report] = {}  # by rank
        self._keeper = 0  # the rank whose model counts
        self._heartbeats: dict[str, tuple[float, float]] = {}  # by its clock, and by ours
        self._patience = parse_timedelta(dask.config.get("gpuboost.worker-timeout", "30s"))

    def submit(self, *call: Any, workers: list[str] | None = None) -> Future:
        task = self._client.submit(*call, workers=workers, pure=False, retries=0)
        task.add_done_callback(lambda _, wakeup=self._wakeup: wakeup.set())
        self._tasks.append(task)
        return task

    def until_done(self) -> Booster:
        while True:
            self._wakeup.wait(_POLL_SECONDS)
            self._wakeup.clear()
            have_ended = all(task.done() for task in self._tasks)
            self._read_reports()
            if 0 in self._endings and self._endings[0].ending == DONE:
                return cast(Booster, self._endings[0].booster)
            self._check_workers()
            self._check_tasks()
            if have_ended:
                reason = next((each.ending for each in self._endings.values()), "no report")
                raise WorkerLost(f"The workers lost touch during the fit ({reason}). {_WAY_OUT}")

    def _read_reports(self) -> None:
        for report in map(pickle.loads, self._queue.get(batch=True)):
            if report.warning:
                warnings.warn(report.warning, RuntimeWarning, stacklevel=5)
            self._audience.hear(report)
            if report.ending:
                self._endings[report.rank] = report
                self._history.update(report.history)

    def _check_workers(self) -> None:
        workers = describe_workers(self._client)
        for rank, address in enumerate(self._roster):
            if fate := self._fate(address, workers.get(address)):
                self._keeper = int(rank == 0)
                raise WorkerLost(f"The worker {address} {fate}. {_WAY_OUT}")

    def _fate(self, address: str, worker: Mapping[str, Any] | None) -> str | None:
        """What has befallen it, if anything."""
        if worker is None or worker["local_directory"] != self._roster[address]:
            return "died during the fit. Its log may say why, such as a lack of memory"
        has_started = "long-running" in worker["metrics"].get("task_counts", ())
        is_stalled = worker["status"] == "paused" and not has_started
        beat, heard = self._heartbeats.setdefault(address, (0, time.monotonic()))
        if beat != worker["last_seen"] and not is_stalled:
            self._heartbeats[address] = worker["last_seen"], time.monotonic()
        elif time.monotonic() - heard > self._patience:
            symptom = "been paused for lack of memory" if is_stalled else "sent no heartbeat"
            return (
                f"has {symptom} for {self._patience:g} s. Restart it with client.restart_workers, "
                "or raise gpuboost.worker-timeout in Dask's configuration"
            )
        return None

    def _check_tasks(self) -> None:
        for task in self._tasks:
            if task.status == "cancelled":
                raise WorkerLost("The fit was cancelled, or some of its data was lost.")
            if task.status == "error":
                try:
                    task.result()
                except KilledWorker as error:
                    raise WorkerLost(f"A worker died during the fit. {_WAY_OUT}") from error

    def stop(self, error: BaseException) -> Booster | None:
        """Ends the fit on the workers, and returns the rounds that it had finished."""
        is_lost = isinstance(error, WorkerLost) or not isinstance(error, Exception)
        has_keeper = self._keeper < len(self._roster)
        deadline = time.monotonic() + _LAST_WORD_SECONDS * (is_lost and has_keeper)
        with suppress(Exception):  # the scheduler may be what has failed
            self._client.cancel(self._tasks)
            self._read_reports()
            while self._keeper not in self._endings and time.monotonic() < deadline:
                time.sleep(0.02)
                self._read_reports()
        kept = self._endings.get(self._keeper, Report())
        return vars(error).get("booster") if kept.booster is None else kept.booster

    def release(self) -> None:
        """An error's traceback would keep the tasks, and with them the data."""
        for task in self._tasks:
            task.release()
