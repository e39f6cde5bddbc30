"""`recommend`: one `Settings` for a set of calls."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Unpack

import numpy as np

from ..._base import markup
from ..._base.files import PathLike
from ..._base.options.common import SettingsOutput
from ..._base.options.configs import BatchConfig, SourceConfig
from ..._base.options.declaring import ValidatedOptions, document_options, resolve_options
from ..._base.units import format_band, format_count, format_list, format_time
from ..._core import __version__
from ...annotations.sources import Sources, resolve_sources
from ...calls import Call
from ...errors import NoCallError, OptionError, VocalrsError, warn
from ...settings import Settings
from .batch_job import SetEstimateOptions, SetJob
from .estimator import can_estimate_from_duration, estimate_from_duration, estimate_source
from .grouped_estimation import build_estimate_task
from .options import EstimateRequest
from .result import Estimate

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# The band runs from this percentile of the calls' lowest frequencies to the opposite percentile of
# their highest. It is then widened to include the median band of each class.
_BAND_PERCENTILE = 10
# A class with fewer calls may be only outliers.
_MIN_CLASS_CALL_COUNT = 3
# A note reports classes whose frame lengths or bands are further apart than these ratios.
_MAX_FRAME_LENGTH_RATIO = 4.0
_MAX_BAND_GAP_RATIO = 2.0
_MAX_PLOTTED_CLASSES = 40
# A call at least this many times as long as its typical note is a phrase.
_MIN_PHRASE_DURATION_RATIO = 3
# The keys of `spread`, for the first three fields of `_ItemStatistics`.
_SPREAD_KEYS = ("frame_length", "hop", "n_states")


class _ItemStatistics(NamedTuple):
    """One source's estimate, or a column for each field. The journal stores it by position."""

    frame_length_s: float
    hop_s: float
    state_count: float
    low_hz: float
    high_hz: float
    nyquist_hz: float
    call_count: float
    # Call duration / typical note duration, or 0 if the call could not be tracked.
    duration_ratio: float


@dataclass(frozen=True)
class ClassRow:
    """The medians for one label, and their `spread` as in `Recommendation`."""

    label: str | None
    n_calls: int
    settings: Settings
    spread: Mapping[str, tuple[float, float]] = field(default_factory=dict, hash=False)


