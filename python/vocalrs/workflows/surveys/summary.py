"""A survey's row for each recording, and its row for each pass."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from statistics import mean, median

from ... import batch
from ..._base.spreadsheet import PROVENANCE_COLUMNS
from ...detection import Detection
from ...detection.passes import NOISE, UNKNOWN, group_indices_by_pass, rank_labels
from ..effort import Effort

SUMMARY_COLUMNS = (
    "file", "timestamp", "duration_s", "n_calls", "label", "label_share", "label_score", "counts",
    "band_low_hz", "band_high_hz", "channel", "site", "species", "n_passes", "n_buzzes",
    "pass_counts", "model_labels", "note", *PROVENANCE_COLUMNS,
)  # fmt: skip
PASS_COLUMNS = batch.build_table_header((
    "pass", "pass_label", "label_score", "site", "clock_time", "n_calls", "n_buzzes", "low_hz",
    "high_hz", "peak_hz", "call_length_s", "interval_s", "time_expansion",
))  # fmt: skip


class Survey(batch.Table):
    """A row for each call. `recordings` has one for each recording, with or without calls."""

    def __init__(
        self,
        rows: Iterable[batch.Row],
        columns: Sequence[str],
        recordings: batch.Table,
        effort: Effort,
    ) -> None:
        super().__init__(rows, columns)
        self.recordings, self._effort = recordings, effort


def list_species(calls: Sequence[Detection]) -> list[str]:
    """The species that passes were named for, by call count; or else `unknown` or `noise`."""
    call_counts = Counter(call.pass_label for call in calls if call.pass_label is not None)
    species = [name for name, _ in call_counts.most_common() if name not in (UNKNOWN, NOISE)]
    return species or [name for name in (UNKNOWN, NOISE) if name in call_counts][:1]


def summarise_calls(calls: Sequence[Detection]) -> batch.Row:
    """A recording's counts and main label, as columns of the summary."""
    passes = [calls[members[0]].pass_label for members in group_indices_by_pass(calls)]
    row: batch.Row = {
        "n_calls": len(calls),
        "n_passes": len(passes) - passes.count(NOISE),
        "n_buzzes": len({call.buzz for call in calls} - {None}),
    }
    if species := list_species(calls):
        row |= {"species": "; ".join(species), "pass_counts": dict(Counter(passes).most_common())}
    if labels := rank_labels(calls):
        label, scores = next(iter(labels.items()))
        row |= {
            "label": label,
            "label_share": round(len(scores) / len(calls), 4),
            "label_score": round(mean(scores), 4),
            "counts": {name: len(members) for name, members in labels.items()},
        }
    return row


def build_pass_rows(calls: Sequence[Detection]) -> Iterator[batch.Row]:
    """A row for each pass. Its measures are medians over the calls outside any buzz."""
    for members in ([calls[i] for i in indices] for indices in group_indices_by_pass(calls)):
        first, search_calls = members[0], [call for call in members if not call.buzz] or members
        label = None if first.pass_label in (UNKNOWN, NOISE) else first.pass_label
        measures = {
            **{x: [getattr(call, x) for call in search_calls] for x in ("peak_hz", "label_score")},
            "call_length_s": [call.offset - call.onset for call in search_calls],
            "interval_s": [b.onset - a.onset for a, b in pairwise(search_calls)],
        }
        limits = [x for call in members for x in (call.low_hz, call.high_hz) if x is not None]
        yield {
            "onset_s": first.onset,
            "offset_s": max(call.offset for call in members),
            "label": label,
            "pass": first.pass_number,
            "pass_label": first.pass_label,
            "n_calls": len(members),
            "n_buzzes": len({call.buzz for call in members} - {None}),
            "low_hz": min(limits, default=None),
            "high_hz": max(limits, default=None),
        } | {
            name: round(median(values), 6)
            if (values := [x for x in members if x is not None])
            else None
            for name, members in measures.items()
        }
