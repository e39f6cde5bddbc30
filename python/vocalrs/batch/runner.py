"""Runs a task over many items, on threads or on a Dask cluster, and yields results in order."""

import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import batched, chain, groupby, islice
from typing import Any

from .. import _core
from .._base import checks
from ..errors import OptionError, VocalrsError, buffered_warnings, warn

# A `dask.distributed.Client`, or the address of a scheduler.
Scheduler = Any

# Items are submitted in chunks of about this duration, to amortise the scheduling overhead.
_THREAD_CHUNK_S = 0.05
_CLUSTER_CHUNK_S = 0.25
_MAX_CHUNK_SIZE = 256
_GROUP_SIZE = 128
# Finished chunks wait for earlier ones, so limiting the pending chunks bounds the memory.
_MAX_CHUNKS_PER_WORKER = 4
_CONNECT_TIMEOUT_S = 15


@dataclass(frozen=True)
class GroupedTask[Item, Result]:
    """A task with a faster path for several items.

    `run_group` returns `None` for each item that must be passed to `run_item` instead.
    """

    run_item: Callable[[Item, int], Result]
    run_group: Callable[[Sequence[Item]], Sequence[Result | None]]

    def __call__(self, item: Item, thread_count: int) -> Result:
        return self.run_item(item, thread_count)


def run_batch[Item, Result](
    task: Callable[[Item, int], Result],
    items: Iterable[Item],
    jobs: int | None,
    scheduler: Scheduler = None,
    is_large: Callable[[Item], bool] | None = None,
    max_chunk_size: int = _MAX_CHUNK_SIZE,
) -> Generator[Result | VocalrsError]:
    """Yield `task(item, thread_count)` for each item in order, or the `VocalrsError` it raised.

    Items normally run in parallel with one thread each. Without a scheduler, an item for which
    `is_large` is true runs alone with all threads.
    """
    thread_count, items = checks.resolve_thread_count(jobs), iter(items)
    if is_large and scheduler is None:
        for are_large, group in groupby(items, is_large):
            if are_large:
                yield from (_run_item(task, item, thread_count) for item in group)
            else:
                yield from run_batch(task, group, jobs)
        return

    head = list(islice(items, 2))
    if scheduler is None and (thread_count == 1 or len(head) < 2):
        chunk_size = _GROUP_SIZE if isinstance(task, GroupedTask) else 1
        for item_group in batched(chain(head, items), chunk_size, strict=False):
            yield from _run_items(task, item_group, thread_count)
        return

    with (
        _open_thread_pool(thread_count) if scheduler is None else _open_cluster(scheduler) as (
            submit,
            count_workers,
        )
    ):
        target_s = _THREAD_CHUNK_S if scheduler is None else _CLUSTER_CHUNK_S
        run_chunk = partial(_run_chunk, task, _core.__version__)
        pending, chunk_size = deque(submit(run_chunk, [item]) for item in head), 1
        while pending:
            while len(pending) < _MAX_CHUNKS_PER_WORKER * count_workers() and (
                chunk := list(islice(items, chunk_size))
            ):
                pending.append(submit(run_chunk, chunk))
            results, notes, elapsed_s = pending.popleft()()
            chunk_size = max(
                1,
                min(
                    int(target_s * len(results) / (elapsed_s + 1e-6)),
                    2 * chunk_size,
                    max_chunk_size,
                ),
            )
            for note in notes:
                warn(note)
            yield from results


def map_parallel[Item, Result](
    task: Callable[[Item], Result], items: Iterable[Item], jobs: int | None
) -> Iterator[Result]:
    """Yield `task(item)` in order, buffering few results. The first error is raised."""
    with closing(run_batch(lambda item, _: task(item), items, jobs, max_chunk_size=1)) as results:
        for result in results:
            if isinstance(result, VocalrsError):
                raise result
            yield result


def _run_items[Item, Result](
    task: Callable[[Item, int], Result], items: Sequence[Item], thread_count: int
) -> Iterator[Result | VocalrsError]:
    group_results = (
        task.run_group(items)
        if isinstance(task, GroupedTask) and thread_count == 1
        else [None] * len(items)
    )
    for item, result in zip(items, group_results, strict=True):
        yield _run_item(task, item, thread_count) if result is None else result


def _run_item[Item, Result](
    task: Callable[[Item, int], Result], item: Item, thread_count: int
) -> Result | VocalrsError:
    try:
        return task(item, thread_count)
    except VocalrsError as error:
        # Copy the error without its traceback, which would keep the item's audio in memory.
        return type(error)(*error.args)


def _run_chunk[Item, Result](
    task: Callable[[Item, int], Result], version: str, chunk: list[Item]
) -> tuple[list[Result | VocalrsError], list[str], float]:
    """Run on a worker. Return the results, their warnings and the elapsed seconds."""
    if version != _core.__version__:
        raise OptionError(
            f"a worker has vocalrs {_core.__version__}; install {version} on all of them"
        )
    start, token = time.perf_counter(), buffered_warnings.set(notes := list[str]())
    try:
        return list(_run_items(task, chunk, 1)), notes, time.perf_counter() - start
    finally:
        buffered_warnings.reset(token)


# (submit, count_workers). `submit(function, chunk)` returns a function that waits for the result.
_Pool = tuple[Callable[[Any, list[Any]], Callable[[], Any]], Callable[[], int]]


@contextmanager
def _open_thread_pool(thread_count: int) -> Iterator[_Pool]:
    executor = ThreadPoolExecutor(thread_count, "vocalrs")
    try:
        yield (
            lambda run_chunk, chunk: executor.submit(run_chunk, chunk).result,
            lambda: thread_count,
        )
    finally:
        # Ctrl-C must not wait for the chunks in flight.
        executor.shutdown(wait=False, cancel_futures=True)


@contextmanager
def _open_cluster(scheduler: Scheduler) -> Iterator[_Pool]:
    try:
        import distributed
    except ImportError as error:
        raise OptionError(
            "a scheduler needs Dask; install vocalrs with its extra: [cluster]"
        ) from error

    def submit(run_chunk: Any, chunk: list[Any]) -> Callable[[], Any]:
        # `partial` stops Dask from interpreting the items as its own keys and tasks.
        future = client.submit(partial(run_chunk, chunk), pure=False)

        def wait() -> Any:
            try:
                return future.result()
            except distributed.KilledWorker:
                cause = "workers kept dying on this item or its neighbours; give them more memory"
                return [VocalrsError(cause)] * len(chunk), [], 1.0
            except (distributed.CancelledError, OSError) as error:
                raise VocalrsError(
                    "lost the Dask scheduler; restart it and run this again"
                ) from error

        return wait

    worker_count, last_query_time = 1, -float("inf")

    def count_workers() -> int:
        # The worker count can change, but querying it for each chunk would be slow.
        nonlocal worker_count, last_query_time
        if time.monotonic() - last_query_time > 2:
            worker_count, last_query_time = (
                max(sum(client.nthreads().values()), 1),
                time.monotonic(),
            )
        return worker_count

    with ExitStack() as stack:
        client: Any = scheduler
        if not isinstance(scheduler, distributed.Client):
            try:
                connect: Any = distributed.Client
                client = stack.enter_context(
                    connect(scheduler, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
                )
            except (OSError, ValueError, TypeError) as error:
                raise OptionError(
                    f"cannot reach a Dask scheduler at {scheduler!r}: {error}"
                ) from error
        yield submit, count_workers