@dataclass(frozen=True, eq=False, repr=False)
class Recommendation(markup.TableReprMixin, Settings):
    """The `Settings` for a set of calls, with the statistics that they come from.

    Attributes:
        spread: For `frame_length`, `hop` and `n_states`, the calls' lower and upper quartile.
        classes: A row for each label.
        n_calls: The number of calls that were used.
        notes: Says if classes need very different settings, or a sample rate limits the band.
        failures: The error for each source that gave no estimate.
    """

    spread: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    classes: tuple[ClassRow, ...] = ()
    n_calls: int = 0
    notes: tuple[str, ...] = ()
    failures: tuple[VocalrsError, ...] = ()
    options: Mapping[str, Any] = field(default_factory=dict)

    def _tables(self) -> markup.ReprTables:
        def format_row(name: str, call_count: int, settings: Settings) -> list[str]:
            times = (format_time(settings.frame_length), format_time(settings.hop))
            band = format_band(settings.band) if settings.band else "whole"
            return [name, f"{call_count:,}", *times, str(settings.n_states), band]

        frame_quartiles, hop_quartiles = (
            "-".join(map(format_time, self.spread[name])) for name in ("frame_length", "hop")
        )
        rows = [
            ["", "calls", "frame", "hop", "states", "band"],
            format_row("recommended", self.n_calls, self),
            [
                "middle half",
                "",
                frame_quartiles,
                hop_quartiles,
                "{:.0f}-{:.0f}".format(*self.spread["n_states"]),
                "",
            ],
            *(
                format_row(f"  {row.label or '(unlabelled)'}", row.n_calls, row.settings)
                for row in self.classes
            ),
        ]
        return (), rows, self.notes

    def plot(
        self, path: PathLike | None = None, *, ax: "Axes | None" = None, shown: bool = True
    ) -> "Figure":
        """Draw the spread of each setting for the 40 largest classes, and save it to any `path`.

        With `ax`, only the frame length is drawn, there. `shown=False` keeps it out of pyplot.
        """
        from ... import plotting

        largest_classes = sorted(self.classes, key=lambda row: -row.n_calls)[:_MAX_PLOTTED_CLASSES]
        rows = [ClassRow("all calls", self.n_calls, self, self.spread)]
        rows += [row for row in self.classes if row in largest_classes]
        names = [row.label or "(unlabelled)" for row in rows]
        axes = (
            [ax]
            if ax
            else plotting.create_axes_row(3, (10, 1.2 + 0.23 * len(rows)), shown and path is None)
        )
        titles = {"frame_length": "Frame length", "hop": "Hop", "n_states": "HMM states"}
        for panel, (name, title) in zip(axes, titles.items(), strict=False):
            values = [
                (row.spread[name][0], getattr(row.settings, name), row.spread[name][1])
                for row in rows
            ]
            plotting.plot_quartiles(
                panel, names, values, getattr(self, name), title, name != "n_states"
            )
        if ax is None:
            legend_entries = axes[0].get_legend_handles_labels()
            plotting.get_figure(axes[0]).legend(
                *legend_entries, loc="outside upper right", ncols=3, frameon=False
            )
        return plotting.finish_figure(axes[0], path)

    def to_dict(self) -> dict[str, Any]:
        """Plain values in seconds and Hz, ready for JSON."""
        return {
            **self.values(),
            "n_calls": self.n_calls,
            "spread": dict(self.spread),
            "classes": [
                {"label": row.label, "n_calls": row.n_calls, **asdict(row.settings)}
                for row in self.classes
            ],
            "notes": list(self.notes),
            "failures": [str(error) for error in self.failures],
            "options": dict(self.options),
            "version": __version__,
        }


class RecommendOptions(SettingsOutput, SetEstimateOptions): ...


@document_options
def recommend(calls: Sources, **options: Unpack[RecommendOptions]) -> Recommendation:
    """One `Settings` for a set: the medians of its calls' estimates, and a band that holds them.

    Rejected calls are left out. So are calls that fail, with a warning unless `on_error` takes
    them. Print the result to see its spread and a row for each class.

    Args:
        calls: Calls, and paths of recordings, tables or folders.

    >>> import vocalrs
    >>> settings = vocalrs.recommend(vocalrs.examples.finch_calls(0))
    >>> [row.label for row in settings.classes], 0.005 < settings.frame_length < 0.03
    (['fall', 'rise', 'stack', 'trill'], True)
    """
    validated = resolve_options(RecommendOptions, options)
    items = resolve_sources(calls, SourceConfig.from_options(validated), labelled=True)
    items = [item for item in items if not isinstance(item, Call) or item.status != "rejected"]
    batch_config = BatchConfig.from_options(validated)
    job = SetJob(items, EstimateRequest.from_options(validated), batch_config)
    recommendation = _compute_recommendation(job)
    if recommendation.failures and batch_config.on_error is None:
        unreported = format_list(sorted(job.failures.keys() - job.file_problems), 20)
        warn(
            f"{len(recommendation.failures):,} of {len(items):,} were left out"
            f"{unreported and ':'}{unreported}"
        )
    if batch_config.output is not None:
        recommendation.save(batch_config.output)
    return recommendation


def recommend_from_options(calls: Sequence[Call], validated: ValidatedOptions) -> Recommendation:
    """`recommend_for_calls` for a caller that holds the options mapping."""
    request = EstimateRequest.from_options(validated)
    return recommend_for_calls(calls, request, BatchConfig.from_options(validated))


def recommend_for_calls(
    calls: Sequence[Call], request: EstimateRequest, batch_config: BatchConfig
) -> Recommendation:
    """`recommend` as a step of another job: no call is split, and failures are not reported."""
    job = SetJob(list(calls), replace(request, split=None), replace(batch_config, on_error=None))
    return _compute_recommendation(job)


