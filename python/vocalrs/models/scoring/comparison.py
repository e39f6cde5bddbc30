"""Scoring detected calls against true ones."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypedDict, Unpack

import numpy as np

from ... import _core
from ..._base import markup
from ..._base.files import PathLike
from ..._base.options.common import SecondsOrZero, TableOptions
from ..._base.options.configs import SourceConfig
from ..._base.options.declaring import Option, document_options, resolve_options
from ..._base.units import format_time
from ...annotations.sources import Sources, resolve_calls
from ...annotations.sources.examples import AnnotatedOption, select_ground_truth
from ...audio import resolve_offset
from ...calls import Call, group_by_file
from ...errors import OptionError
from .confusion import Confusion

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(markup.TableReprMixin):
    """What `compare` returns. Rates are from 0 to 1, and are 0 where there is nothing to count.

    Attributes:
        pairs: Each true call with the found call that matches it.
        missed, extra: The true and the found calls with no match.
        syllable_error: The edits that turn the found labels into the true ones, for each true call.
        boundary_error: The mean distance in seconds between matched onsets and offsets.
    """

    pairs: tuple[tuple[Call, Call], ...]
    missed: tuple[Call, ...]
    extra: tuple[Call, ...]
    confusion: Confusion
    syllable_error: float
    boundary_error: float

    @property
    def precision(self) -> float:
        return len(self.pairs) / max(len(self.pairs) + len(self.extra), 1)

    @property
    def recall(self) -> float:
        return len(self.pairs) / max(len(self.pairs) + len(self.missed), 1)

    @property
    def f1(self) -> float:
        """For finding the calls, whatever their labels."""
        return (
            2 * len(self.pairs) / max(2 * len(self.pairs) + len(self.missed) + len(self.extra), 1)
        )

    @property
    def false_records(self) -> int:
        """The extra calls that are in recordings with no true call."""
        true_files = {
            call.file for call in (*self.missed, *(x for pair in self.pairs for x in pair))
        }
        real_paths = {file.resolve() for file in true_files}
        return sum(
            call_count
            for file, call_count in Counter(x.file for x in self.extra).items()
            if file.resolve() not in real_paths
        )

    @property
    def accuracy(self) -> float:
        """The fraction of matched, labelled calls whose predicted label is the true one."""
        are_correct = [
            true_call.label == detection.label
            for true_call, detection in self.pairs
            if true_call.label is not None
        ]
        return sum(are_correct) / max(len(are_correct), 1)

    def _tables(self) -> markup.ReprTables:
        counts = (
            f"{len(self.pairs):,} matched, {len(self.missed):,} missed, {len(self.extra):,} extra"
        )
        values = [
            ("calls", counts),
            ("F1", f"{self.f1:.3f} (precision {self.precision:.3f}, recall {self.recall:.3f})"),
            ("boundary error", format_time(self.boundary_error)),
        ]
        explanation = "extra in recordings with no true call; annotated leaves those out"
        notes = [f"{self.false_records:,} {explanation}"] * bool(self.false_records)
        if not any(detection.label for _, detection in self.pairs):
            return values, (), notes
        values.append(("label accuracy", f"{self.accuracy:.1%}"))
        values.append(("syllable error", f"{self.syllable_error:.2%}"))
        return values, self.confusion.format_rows(), notes

    def to_dict(self) -> dict[str, Any]:
        """Plain values, ready for JSON."""
        rates = ("precision", "recall", "f1", "accuracy", "syllable_error", "boundary_error")
        return {
            "n_matched": len(self.pairs),
            "n_missed": len(self.missed),
            "n_extra": len(self.extra),
            "false_records": self.false_records,
            **{name: getattr(self, name) for name in rates},
            "confusion": self.confusion.to_dict(),
        }

    def plot(self, path: PathLike | None = None, *, ax: "Axes | None" = None) -> "Figure":
        """Draw the confusion matrix, and save it if there is a `path`."""
        return self.confusion.plot(path, ax=ax)


class ToleranceOption(TypedDict, total=False):
    tolerance: Annotated[
        SecondsOrZero, Option("Match calls whose onsets are this near", unset="match by overlap")
    ]


class CompareOptions(ToleranceOption, AnnotatedOption, TableOptions): ...


@document_options
def compare(truth: Sources, found: Sources, **options: Unpack[CompareOptions]) -> Comparison:
    """Match found calls to true ones, one to one within each recording, and score them.

    Calls that overlap most are paired first, and two boxes must share some frequency. With
    `annotated`, calls whose middle lies elsewhere are ignored.

    Args:
        truth: Calls, or the paths of tables or folders. Only marked and confirmed calls count. The
            options about columns and tiers are for these.
        found: The same, but a folder gives its predictions if it has any. Rejected calls are left
            out.

    >>> from vocalrs import Call, compare
    >>> truth = [Call("song.wav", 0.1, 0.2, "a"), Call("song.wav", 0.3, 0.4, "b")]
    >>> scores = compare(truth, [Call("song.wav", 0.11, 0.2, "a")])
    >>> scores.recall, scores.syllable_error
    (0.5, 0.5)
    """
    validated = resolve_options(CompareOptions, options)
    tolerance, other_config = (
        validated.get("tolerance"),
        SourceConfig.from_options(validated).drop_table_layout(),
    )
    true_by_file = _group_by_real_path(
        select_ground_truth(resolve_calls(truth, SourceConfig.from_options(validated)))
    )
    predictions = resolve_calls(found, replace(other_config, prefers_predictions=True))
    detected_by_file = _group_by_real_path(
        [call for call in predictions if call.status != "rejected"]
    )
    if true_by_file and detected_by_file and not true_by_file.keys() & detected_by_file.keys():
        raise OptionError(
            f"the two sets share no recording: one has {min(true_by_file)}, and the other"
            f" {min(detected_by_file)}; check the paths, or pass audio when loading them"
        )
    spans = (
        _group_by_real_path(resolve_calls(validated["annotated"], other_config, False))
        if "annotated" in validated
        else None
    )

    pairs, missed, extra, edit_count = [], [], [], 0
    codes: dict[str | None, int] = defaultdict(lambda: len(codes))
    for file in sorted(true_by_file.keys() | detected_by_file.keys()):
        true_calls, detections = (
            _select_within(files[file], None if spans is None else spans[file])
            for files in (true_by_file, detected_by_file)
        )
        matches = _match_calls(true_calls, detections, tolerance)
        matched_indices = set(matches.values())
        pairs += [(true_calls[i], detections[j]) for i, j in matches.items()]
        missed += [call for i, call in enumerate(true_calls) if i not in matches]
        extra += [call for j, call in enumerate(detections) if j not in matched_indices]
        edit_count += _core.compute_edit_distance(
            *([codes[x.label] for x in side] for side in (true_calls, detections))
        )

    cells = Counter((true_call.label, detection.label) for true_call, detection in pairs)
    cells.update(
        [*((call.label, None) for call in missed), *((None, call.label) for call in extra)]
    )
    time_pairs = zip(
        _get_times([x for x, _ in pairs]), _get_times([x for _, x in pairs]), strict=True
    )
    return Comparison(
        tuple(pairs),
        tuple(missed),
        tuple(extra),
        Confusion.from_counts(cells),
        edit_count / max(len(pairs) + len(missed), 1),
        sum(abs(a[0] - b[0]) + abs(a[1] - b[1]) for a, b in time_pairs) / max(2 * len(pairs), 1),
    )


def _match_calls(
    true_calls: list[Call], detections: list[Call], tolerance: float | None
) -> dict[int, int]:
    """For each matched index into `true_calls`, its index into `detections`.

    Channels are matched separately if every call names one, and either list has several.
    """
    channels = [{call.channel for call in side} for side in (true_calls, detections)]
    is_by_channel = None not in channels[0] | channels[1] and max(map(len, channels)) > 1
    matches: dict[int, int] = {}
    for channel in channels[0] if is_by_channel else [None]:
        true_indices, detection_indices = (
            [i for i, x in enumerate(side) if not is_by_channel or x.channel == channel]
            for side in (true_calls, detections)
        )
        boxes = (
            _get_boxes([true_calls[i] for i in true_indices]),
            _get_boxes([detections[j] for j in detection_indices]),
        )
        matches |= {
            true_indices[i]: detection_indices[j] for i, j in _core.match_boxes(*boxes, tolerance)
        }
    return dict(sorted(matches.items()))


def _group_by_real_path(calls: Sequence[Call]) -> dict[Path, list[Call]]:
    """Each recording's calls by onset. Links are resolved, so that two paths to a file agree."""
    files: dict[Path, list[Call]] = defaultdict(list)
    for file, file_calls in group_by_file(calls).items():
        (combined := files[file.resolve()]).extend(file_calls)
        combined.sort(key=attrgetter("onset"))
    return files


def _get_times(calls: Sequence[Call]) -> list[tuple[float, float]]:
    return [(call.onset, call.offset or resolve_offset(call)) for call in calls]


def _get_boxes(calls: Sequence[Call]) -> list[tuple[float, float, float, float]]:
    return [
        (x.onset, x.offset or resolve_offset(x), x.low_hz or 0, x.high_hz or math.inf)
        for x in calls
    ]


def _select_within(calls: list[Call], spans: Sequence[Call] | None) -> list[Call]:
    """The calls whose midpoints lie in one of `spans`, or all of them if `spans` is `None`."""
    if spans is None or not calls:
        return calls
    onsets, offsets = np.reshape([(-1, -1), *_get_times(spans)], (-1, 2)).T
    middles = np.mean(_get_times(calls), axis=1)
    is_inside = (
        middles <= np.maximum.accumulate(offsets)[np.searchsorted(onsets, middles, "right") - 1]
    )
    return [call for call, keep in zip(calls, is_inside, strict=True) if keep]
