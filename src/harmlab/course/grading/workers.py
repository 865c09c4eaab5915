"""Where submissions run: on this machine's cores, or on a Dask cluster. Either way it is one executor."""

from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from importlib.util import find_spec

import nbformat

from harmlab.course.grading.execute import Limits, execute
from harmlab.errors import HarmlabError


@contextmanager
def workers(jobs: int, cluster: str | None) -> Iterator[Executor]:
    """Threads are enough, since each submission has a kernel process of its own."""
    if not cluster:
        pool = ThreadPoolExecutor(jobs)
        try:
            yield pool
        finally:
            pool.shutdown(cancel_futures=True)
        return
    if not find_spec("distributed"):
        raise HarmlabError('--cluster needs Dask. In the checkout, run: pip install ".[cluster]"')
    from distributed import Client

    try:
        client = Client(cluster, timeout=10, set_as_default=False)
    except (OSError, ValueError):
        raise HarmlabError(f"No Dask scheduler answers at {cluster}. Start one with `dask scheduler`.") from None
    with client:
        yield client.get_executor(pure=False)


def run_notebook(text: str, limits: Limits) -> str:
    """A worker's whole job: a notebook comes in as text, and goes back with its outputs."""
    return nbformat.writes(execute(nbformat.reads(text, 4), limits))