def _estimate_items(job: SetJob) -> tuple[Any, dict[str | None, list[int]], list[VocalrsError]]:
    """A row of `_ItemStatistics` for each item, each label's valid row indices, and the errors."""
    if not job.items:
        raise OptionError("there are no calls to recommend for; check the table or the filter")
    statistics = np.empty((len(job.items), len(_ItemStatistics._fields)))
    indices_by_label: dict[str | None, list[int]] = defaultdict(list)
    failures = []
    task = build_estimate_task(job.request, _estimate_item, _extract_statistics)
    for index, result in enumerate(job.map(task, job.items)):
        if isinstance(result, VocalrsError):
            failures.append(result)
        else:
            item, statistics[index] = job.items[index], result
            indices_by_label[item.label if isinstance(item, Call) else None].append(index)
    if not indices_by_label:
        has_no_calls = all(isinstance(error, NoCallError) for error in failures)
        error_type = NoCallError if has_no_calls else VocalrsError
        causes = format_list(list(job.failures))
        raise error_type(
            f"none of the {format_count(len(failures), 'source')} gave an estimate:{causes}"
        )
    return statistics, indices_by_label, failures


def _compute_recommendation(job: SetJob) -> Recommendation:
    statistics, indices_by_label, failures = _estimate_items(job)
    columns: Any = _ItemStatistics(*statistics.T)
    tracked_by_label = {
        label: [i for i in indices if columns.duration_ratio[i]]
        for label, indices in indices_by_label.items()
    }
    tracked_indices = [i for indices in tracked_by_label.values() for i in indices]
    untracked_count = sum(map(len, indices_by_label.values())) - len(tracked_indices)
    # An estimate from duration alone is used only if its class has no tracked call. It takes the
    # median band of the tracked calls.
    fallback_indices = [
        i
        for label, indices in indices_by_label.items()
        if not tracked_by_label[label]
        for i in indices
    ]
    if tracked_indices:
        for band_edge in (columns.low_hz, columns.high_hz):
            band_edge[fallback_indices] = np.median(band_edge[tracked_indices])
    used_by_label = {
        label: tracked_by_label[label] or indices for label, indices in indices_by_label.items()
    }
    used_columns = _ItemStatistics(*statistics[np.concatenate(list(used_by_label.values()))].T)
    classes = tuple(
        ClassRow(
            label,
            int(columns.call_count[indices].sum()),
            _compute_median_settings(statistics[indices]),
            _compute_quartiles(statistics[indices]),
        )
        for label, indices in sorted(used_by_label.items(), key=lambda pair: pair[0] or "")
    )
    medians = _compute_median_settings(np.transpose(used_columns))
    band, band_notes = _compute_band(used_columns, classes)
    return Recommendation(
        medians.frame_length,
        medians.hop,
        medians.n_states,
        job.request.band or (None if job.request.method == "thesis" else band),
        spread=_compute_quartiles(np.transpose(used_columns)),
        classes=classes if list(used_by_label) != [None] else (),
        n_calls=sum(row.n_calls for row in classes),
        notes=(
            *_describe_class_differences(classes),
            *band_notes,
            *_describe_input_problems(used_columns, untracked_count),
        ),
        failures=tuple(failures),
        options=job.recorded_options,
    )


def _estimate_item(
    request: EstimateRequest, item: Path | Call, thread_count: int
) -> _ItemStatistics:
    try:
        return _extract_statistics(estimate_source(request, item, thread_count))
    except NoCallError:
        if not can_estimate_from_duration(item, request):
            raise
        return _extract_statistics(estimate_from_duration(item, request))._replace(
            duration_ratio=0.0
        )


def _extract_statistics(estimate: Estimate) -> _ItemStatistics:
    contour = estimate.contour
    return _ItemStatistics(
        estimate.frame_length,
        estimate.hop,
        estimate.n_states,
        *contour.band,
        contour.sample_rate / 2,
        estimate.n_calls,
        _compute_typical_duration(estimate.spans) / _compute_typical_duration(contour.spans),
    )


