"""`measure`: a table of each call's duration, frequencies and SNR."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Annotated, Any, Unpack

from ... import batch
from ..._base.files import PathLike
from ..._base.options.common import BatchOptions, FilePath, RowsOutput
from ..._base.options.configs import AudioConfig, BatchConfig, DetectionConfig, SourceConfig
from ..._base.options.declaring import Option, document_options, resolve_options, select_options
from ..._base.options.estimating import SplitOption
from ...annotations.sources import Sources, resolve_sources
from ...audio import Stream, resolve_offset, to_call
from ...calls import Call
from ...detection import Detection
from ...detection.boxes import find_boxes
from ...errors import NoCallError, OptionError, VocalrsError
from ...settings import SettingsOption
from ..contour.tracking import MAX_CLIP_SAMPLES, check_config_for_audio, prefix_errors_with_source
from ..settings.batch_job import SetJob
from ..settings.options import EstimateConfig, EstimateRequest
from .call_measures import measure_call
from .measure_summary import LabelSummary

_MEASURES = (
    "duration_s", "start_hz", "end_hz", "min_hz", "max_hz", "peak_hz", "bandwidth_hz",
    "slope_hz_per_s", "snr_db", "interval_s", "gap_s", "mean_hz", "q25_hz", "median_hz", "q75_hz",
    "voiced_share", "wiener_entropy", "harmonicity_db", "fm_rate_hz", "am_rate_hz",
    "characteristic_hz", "knee_hz", "characteristic_slope_hz_per_s",
)  # fmt: skip
# These and the measures in dB are rounded to two decimals, and the others to six digits.
_TWO_DECIMAL_MEASURES = ("voiced_share", "wiener_entropy")
_COLUMNS = batch.build_table_header(("channel", *_MEASURES, "doubt"))
_MAX_PLOTTED_CALLS = 20
_TOO_FAINT = "too faint to follow"
# A temporary key for the `_BoxFrequencies` of a detected call, which are needed to plot it.
_BOX_KEY = "_box"
# `low_hz`, `high_hz` and `peak_hz`.
_BoxFrequencies = tuple[float | None, float | None, float | None]


class MeasureOptions(RowsOutput, SplitOption, SettingsOption, BatchOptions, total=False):
    summary: Annotated[
        FilePath, Option("A .csv or .jsonl file, to get each label's means, deviations and medians")
    ]
    plot: Annotated[FilePath, Option("A picture of up to 20 calls, with their measured points")]


@document_options
def measure(calls: Sources, **options: Unpack[MeasureOptions]) -> batch.Table:
    """Measure each call from its contour, and return a row for each, in seconds, Hz and dB.

    `follow="fundamental"` measures F0. `docs/measures.md` defines the columns. A call that fails
    has its cause under `error`. With `output`, a rerun after a kill does only what is left.

    Args:
        calls: Calls, and paths of tables or folders. A recording gives every call found in it.

    >>> import vocalrs
    >>> table = vocalrs.measure(vocalrs.examples.finch_calls(0))
    >>> len(table), table[0]["label"], round(table["peak_hz"][0], -3)
    (12, 'fall', 4000.0)
    """
    return batch.Table(measure_rows(calls, **options), _COLUMNS)


@document_options
def measure_rows(calls: Sources, **options: Unpack[MeasureOptions]) -> Iterator[batch.Row]:
    """As `measure`, but yields each row when it is ready, and keeps none.

    Args:
        calls: Calls, and paths of tables or folders. A recording gives every call found in it.

    >>> import vocalrs
    >>> rows = vocalrs.measure_rows(vocalrs.examples.finch_calls(0))
    >>> round(max(row["duration_s"] for row in rows), 1)
    0.1
    """
    validated = resolve_options(MeasureOptions, options)
    if options.get("method") == "thesis":
        raise OptionError("measure needs the robust contour, which knows where a call ends")
    if validated["method"] == "thesis":
        # The method came from a settings file, whose other options also apply only to that method.
        validated = select_options(MeasureOptions, validated) | {"method": "robust"}
    summary_path, plot_path = validated.get("summary"), validated.get("plot")
    batch_config = BatchConfig.from_options(validated)
    batch.check_table_paths(batch_config.output, summary=summary_path)
    items = resolve_sources(calls, SourceConfig.from_options(validated), labelled=True)
    job = SetJob(items, EstimateRequest.from_options(validated), batch_config)
    # The item and box of each row that has been computed, but not yet considered for the plot.
    row_sources = deque[tuple[Path | Call, _BoxFrequencies | None]]()

    def generate_outcomes() -> Iterator[batch.Outcome]:
        # Intervals depend on the other calls, so they are never stored in the journal.
        get_interval_columns = _compute_intervals(items)
        task = partial(_measure_item, job.request, job.request.apply_defaults(split=False))
        for index, result in enumerate(job.map(task, items)):
            item_rows = [{"error": str(result)}] if isinstance(result, VocalrsError) else result
            for row in item_rows:
                if "error" in row:
                    job.record_failure(VocalrsError(row["error"]))
            boxes: list[Any] = [row.pop(_BOX_KEY, None) for row in item_rows]
            if plot_path is not None:
                row_sources.extend((items[index], box) for box in boxes)
            yield items[index], [get_interval_columns(index) | row for row in item_rows]

    rows = batch.stream_rows(job, generate_outcomes(), _COLUMNS, job.recorded_options)
    if summary_path is None and plot_path is None:
        return rows
    return _write_summary_and_plot(rows, row_sources, job.request, summary_path, plot_path)


def _compute_intervals(items: Sequence[Path | Call]) -> Callable[[int], batch.Row]:
    """A function from an item's index to its `interval_s` and `gap_s` columns.

    Both run to the next call with the same label and recording. `items` may be in any order.
    """
    onsets_by_group = defaultdict(list)
    for index, item in enumerate(items):
        if isinstance(item, Call) and item.status != "rejected":
            onsets_by_group[item.file, item.label].append((item.onset, index))
    next_onsets: list[float | None] = [None] * len(items)
    for calls in onsets_by_group.values():
        next_onset = None
        for onset, index in sorted(calls, reverse=True):
            next_onsets[index], next_onset = next_onset, onset

    def get_columns(index: int) -> batch.Row:
        call, next_onset = items[index], next_onsets[index]
        if next_onset is None or not isinstance(call, Call):
            return {}
        gap_s = call.offset and round(next_onset - call.offset, 9)
        return {"interval_s": round(next_onset - call.onset, 9), "gap_s": gap_s}

    return get_columns


def _measure_item(
    request: EstimateRequest, config: EstimateConfig, item: Path | Call, thread_count: int
) -> list[batch.Row]:
    """One row for a call, or one for each call detected in an item that is split."""
    item_call = to_call(item, request)
    should_split = not isinstance(item, Call) if request.split is None else request.split
    if not should_split:
        return [_measure_row(item_call, config, thread_count)]

    status = item_call.status if isinstance(item, Call) else "predicted"
    stream = Stream(item_call, None, AudioConfig(), all_channels=True)
    with prefix_errors_with_source(item_call):
        check_config_for_audio(config, stream.rate, stream.length)
    boxes = find_boxes(stream, DetectionConfig(band=config.band), thread_count).boxes
    calls = [
        box._replace(label=item_call.label).to_call(item_call)
        for box in boxes.to_detections(stream.channels)
    ]
    # A call that fills its clip leaves the detector no background.
    if not calls and stream.length > MAX_CLIP_SAMPLES:
        raise NoCallError(f"{item_call.file}: no call found: nothing stands out from the noise")
    calls = calls or [replace(item_call, offset=resolve_offset(item_call))]
    get_interval_columns, rows = _compute_intervals(calls), []
    for index, call in enumerate(calls):
        row = batch.get_identity_cells(replace(call, status=status)) | {
            "interval_s": None,
            "gap_s": None,
        }
        row |= get_interval_columns(index) | {_BOX_KEY: (call.low_hz, call.high_hz, call.peak_hz)}
        try:
            rows.append(row | _measure_row(call, config, thread_count))
        except VocalrsError as error:
            rows.append(row | {"error": str(error)})
    return rows


def _measure_row(call: Call, config: EstimateConfig, thread_count: int) -> batch.Row:
    try:
        values = measure_call(call, config, thread_count).values
    except NoCallError:
        if call.status == "marked" or not (call.peak_hz and call.offset):
            raise
        # The detector integrates over a call's duration, so it finds some that are too faint to
        # track.
        values = {"duration_s": call.duration, "channel": call.channel, "doubt": _TOO_FAINT}
    row = {name: values.get(name) for name in ("channel", "doubt")}
    for name in values.keys() & _MEASURES:
        value, has_two_decimals = (
            values[name],
            name.endswith("_db") or name in _TWO_DECIMAL_MEASURES,
        )
        row[name] = value and (round(value, 2) if has_two_decimals else float(f"{value:.6g}"))
    return row


def _write_summary_and_plot(
    rows: Iterator[batch.Row],
    row_sources: deque[tuple[Path | Call, _BoxFrequencies | None]],
    request: EstimateRequest,
    summary_path: PathLike | None,
    plot_path: PathLike | None,
) -> Iterator[batch.Row]:
    """Yield `rows`, and then write the summary and the plot, where each has a path."""
    summary = LabelSummary(_MEASURES)
    calls_by_group: dict[str, list[Call]] = defaultdict(list)
    for row in rows:
        summary.add_row(row)
        if row_sources:
            item, box = row_sources.popleft()
            group = row["label"] or row["file"]
            if (
                not row["error"]
                and row["doubt"] != _TOO_FAINT
                and len(calls_by_group.get(group, ())) < _MAX_PLOTTED_CALLS
                and (group in calls_by_group or len(calls_by_group) < _MAX_PLOTTED_CALLS)
            ):
                calls_by_group[group].append(
                    _rebuild_measured_call(to_call(item, request), row, box)
                )
        yield row
    if summary_path is not None:
        summary.to_table().save(summary_path)
    # Select calls round-robin from the labels, or from the recordings for unlabelled calls.
    interleaved = [
        call for calls in zip_longest(*calls_by_group.values()) for call in calls if call
    ]
    if plot_path is not None and interleaved:
        from .measure_plot import plot_measurements

        config = request.apply_defaults(split=False)
        calls = sorted(interleaved[:_MAX_PLOTTED_CALLS], key=lambda call: call.label or "")
        plot_measurements([(call, measure_call(call, config, 1)) for call in calls], plot_path)


def _rebuild_measured_call(item_call: Call, row: batch.Row, box: _BoxFrequencies | None) -> Call:
    """The call that `row` describes: `item_call` itself, or the `box` detected in it."""
    if box is None:
        return item_call
    times = row["onset_s"], row["offset_s"]
    return Detection(*times, *box, label=item_call.label, channel=row["channel"]).to_call(item_call)
