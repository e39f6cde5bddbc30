"""An estimate for each of many calls or recordings."""

from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Unpack

from ... import batch
from ..._base.options.common import RowsOutput
from ..._base.options.configs import BatchConfig, SourceConfig
from ..._base.options.declaring import document_options, resolve_options
from ...annotations.sources import Sources, resolve_sources
from ...calls import Call
from ...errors import VocalrsError
from .batch_job import SetEstimateOptions, SetJob
from .estimator import estimate_with_fallback
from .grouped_estimation import build_estimate_task
from .options import EstimateRequest
from .result import Estimate

_SETTINGS_COLUMNS = (
    "frame_length",
    "frame_overlap",
    "hop",
    "n_states",
    "band_low_hz",
    "band_high_hz",
)
_INTERVAL_COLUMNS = ("frame_length_low", "frame_length_high", "n_states_low", "n_states_high")
_COLUMNS = batch.build_table_header(("channel", *_SETTINGS_COLUMNS, "n_calls", *_INTERVAL_COLUMNS))


class ManyOptions(RowsOutput, SetEstimateOptions): ...


@document_options
def estimate_many(
    sources: Sources, **options: Unpack[ManyOptions]
) -> list[Estimate | VocalrsError]:
    """Estimate each source, in input order. A source that fails gives its `VocalrsError`.

    Args:
        sources: Calls, and paths of recordings, folders of recordings or tables.

    >>> import vocalrs
    >>> results = vocalrs.estimate_many(vocalrs.examples.finch_calls(0))
    >>> [estimate.n_calls for estimate in results[:3]]
    [1, 1, 1]
    """
    job, results = _create_job(sources, options), list[Estimate | VocalrsError]()
    task = build_estimate_task(job.request, estimate_with_fallback, _keep_estimate)
    estimates = job.map(task, job.items, is_serialisable=False)
    if job.config.output is None:
        return list(estimates)

    def generate_outcomes() -> Iterator[batch.Outcome]:
        for item, result in zip(job.items, estimates, strict=True):
            results.append(result)
            yield item, _build_rows(result) if isinstance(result, Estimate) else result

    deque(batch.stream_rows(job, generate_outcomes(), _COLUMNS, job.recorded_options), 0)
    return results


@document_options
def estimate_rows(sources: Sources, **options: Unpack[ManyOptions]) -> Iterator[batch.Row]:
    """As `estimate_many`, but yields each result's `to_dict()` as it is ready, and keeps none.

    A failure's row has its cause under `error`. With `output`, a rerun after a kill does only what
    is left.

    Args:
        sources: Calls, and paths of recordings, folders of recordings or tables.

    >>> import vocalrs
    >>> sum(not row["error"] for row in vocalrs.estimate_rows(vocalrs.examples.finch_calls(0)))
    12
    """
    job = _create_job(sources, options)
    results = job.map(build_estimate_task(job.request, _estimate_item_rows, _build_rows), job.items)
    return batch.stream_rows(
        job, zip(job.items, results, strict=True), _COLUMNS, job.recorded_options
    )


def _create_job(sources: Sources, options: ManyOptions) -> SetJob:
    validated = resolve_options(ManyOptions, options)
    items = resolve_sources(sources, SourceConfig.from_options(validated), labelled=False)
    request = EstimateRequest.from_options(validated)
    return SetJob(items, request, BatchConfig.from_options(validated))


def _estimate_item_rows(
    request: EstimateRequest, item: Path | Call, thread_count: int
) -> list[batch.Row]:
    return _build_rows(estimate_with_fallback(request, item, thread_count))


def _keep_estimate(estimate: Estimate) -> Estimate:
    """The identity function. Unlike a lambda, it can be pickled for a cluster."""
    return estimate


def _build_rows(estimate: Estimate) -> list[batch.Row]:
    low_hz, high_hz = estimate.band or (None, None)
    row = {
        key: value for key, value in estimate.to_dict().items() if key not in ("file", "options")
    }
    intervals = estimate.frame_length_interval, estimate.n_states_interval
    limits = [limit for interval in intervals for limit in interval or (None, None)]
    row |= dict(zip(_INTERVAL_COLUMNS, limits, strict=True))
    return [row | {"band_low_hz": low_hz, "band_high_hz": high_hz}]