def _compute_typical_duration(spans: Sequence[tuple[float, float]]) -> float:
    """The median duration of `spans`, with each weighted by its duration."""
    durations = sorted(offset - onset + 1e-12 for onset, offset in spans)
    cumulative_durations = list(accumulate(durations))
    return durations[bisect_left(cumulative_durations, cumulative_durations[-1] / 2)]


def _describe_input_problems(columns: _ItemStatistics, untracked_count: int) -> Iterator[str]:
    if untracked_count:
        yield (
            f"{format_count(untracked_count, 'call')} could not be followed; where that is all of a"
            " class,"
            " its settings come from the calls' lengths alone"
        )
    if (ratio := float(np.median(columns.duration_ratio))) >= _MIN_PHRASE_DURATION_RATIO:
        yield (
            f"each marked stretch was taken as one call, though it is {ratio:.0f} times as long as"
            " the notes in it; split (--split) takes each note, as estimate does on a recording"
        )


def _compute_median_settings(statistics: Any) -> Settings:
    medians = _ItemStatistics(*np.median(statistics, axis=0).tolist())
    band = medians.low_hz, medians.high_hz
    return Settings(medians.frame_length_s, medians.hop_s, round(medians.state_count), band)


def _compute_quartiles(statistics: Any) -> dict[str, tuple[float, float]]:
    lower, upper = np.percentile(statistics, [25, 75], axis=0).tolist()
    return {key: (lower[i], upper[i]) for i, key in enumerate(_SPREAD_KEYS)}


def _compute_band(
    columns: _ItemStatistics, classes: Sequence[ClassRow]
) -> tuple[tuple[float, float], list[str]]:
    """The band for all the calls, and a note if the lowest sample rate limits it."""
    class_bands = [
        row.settings.band
        for row in classes
        if row.settings.band and row.n_calls >= _MIN_CLASS_CALL_COUNT
    ]
    low_hz = float(np.percentile(columns.low_hz, _BAND_PERCENTILE))
    high_hz = float(np.percentile(columns.high_hz, 100 - _BAND_PERCENTILE))
    low_hz = min([low_hz, *(band[0] for band in class_bands)])
    high_hz = max([high_hz, *(band[1] for band in class_bands)])
    nyquist_hz = float(np.min(columns.nyquist_hz))
    if high_hz <= nyquist_hz:
        return (low_hz, high_hz), []
    note = (
        f"the calls reach {high_hz:,.0f} Hz, but the lowest sample rate holds only"
        f" {nyquist_hz:,.0f} Hz, so the band stops there"
    )
    return (low_hz if low_hz < nyquist_hz else 0.0, nyquist_hz), [note]


def _describe_class_differences(classes: Sequence[ClassRow]) -> list[str]:
    """A note if the frame lengths or bands of two classes are too different to share settings."""
    min_call_count = min(_MIN_CLASS_CALL_COUNT, max((row.n_calls for row in classes), default=0))
    rows = [row for row in classes if row.n_calls >= min_call_count]
    shortest = min(rows, key=lambda row: row.settings.frame_length)
    longest = max(rows, key=lambda row: row.settings.frame_length)
    bands = {row.label: row.settings.band for row in rows if row.settings.band}
    lowest = min(bands, key=lambda label: bands[label][1])
    highest = max(bands, key=lambda label: bands[label][0])
    causes = []
    if longest.settings.frame_length > _MAX_FRAME_LENGTH_RATIO * shortest.settings.frame_length:
        causes.append(
            " and ".join(
                f"{format_time(row.settings.frame_length)} frames for {row.label!r}"
                for row in (shortest, longest)
            )
        )
    if bands[highest][0] > _MAX_BAND_GAP_RATIO * bands[lowest][1]:
        causes.append(
            " and ".join(
                f"{format_band(bands[label])} for {label!r}" for label in (lowest, highest)
            )
        )
    if not causes:
        return []
    advice = "consider analysing them apart"
    return [f"the classes need very different settings ({'; '.join(causes)}); {advice}"]
