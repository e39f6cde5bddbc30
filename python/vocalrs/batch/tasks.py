"""Batches that fail unless every task succeeds."""

from collections.abc import Callable, Sequence

from .._base.units import format_count, format_list
from ..calls import Call
from ..errors import AudioError, OptionError, VocalrsError
from .progress import report_progress
from .runner import run_batch

_MAX_CALLS_PER_CHUNK = 64
_MIN_CHUNK_COUNT = 16


def split_into_chunks(calls: Sequence[Call]) -> list[list[Call]]:
    """Split into chunks of consecutive calls, since a recording is read fastest sequentially."""
    chunk_size = min(len(calls) // _MIN_CHUNK_COUNT + 1, _MAX_CALLS_PER_CHUNK)
    return [list(calls[i : i + chunk_size]) for i in range(0, len(calls), chunk_size)]


def collect_results[Item, Result](
    task: Callable[[Item, int], Result],
    items: Sequence[Item],
    jobs: int | None,
    progress: bool | None = False,
    call_count: int = 0,
) -> list[Result]:
    """Return every result, or raise one error that lists every failure."""
    results = list(
        report_progress(run_batch(task, items, jobs), len(items), progress, call_count=call_count)
    )
    errors = [result for result in results if isinstance(result, VocalrsError)]
    if errors and isinstance(errors[0], OptionError):
        raise errors[0]
    raise_if_problems(list(dict.fromkeys(map(str, errors))))
    return [result for result in results if not isinstance(result, VocalrsError)]


def raise_if_problems(problems: Sequence[str]) -> None:
    """Raise an `AudioError` that lists any `problems`, as skipping calls would bias results."""
    if problems:
        raise AudioError(
            f"{format_count(len(problems), 'problem')} to fix or filter out"
            f" first:{format_list(problems)}"
        )
