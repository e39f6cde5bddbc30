"""One run of a batch function: its threads or cluster, progress, failures and journal."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import lru_cache
from itertools import tee
from pathlib import Path
from typing import Any

from .._base.files import describe_os_error
from .._base.locking import lock_output
from .._base.options.configs import BatchConfig
from .._base.units import format_count, format_list
from .._core import __version__
from ..calls import Call
from ..errors import FileError, VocalrsError
from .journal import FORMAT_VERSION, Journal
from .progress import report_progress
from .runner import run_batch

_LARGE_FILE_BYTES = 1 << 27


class Job:
    """Runs tasks with one `BatchConfig`, and collects their distinct errors in `failures`."""

    def __init__(self, config: BatchConfig) -> None:
        self.config, self.failures = config, dict[str, VocalrsError]()
        self._journal: Journal | None = None
        self._dependency_key = ""

    def map[Item, Result](
        self,
        task: Callable[[Item, int], Result],
        items: Sequence[Item],
        is_large: Callable[[Item], bool] | None = None,
        is_serialisable: bool = True,
        call_count: int = 0,
    ) -> Iterator[Result | VocalrsError]:
        """Yield each item's result, or its error, in order.

        See `run_batch` for `task` and `is_large`, and `report_progress` for `call_count`.
        Results
        are journalled only with `is_serialisable`, which means that they are valid JSON.
        """

        def run_items(items: Iterable[Item]) -> Any:
            return run_batch(task, items, self.config.jobs, self.config.scheduler, is_large)

        is_journalled = is_serialisable and self._journal
        results, reused_count = (
            self._resume_from_journal(run_items, items) if is_journalled else (run_items(items), 0)
        )
        for result in report_progress(
            results, len(items), self.config.progress, reused_count, call_count
        ):
            if isinstance(result, VocalrsError):
                self.record_failure(result)
            yield result

    def record_failure(self, error: VocalrsError) -> None:
        """Record `error`, and pass it to `on_error` unless an equal message was recorded."""
        if self.failures.setdefault(str(error), error) is error and self.config.on_error:
            self.config.on_error(error)

    def raise_failures(self) -> None:
        """Raise the recorded failures as one error, unless `on_error` has handled them."""
        if self.failures and self.config.on_error is None:
            first, *others = self.failures.values()
            summary = f"{format_count(len(self.failures), 'problem')}; pass on_error to continue:"
            raise type(first)(summary + format_list(list(self.failures))) if others else first

    @contextmanager
    def resumable(self, *dependencies: object) -> Iterator[None]:
        """Journal the results beside `config.output`, if it is set, until the context succeeds.

        `dependencies` is everything besides its item that a result depends on.
        """
        if self.config.output is None:
            yield
            return
        path = Path(self.config.output).resolve()
        self._dependency_key = json.dumps(
            [FORMAT_VERSION, __version__, *dependencies], sort_keys=True
        )
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with lock_output(path):
                with closing(Journal(path.with_name(f".{path.name}.journal"))) as self._journal:
                    yield
                self._journal.path.unlink()
        except OSError as error:
            raise FileError(
                f"cannot write {self.config.output}: {describe_os_error(error)}; a rerun resumes"
                " from here"
            ) from error

    def _resume_from_journal(
        self, run_items: Any, items: Sequence[Any]
    ) -> tuple[Iterator[Any], int]:
        """Return the results and the count reused from the journal. Errors are not journalled."""
        journal, read_state = self._journal, lru_cache(maxsize=64)(_read_file_state)
        assert journal

        def compute_key(item: Path | Call) -> bytes:
            text = ascii((self._dependency_key, item, read_state(get_item_path(item))))
            return hashlib.blake2b(text.encode(), digest_size=16).hexdigest().encode()

        def iter_results() -> Iterator[Any]:
            # A key is computed before its item is read, so a file that changes during the task is
            # processed again on resume.
            to_submit, to_yield = tee((item, compute_key(item)) for item in items)
            with closing(
                run_items(item for item, item_key in to_submit if item_key not in journal)
            ) as new_results:
                for _, item_key in to_yield:
                    result = journal[item_key] if item_key in journal else next(new_results)
                    if item_key not in journal and not isinstance(result, VocalrsError):
                        journal.add(item_key, result)
                    yield result

        is_rerun = journal.path.stat().st_size
        reused_count = sum(compute_key(item) in journal for item in items) if is_rerun else 0
        return iter_results(), reused_count


def get_item_path(item: Path | Call) -> Path:
    return item.file if isinstance(item, Call) else item


def is_large_recording(item: Path | Call) -> bool:
    """Whether the item's file is split across all threads, instead of running on one."""
    return (_read_file_state(get_item_path(item)) or (0,))[0] > _LARGE_FILE_BYTES


def _read_file_state(path: Path) -> tuple[int, ...]:
    """Return (size, mtime, ctime). ctime detects a replacement with the same size and mtime."""
    try:
        status = path.stat()
    except OSError, ValueError:
        return ()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns
