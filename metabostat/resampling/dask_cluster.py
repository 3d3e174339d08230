"""Run tasks on a Dask cluster, so that a job outlives any of its workers.

Tasks go straight to the Dask client. joblib's own dispatcher scatters data, which is lost with the last worker that
holds it, and it never returns from a task that keeps killing its worker.
"""

import pickle
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from joblib.parallel import get_active_backend

from metabostat.core.errors import InputError, MetabostatWarning

if TYPE_CHECKING:
    from distributed import Client, Future

Task = TypeVar("Task")
Value = TypeVar("Value")

# Tasks submitted ahead of the one awaited: enough to fill a large cluster, and a bound on the results that it holds.
AHEAD = 2000

_client: ContextVar["Client | None"] = ContextVar("dask_client", default=None)


@contextmanager
def cluster(scheduler: "str | Client") -> Iterator[None]:
    """Run resampling inside this block on a Dask cluster, given its address or a `Client`.

    Returns:
        A context manager. Results inside it equal those of a local run.

    Examples:
        >>> import metabostat as ms
        >>> from distributed import Client
        >>> study = ms.datasets.simulate_study(n_features=20)
        >>> local = {"host": "127.0.0.1", "protocol": "tcp", "processes": False, "dashboard_address": None}
        >>> with Client(n_workers=1, threads_per_worker=1, **local) as client, ms.cluster(client):
        ...     result = ms.compare_methods(study, "group", arms=["opls_uv"], n_permutations=19, n_repeats=1)
        >>> result.evidence
        True
    """
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError('A cluster needs Dask. Install the "cluster" extra: pip install ".[cluster]".') from error
    try:
        client = scheduler if isinstance(scheduler, Client) else Client(scheduler, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(f'No Dask scheduler answers at "{scheduler}": {error}') from error
    token = _client.set(client)
    try:
        if not client.nthreads():
            message = "The Dask cluster has no workers yet. Resampling will wait for one."
            warnings.warn(message, MetabostatWarning, stacklevel=3)
        yield
    finally:
        _client.reset(token)
        if client is not scheduler:
            client.close()


def active_client() -> "Client | None":
    """The client of the enclosing `cluster` block or of joblib's Dask backend, or None."""
    return _client.get() or getattr(get_active_backend()[0], "client", None)


class _Parcel:
    """A pickled function with its data. It travels as bytes, and each worker opens it once."""

    def __init__(self, payload: bytes) -> None:
        self.payload = payload

    def __reduce__(self) -> tuple[type, tuple[bytes]]:
        return _Parcel, (self.payload,)

    @cached_property
    def job(self) -> Callable:
        return pickle.loads(self.payload)

    def run(self, task: object) -> object:
        return self.job(task)


def on_cluster(client: "Client", job: Callable[[Task], Value], tasks: Sequence[Task]) -> Iterator[Value]:
    """Yield `job(task)` for each task, in order. Tasks not yet run are withdrawn if the caller stops early."""
    from distributed.protocol.pickle import dumps

    # The parcel is itself the result of a task, so the scheduler can make it again when every copy is gone.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        parcel = client.submit(_Parcel, dumps(job), pure=False)
    pending: deque[Future] = deque()
    try:
        # If this is itself a task of joblib's on that cluster, it gives up its worker's thread while it waits.
        with get_active_backend()[0].retrieval_context():
            for done in range(len(tasks)):
                for task in tasks[done + len(pending) : done + AHEAD]:
                    pending.append(client.submit(_Parcel.run, parcel, task, pure=False, fifo_timeout="0ms"))
                yield pending[0].result()
                pending.popleft().release()
    finally:
        for future in (*pending, parcel):
            future.release()
