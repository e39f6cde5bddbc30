"""Computing the data that a report presents, separately from its layout."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from ...analysis.settings.batch_estimation import estimate_rows
from ...analysis.settings.recommending import Recommendation, recommend, recommend_from_options
from ...audio import to_call
from ...calls import Call
from ...errors import VocalrsError
from ...models.model import Model
from ...models.scoring.confusion import Confusion
from ...models.training_calls import match_fingerprints
from .config import ReportConfig


@dataclass(frozen=True)
class ReportData:
    """The settings, calls and predictions of a report.

    Attributes:
        calls: The calls from which examples are selected.
        has_split_recordings: Whether some calls came from splitting a recording.
        predictions: Each call's manual label or `None`, with the call as the model labelled it.
    """

    settings: Recommendation
    calls: Sequence[Call]
    has_split_recordings: bool
    model: Model | None = None
    predictions: Sequence[tuple[str | None, Call]] = ()
    jobs: int | None = None

    @cached_property
    def held_out_predictions(self) -> list[tuple[str, Call]]:
        """The predictions for manually labelled calls that are not in the model's training set."""
        pairs = [
            (true_label, call) for true_label, call in self.predictions if true_label is not None
        ]
        if self.model is None or (training_fingerprints := self.model.training_calls) is None:
            return pairs
        is_in_training_set = match_fingerprints([call for _, call in pairs], training_fingerprints)
        return [
            pair
            for pair, is_training_call in zip(pairs, is_in_training_set, strict=True)
            if not is_training_call
        ]

    @property
    def confusion(self) -> Confusion | None:
        pair_counts: Counter[tuple[str | None, str | None]]
        pair_counts = Counter(
            (true_label, call.label) for true_label, call in self.held_out_predictions
        )
        return Confusion.from_counts(pair_counts) if pair_counts else None

    @property
    def is_model_labelled(self) -> bool:
        return bool(self.predictions) and all(
            true_label is None for true_label, _ in self.predictions
        )

    @property
    def recording_count(self) -> int:
        return len({call.file for call in self.calls})


def compute_report_data(
    sources: Sequence[Path | Call], model: Model | None, config: ReportConfig
) -> ReportData:
    """The settings are exactly those that `recommend` gives for the same sources and options."""
    settings = recommend(sources, **config.estimate_options)
    is_split = settings.options["method"] == "robust" and settings.options.get("split")
    recordings = [
        source
        for source in sources
        if (not isinstance(source, Call) if is_split is None else is_split)
    ]
    recording_set = set(recordings)
    calls = [to_call(source, config.audio) for source in sources if source not in recording_set]
    predictions: list[tuple[str | None, Call]] = []
    if model:
        errors: list[VocalrsError] = []
        classified_calls = (
            model.classify(
                calls, on_error=errors.append, jobs=config.jobs, progress=config.progress
            )
            if calls
            else []
        )
        if errors and all(call.score is None for call in classified_calls):
            raise errors[0]
        predictions = [
            (call.label if call.is_truth else None, prediction)
            for call, prediction in zip(calls, classified_calls, strict=True)
        ]
        if not any(call.label for call in calls):
            calls = classified_calls
    for recording in recordings:
        recording_calls = _extract_calls(to_call(recording, config.audio), model, config)
        predictions += [(None, call) for call in recording_calls if model]
        calls += recording_calls
    predictions = [(true_label, call) for true_label, call in predictions if call.score is not None]
    report = ReportData(settings, calls, bool(recordings), model, predictions, config.jobs)
    if calls and (recordings or report.is_model_labelled):
        # Each recording counts once in the recommendation, but the quartiles are over its calls.
        try:
            call_summary = recommend_from_options(calls, config.estimate_options)
        except VocalrsError:
            return report
        settings = replace(
            settings,
            spread=call_summary.spread,
            classes=call_summary.classes,
            n_calls=call_summary.n_calls,
        )
    return replace(report, settings=settings)


def _extract_calls(recording: Call, model: Model | None, config: ReportConfig) -> list[Call]:
    """Split `recording` into calls, labelled by `model` if there is one."""
    (row,) = estimate_rows(
        [recording], split=True, progress=False, band=config.band, jobs=config.jobs
    )
    if row["error"]:
        return []
    if model and model._can_annotate:
        return model.annotate(recording, jobs=config.jobs)
    calls = [
        replace(recording, onset=onset, offset=offset)
        for onset, offset in row["spans"]
        if onset < offset
    ]
    return model.classify(calls, jobs=config.jobs) if model else calls
