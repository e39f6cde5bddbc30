"""Calls for training or evaluation, partitioned by their status."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Annotated, TypedDict

from ..._base.options.common import make_unchecked_type
from ..._base.options.configs import SourceConfig
from ..._base.options.declaring import Option
from ..._base.units import format_count
from ...audio import compute_frame_range, get_recording_duration, open_recording, to_call
from ...batch.tasks import raise_if_problems
from ...calls import TRUTH_STATUSES, Call, do_bands_overlap, group_by_file
from ...errors import OptionError, TableError, VocalrsError, warn
from .resolving import Sources, resolve_calls, resolve_sources

# Two annotations are the same sound if their temporal IoU exceeds this.
_MIN_SAME_SOUND_IOU = 0.8
# Up to this fraction of duplicates is tolerated as annotation errors.
_MAX_DUPLICATE_FRACTION = 0.2


class AnnotatedOption(TypedDict, total=False):
    annotated: Annotated[
        Sources | None,
        make_unchecked_type(Path),
        Option("The segments in which every call was marked, as a table", unset="not known"),
    ]


class ExampleOptions(AnnotatedOption, total=False):
    background: Annotated[
        Sources | None,
        make_unchecked_type([Path]),
        Option("Recordings, directories or tables of segments with no call"),
    ]


@dataclass(frozen=True)
class Examples:
    """`calls` are positive examples, `rejected` are background, and `unknown` may be either."""

    calls: list[Call]
    unknown: list[Call]
    rejected: list[Call]

    @classmethod
    def from_sources(
        cls, sources: Sources, config: SourceConfig, is_evaluation: bool = False
    ) -> Examples:
        """Load and partition the calls of `sources`.

        With `is_evaluation`, predictions are never examples. Otherwise a prediction is one only if
        it or its table was passed explicitly, and no call is confirmed: in a partly reviewed table,
        only the reviewed calls are trusted.
        """
        predictions: list[Call] = []
        items = resolve_sources(sources, config, True, predictions, are_clips=True)
        all_calls = [to_call(item, config) for item in items]
        advice = format_count(len(predictions), "predicted call")
        advice += "; name their table to learn from them"
        if predictions and not all_calls:
            raise TableError(f"no person marked these calls: the directory has only {advice}")
        if predictions:
            warn(f"skipped {advice}")
        rejected = fill_offsets([call for call in all_calls if call.status == "rejected"])
        if is_evaluation:
            predictions += [call for call in all_calls if call.status == "predicted"]
            return cls(select_ground_truth(all_calls), predictions, rejected)
        examples = cls(
            [call for call in all_calls if call.status != "rejected"], predictions, rejected
        )
        return (
            examples.drop_unreviewed()
            if any(x.status == "confirmed" for x in all_calls)
            else examples
        )

    def drop_unreviewed(self) -> Examples:
        """Move predictions to `unknown`, unless there are no other calls."""
        truth = [call for call in self.calls if call.is_truth]
        if not truth or not (unreviewed := [call for call in self.calls if not call.is_truth]):
            return self
        warn(f"did not learn from {format_count(len(unreviewed), 'call')} that nobody checked")
        return Examples(truth, self.unknown + unreviewed, self.rejected)

    @classmethod
    def from_labelled_sources(
        cls, sources: Sources, config: SourceConfig, is_evaluation: bool = False
    ) -> Examples:
        """Like `from_sources`, but each of `calls` has a label and an offset, and is readable."""
        return cls.from_sources(sources, config, is_evaluation).require_labels()

    def require_labels(self) -> Examples:
        """Move unlabelled calls to `unknown`, and validate the others."""
        labelled = [
            x if type(x.label) is str else replace(x, label=str(x.label))
            for x in self.calls
            if x.label is not None
        ]
        if not labelled:
            raise OptionError(
                f"none of the {format_count(len(self.calls), 'call')} has a label; check"
                " label_column"
            )
        _check_duplicates(labelled := fill_offsets(labelled))
        unlabelled = [call for call in self.calls if call.label is None]
        return Examples(labelled, unlabelled + self.unknown, self.rejected)


def select_ground_truth(calls: Sequence[Call]) -> list[Call]:
    """Return the calls that a person marked or confirmed, and warn about any predictions."""
    truth = [call for call in calls if call.status in TRUTH_STATUSES]
    predicted_count = len(truth) < len(calls) and sum(call.status == "predicted" for call in calls)
    advice = "cannot be scored as truth; set the status of those that you checked to confirmed"
    if predicted_count and not truth:
        raise TableError(f"all {format_count(predicted_count, 'call')} are predicted, and {advice}")
    if predicted_count:
        warn(f"left out {format_count(predicted_count, 'predicted call')}, which {advice}")
    return truth


def load_spans(sources: Sources | None, config: SourceConfig) -> list[Call] | None:
    """The segments that an option names, with their offsets, or `None` if it was not given."""
    if sources is None:
        return None
    return fill_offsets(resolve_calls(sources, config.drop_table_layout(), labelled=False))


def fill_offsets(calls: Sequence[Call]) -> list[Call]:
    """Fill in missing offsets. Raises `AudioError` if any call is unreadable."""
    raise_if_problems(list_read_errors(calls))
    return [
        call if call.offset else replace(call, offset=get_recording_duration(call))
        for call in calls
    ]


def list_read_errors(calls: Iterable[Call]) -> list[str]:
    """Return the distinct errors that the recordings' headers show for `calls`."""
    problems: dict[str, None] = {}
    file, recording = None, None
    for call in calls:
        try:
            if call.file != file:
                file, recording = call.file, None
                recording = open_recording(file)
            if recording:
                compute_frame_range(call, recording)
        except VocalrsError as error:
            problems[str(error)] = None
    return list(problems)


def _check_duplicates(calls: Sequence[Call]) -> None:
    """Raise if many calls are annotated twice, which would leak training calls into test folds."""
    duplicates = [
        (a, b)
        for file_calls in group_by_file(calls).values()
        for a, b in pairwise(sorted(file_calls, key=lambda call: (call.channel or 0, call.onset)))
        if are_same_sound(a, b) and (a.onset, a.offset, a.label) != (b.onset, b.offset, b.label)
    ]
    is_conflict = any(a.onset == b.onset and a.offset == b.offset for a, b in duplicates)
    if is_conflict or len(duplicates) > _MAX_DUPLICATE_FRACTION * len(calls):
        a, b = duplicates[0]
        raise TableError(
            f"{format_count(len(duplicates), 'call')} marked twice, such as {a.label!r} and"
            f" {b.label!r} at"
            f" {a.onset:g} s in {a.file}; give only one table for each recording"
        )


def are_same_sound(a: Call, b: Call, min_iou: float = _MIN_SAME_SOUND_IOU) -> bool:
    """Whether the calls have one channel, overlapping bands, and a temporal IoU over `min_iou`."""
    can_overlap = (a.channel or 0) == (b.channel or 0) and do_bands_overlap(a.band, b.band)
    overlap_s = min(a.end, b.end) - max(a.onset, b.onset)
    return can_overlap and overlap_s > min_iou * (max(a.end, b.end) - min(a.onset, b.onset))
