"""Long jobs, which run on a background thread, report progress and can be cancelled."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from bokeh.document import Document

import vocalrs

from ..._base.checks import resolve_thread_count
from ..._base.options.configs import AudioConfig
from ...audio import Stream
from ...batch.progress import progress_callback
from ...detection import CallDetector
from ...errors import buffered_warnings, warn
from .status_bar import StatusBar
from .style import create_button

_POLL_INTERVAL_MS = 100


class _Cancelled(BaseException):
    """Derives from `BaseException`, so that no `except Exception` in a job suppresses it."""


class JobRunner:
    def __init__(self, document: Document, status: StatusBar) -> None:
        self._document, self._status = document, status
        self._progress_fraction, self._cancel_event = 0.0, threading.Event()
        self.cancel_button = create_button(
            "Cancel", self._cancel_event.set, visible=False, button_type="warning"
        )

    def start_job[Result](
        self, description: str, job: Callable[[], Result], on_result: Callable[[Result], None]
    ) -> None:
        """Run `job` on a new thread, then pass its result to `on_result` on the page's thread."""
        if self.cancel_button.visible:
            raise vocalrs.OptionError("another job is running; wait for it, or cancel it")
        self._cancel_event.clear()
        self._progress_fraction, self.cancel_button.visible = 0.0, True
        result, notes = Future[Result](), list[str]()

        def run_job() -> None:
            progress_callback.set(self._update_progress)
            buffered_warnings.set(notes)
            try:
                result.set_result(job())
            except BaseException as error:
                result.set_exception(error)

        def poll_job() -> None:
            if not result.done():
                self._status.show_message(f"{description}… {self._progress_fraction:.0%}")
                self._document.add_timeout_callback(
                    lambda: self._status.run_action(poll_job), _POLL_INTERVAL_MS
                )
                return
            self.cancel_button.visible = False
            if isinstance(result.exception(), _Cancelled):
                self._status.show_message("Cancelled")
                return
            on_result(result.result())
            for note in notes:
                warn(note)

        threading.Thread(target=run_job, daemon=True).start()
        poll_job()

    def detect_calls(self, detector: CallDetector, recording: vocalrs.Call) -> list[vocalrs.Call]:
        """Detect calls within a job, and report the fraction of `recording` that has been read."""
        report_progress = self._update_progress

        class ProgressStream(Stream):
            def read_native(self, first: int, last: int) -> Any:
                report_progress(first / self.length if self is stream else 0)
                return super().read_native(first, last)

            def read_channels(self, first: int, last: int) -> Any:
                report_progress(first / self.length if self is stream else 0)
                return super().read_channels(first, last)

        stream = ProgressStream(recording, None, AudioConfig(), detector.searches_all_channels)
        return detector.detect_in_stream(stream, resolve_thread_count(None))

    def _update_progress(self, fraction: float) -> None:
        """Raises `_Cancelled` once the user has cancelled the job."""
        self._progress_fraction = max(fraction, self._progress_fraction)
        if self._cancel_event.is_set():
            raise _Cancelled
