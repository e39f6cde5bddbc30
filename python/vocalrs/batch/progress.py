"""Progress and time left, on standard error."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from datetime import timedelta

_TERMINAL_INTERVAL_S = 0.2
_LOG_INTERVAL_S = 10.0

# A web page sets this callback to receive the completed fraction. It may raise to cancel the job.
progress_callback: ContextVar[Callable[[float], None] | None] = ContextVar("watcher", default=None)


def report_progress[Result](
    results: Iterable[Result],
    total: int,
    is_enabled: bool | None,
    reused_count: int = 0,
    call_count: int = 0,
) -> Iterator[Result]:
    """Yield `results`, and report progress towards `total` of them.

    Args:
        is_enabled: `None` reports only if standard error is a terminal.
        reused_count: How many results come from a journal. The time estimate excludes them.
        call_count: If each result covers an equal part of this many calls, calls are counted.
    """
    if callback := progress_callback.get():
        for done_count, result in enumerate(results, 1):
            callback(done_count / total)
            yield result
        return
    is_terminal = sys.stderr is not None and sys.stderr.isatty()
    if total < 2 or not (is_terminal if is_enabled is None else is_enabled):
        yield from results
        return
    if reused_count:
        print(f"Resuming: {reused_count:,} of {total:,} are already done", file=sys.stderr)
    start = last_report = time.monotonic()
    for done_count, result in enumerate(results, 1):
        yield result
        now = time.monotonic()
        if done_count == total or now - last_report > (
            _TERMINAL_INTERVAL_S if is_terminal else _LOG_INTERVAL_S
        ):
            remaining = timedelta(
                seconds=round(
                    (now - start) * (total - done_count) / max(done_count - reused_count, 1)
                )
            )
            # A carriage return lets the next message overwrite the progress line.
            end = "\r" if is_terminal and done_count < total else "\n"
            displayed_total = call_count or total
            displayed_done = done_count * displayed_total // total
            line = f"{displayed_done:,} of {displayed_total:,} done, {remaining} left"
            print(
                line.ljust(40 * is_terminal),
                end=end,
                file=sys.stderr,
                flush=True,
            )
            last_report = now
