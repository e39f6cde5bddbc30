"""The report sections for a survey: effort, activity, species and the calls to check."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..._base import markup
from ..._base.markup import escape_text
from ..._base.units import format_count, format_number
from ..._core import __version__
from ...annotations.call_columns import LABEL_SCORE, SCORE
from ...batch import Row
from ...batch.sampling import subsample_evenly
from ...calls import Call
from ...detection.passes import UNKNOWN
from ...workflows.studies.activity import Activity
from ...workflows.studies.tally import ActivityCounts
from . import figures, sections
from .examples import Example

_MAX_CALLS_TO_CHECK = 24
_MAX_TABLE_ROWS = 500
_MAX_SITE_COLUMNS = 10
_SAMPLE_CALL_COUNT = 300
_SAMPLE_RECORDING_COUNT = 150
_PASS_LABEL_SENTENCE = (
    " Each pass was named automatically or left as unknown, and noise was not counted."
)


@dataclass(frozen=True)
class SurveySections:
    counts: ActivityCounts

    def _count_by(self, *keys: str) -> list[Row]:
        return list(self.counts.count_by(keys))

    def _get_calls(self, indices: Any) -> list[Call]:
        """Return the counted calls at `indices`, with the labels under which they were counted."""
        calls = self.counts.columns.to_calls(self.counts.rows[indices])
        labels = [self.counts.labels[i] for i in self.counts.label[indices].tolist()]
        return [replace(call, label=label) for call, label in zip(calls, labels, strict=True)]

    def sample_calls(self) -> list[Call]:
        """Sample each label evenly over the survey, from few enough recordings to read quickly."""
        counts, sample_indices = self.counts, []
        recording_indices = counts.recording
        label_count = len(labels := np.unique(counts.label).tolist())
        for label in labels:
            indices = np.flatnonzero(counts.label == label)
            sample_recordings = subsample_evenly(
                np.unique(recording_indices[indices]).tolist(),
                max(_SAMPLE_RECORDING_COUNT // label_count, 2),
            )
            indices = indices[np.isin(recording_indices[indices], sample_recordings)]
            sample_indices += subsample_evenly(
                indices.tolist(), max(_SAMPLE_CALL_COUNT // label_count, 3)
            )
        return self._get_calls(
            np.array(sorted(sample_indices, key=recording_indices.__getitem__), np.intp)
        )

    def render_effort(self) -> str:
        night_counts = Counter(
            row["site"] for row in self._count_by("site", "night") if row["night"]
        )
        dates = sorted({row["night"] for row in self._count_by("night")} - {None})
        recording_counts, site_rows = (
            Counter(recording.site for recording in self.counts.recordings),
            self._count_by("site"),
        )
        (total,) = self._count_by()
        cards = [
            (
                "Hours recorded",
                _format_cell(total["recorded_h"]),
                f"in {format_count(recording_counts.total(), 'recording')}",
            ),
            ("Sites", f"{len(site_rows):,}", "from deployments, metadata or directories"),
            ("Nights", f"{len(dates):,}", " to ".join(dict.fromkeys(dates[:1] + dates[-1:]))),
            ("Passes", f"{total['passes']:,}", f"of {format_count(total['calls'], 'call')}"),
        ]
        header = "site", "nights", "recordings", "hours", "calls", "passes", "passes an hour"
        columns = "recorded_h", "calls", "passes", "passes_per_h"
        rows = [
            (
                row["site"],
                night_counts[row["site"]],
                recording_counts[row["site"]],
                *map(row.get, columns),
            )
            for row in site_rows
        ]
        return (
            sections.render_cards(cards)
            + markup.render_notes(map(_strip_directories, self.counts.notes))
            + _render_table(rows, header)
        )

    def render_activity(self) -> str:
        if not self.counts.is_dated:
            return markup.render_notes(
                ["no recording has a clock time, so activity cannot be drawn"]
            )
        figure = Activity(self.counts, ["site"]).plot(shown=False)
        image = figures.render_figure(figure, "Activity by hour, and by date and hour")
        return f"<figure>{image}</figure>"

    def render_species(self) -> str:
        night_counts, site_rows_by_label = Counter[Any](), defaultdict[Any, list[Row]](list)
        night_counts.update(
            x["label"] for x in self._count_by("label", "night") if x["calls"] and x["night"]
        )
        for row in self._count_by("label", "site"):
            site_rows_by_label[row["label"]].append(row)
        label_rows = sorted(self._count_by("label"), key=lambda row: -row["passes"])
        rows = [
            (
                x["label"] or "no label", x["passes"], x["calls"], x["buzzes"], x["minutes"],
                sum(site_row["calls"] > 0 for site_row in site_rows_by_label[x["label"]]),
                night_counts[x["label"]],
            )
            for x in label_rows
        ]  # fmt: skip
        header = (
            "label",
            "passes",
            "calls",
            "feeding buzzes",
            "minutes with a call",
            "sites",
            "nights",
        )
        parts = [_render_table(rows, header)]
        site_names = self.counts.segments.site_names
        if 1 < len(site_names) <= _MAX_SITE_COLUMNS:
            rates = []
            for label_row in label_rows:
                rates_by_site = {
                    x["site"]: x["passes_per_h"] for x in site_rows_by_label[label_row["label"]]
                }
                cells = [rates_by_site.get(name, "not searched") for name in site_names]
                rates.append([label_row["label"] or "no label", *cells])
            parts += [
                "<h3>Passes for each hour recorded</h3>",
                _render_table(rates, ("label", *site_names)),
            ]
        if not any(self.counts.labels):
            parts.append(
                markup.render_notes(["to name the species, survey with a model from train"])
            )
        return "".join(parts)

    def render_calls_to_check(self) -> str:
        """Show one call from each of the least certain unchecked passes.

        Labels take turns, rarest first. A pass's confidence is the mean label score of its calls.
        """
        counts = self.counts
        is_unchecked = counts.columns.compute_mask(lambda call: call.status == "predicted")[
            counts.rows
        ]
        scores, label_scores = counts.columns.numbers[counts.rows][:, [SCORE, LABEL_SCORE]].T
        _, pass_indices = np.unique(
            counts.pass_index * len(counts.labels) + counts.label, return_inverse=True
        )
        pass_confidences = (
            np.bincount(pass_indices, np.nan_to_num(label_scores)) / np.bincount(pass_indices)
        )[pass_indices]
        # Sort by confidence, then by descending score. Each pass is thus represented by its loudest
        # call, and unscored passes come loudest first.
        order = np.lexsort((-np.nan_to_num(scores), pass_confidences))
        order = order[is_unchecked[order]]
        order = order[np.sort(np.unique(pass_indices[order], return_index=True)[1])]
        pass_counts = np.bincount(counts.label[order], minlength=len(counts.labels))
        candidates_by_label = [
            order[counts.label[order] == i][:_MAX_CALLS_TO_CHECK]
            for i in pass_counts.argsort(kind="stable")
        ]
        indices = [
            candidates[i]
            for i in range(_MAX_CALLS_TO_CHECK)
            for candidates in candidates_by_label
            if i < len(candidates)
        ][:_MAX_CALLS_TO_CHECK]
        if not indices:
            return "<p>No call is waiting to be checked.</p>"
        indices.sort(key=lambda index: (pass_counts[counts.label[index]], counts.label[index]))
        parts = [
            "<p>The rarest labels come first. Each picture is the loudest call of one of its"
            " label's least certain passes. To confirm or reject calls, open the table with"
            ' <code>vocalrs review</code>.</p><div class="grid">'
        ]
        sites = [counts.recordings[i].site for i in counts.recording[indices].tolist()]
        for index, call, site in zip(indices, self._get_calls(indices), sites, strict=True):
            is_scored = call.label not in (None, UNKNOWN) and call.label_score is not None
            confidence_text = f", {sections.format_confidence(pass_confidences[index])}" * is_scored
            label_text = escape_text(call.label or "no label")
            caption = f"<p><b>{label_text}</b>{confidence_text}, at {escape_text(site)}</p>"
            parts.append(sections.render_example(Example(call, None), None, False, caption))
        return "".join([*parts, "</div>"])

    def format_methods(self) -> str:
        (total,) = self._count_by()
        has_pass_labels = "pass_label" in self.counts.columns.extra and any(
            self.counts.counted_labels
        )
        hours = f" ({_format_cell(total['recorded_h'])} h)" * (total["recorded_h"] is not None)
        return (
            f"Activity in {format_count(len(self.counts.recordings), 'recording')}{hours} was"
            " counted with"
            f" vocalrs {__version__}. A pass was one caller's calls, grouped by their rhythm, pitch"
            " and level, up to a pause of 1 s or of ten call lengths if that was longer. Nights ran"
            " from noon to noon, and rates are for each hour recorded."
        ) + _PASS_LABEL_SENTENCE * has_pass_labels


def _strip_directories(note: str) -> str:
    """Reduce the indented paths that follow a note's message to a list of file names."""
    message, *paths = note.split("\n  ")
    return " ".join([message, ", ".join(Path(path).name for path in paths)]).strip()


def _format_cell(value: Any) -> str:
    return value or "not known" if isinstance(value, str | None) else format_number(value)


def _render_table(rows: Sequence[Sequence[Any]], header: Sequence[str]) -> str:
    table = markup.render_table(
        (list(map(_format_cell, row)) for row in rows[:_MAX_TABLE_ROWS]), header
    )
    truncation_notes = [f"these are the first {_MAX_TABLE_ROWS} of {len(rows):,} rows"] * (
        len(rows) > _MAX_TABLE_ROWS
    )
    return f'<div class="scroll">{table}</div>{markup.render_notes(truncation_notes)}'
