"""Estimates many short calls of a recording in one `_core` call, which releases the GIL once."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from ... import _core, batch
from ...audio import Audio, RunMember, read_runs
from ...calls import Call
from ...errors import VocalrsError
from ..contour.tracking import build_contour, resolve_band
from .estimator import build_estimate
from .options import EstimateConfig, EstimateRequest
from .result import Estimate


def build_estimate_task[Result](
    request: EstimateRequest,
    process_item: Callable[[EstimateRequest, Path | Call, int], Result],
    convert_estimate: Callable[[Estimate], Result],
) -> batch.GroupedTask[Path | Call, Result]:
    """A batch task that estimates short calls in groups, and runs `process_item` on all others.

    For a short call, `convert_estimate` of its estimate must equal the result of `process_item`.
    """
    return batch.GroupedTask(
        partial(process_item, request), partial(_estimate_group, request, convert_estimate)
    )


def _estimate_group[Result](
    request: EstimateRequest,
    convert_estimate: Callable[[Estimate], Result],
    items: Sequence[Path | Call],
) -> list[Result | None]:
    """The result for each item, or `None` where the item must be processed individually."""
    results: list[Result | None] = [None] * len(items)
    # These options can be invalid for a particular call, and only the individual path reports why.
    if request.method == "thesis" or any(
        (request.split, request.step, request.windows, request.frame_length, request.hop)
    ):
        return results
    config = request.apply_defaults(split=False)
    for audio, run in read_runs(items):
        with suppress(VocalrsError):
            for index, estimate in _estimate_run(audio, run, config):
                results[index] = convert_estimate(estimate)
    return results


def _estimate_run(
    audio: Audio, run: list[RunMember], config: EstimateConfig
) -> Iterator[tuple[int, Estimate]]:
    """The item index and estimate of each call of `run` that has one. `audio` covers `run`."""
    rate, run_start = audio.sample_rate, run[0].start_index
    if any(limits and limits[0] >= rate / 2 for limits in (config.band, config.f0_range)):
        return
    clips = [
        (start - run_start, end - run_start, resolve_band(config, call.band, rate))
        for _, call, start, end in run
    ]
    results = _core.estimate_clips(audio.samples, rate, clips, config)
    for (index, call, start, _), result in zip(run, results, strict=True):
        if result:
            contour_parts, values = result
            contour = build_contour(contour_parts, start / rate, rate, config, call)
            yield index, build_estimate(values, contour, config)
