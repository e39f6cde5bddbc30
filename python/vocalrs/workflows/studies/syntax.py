"""`syntax`: the order of the calls in song."""

from collections import Counter
from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING, Annotated, Any, Unpack

import numpy as np
from numpy.typing import NDArray

from ... import _core, batch
from ..._base import markup
from ..._base.files import PathLike
from ..._base.options.common import FilePath, Seconds, TableOptions
from ..._base.options.configs import SourceConfig
from ..._base.options.declaring import Option, document_options, resolve_options
from ..._base.units import format_count, format_time
from ..._core import __version__
from ...annotations import CallColumns
from ...annotations.sources import CountInputs, list_count_inputs, load_call_columns
from ...errors import TableError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_LABELS = 2000
_BOUT_COLUMNS = ("file", "bout_onset_s", "bout_offset_s", "n_calls", "sequence")
_NO_LABEL_TEXT = "?"
_MAX_SHOWN_SUCCESSORS = 3


class SyntaxOptions(TableOptions, total=False):
    gap: Annotated[
        Seconds,
        Option("A longer silence ends a bout", unset="ten typical calls' length, and at least 1 s"),
    ]
    output: Annotated[FilePath, Option("A .csv or .jsonl file, to get each bout and its sequence")]
    transitions: Annotated[
        FilePath, Option("A .csv or .jsonl file, to get each transition's count and probability")
    ]


def _compute_entropy(counts: NDArray[Any]) -> float:
    probabilities = counts[counts > 0] / max(counts.sum(), 1)
    return float(probabilities @ np.log2(1 / probabilities))


@dataclass(frozen=True, eq=False, repr=False)
class Syntax(markup.TableReprMixin):
    """What `syntax` returns.

    Attributes:
        labels: In alphabetical order, which is that of the matrices' rows and columns.
        bouts: A table with each bout's recording, times and sequence.
        sequences: Each bout's labels, with `None` for a call that has none.
        counts: How often each row's label was followed by each column's, within a bout.
        repeats: For each label, how many runs of it there were of each length.
        gap: The silence that ended a bout, in seconds.
    """

    labels: tuple[str, ...]
    bouts: batch.Table
    sequences: list[tuple[str | None, ...]]
    counts: NDArray[np.intp]
    repeats: dict[str, dict[int, int]]
    gap: float
    notes: tuple[str, ...] = ()

    @property
    def probabilities(self) -> NDArray[np.float64]:
        """The transition matrix. A row sums to 1, or to 0 if nothing ever followed its label."""
        probabilities: NDArray[np.float64] = self.counts / np.maximum(
            self.counts.sum(1, keepdims=True), 1
        )
        return probabilities

    @property
    def transitions(self) -> batch.Table:
        """A row for each transition that occurred."""
        probabilities, names = self.probabilities, ("from", "to", "count", "probability")
        rows = (
            (self.labels[a], self.labels[b], int(self.counts[a, b]), float(probabilities[a, b]))
            for a, b in np.argwhere(self.counts).tolist()
        )
        return batch.Table((dict(zip(names, row, strict=True)) for row in rows), names)

    @property
    def n_calls(self) -> dict[str, int]:
        """For each label."""
        return {
            x: sum(run_length * n for run_length, n in run_counts.items())
            for x, run_counts in self.repeats.items()
        }

    @property
    def entropies(self) -> dict[str, float]:
        """For each label, the entropy of the label that follows it, in bits."""
        return dict(zip(self.labels, map(_compute_entropy, self.counts), strict=True))

    @property
    def entropy(self) -> float:
        """The mean of `entropies` over all transitions. It is 0 for a fixed order."""
        weights = self.counts.sum(axis=1)
        return float(weights @ list(self.entropies.values()) / max(int(weights.sum()), 1))

    @property
    def label_entropy(self) -> float:
        """The entropy of the labels in bits, whatever their order."""
        return _compute_entropy(np.array(list(self.n_calls.values())))

    def _tables(self) -> markup.ReprTables:
        values = [
            ("bouts", f"{len(self.bouts):,}, parted by over {format_time(self.gap)} of silence"),
            ("transition entropy", f"{self.entropy:.2f} bits"),
            ("label entropy", f"{self.label_entropy:.2f} bits"),
        ]
        rows = [["label", "calls", "mean run", "longest run", "entropy (bits)", "followed by"]]
        calls, entropies = self.n_calls, self.entropies
        for label, probabilities in zip(self.labels, self.probabilities, strict=True):
            likeliest = np.argsort(-probabilities, kind="stable")[:_MAX_SHOWN_SUCCESSORS]
            successors = ", ".join(
                f"{self.labels[i]} {probabilities[i]:.0%}" for i in likeliest if probabilities[i]
            )
            runs = self.repeats[label]
            cells = f"{calls[label]:,}", f"{calls[label] / sum(runs.values()):.2f}", str(max(runs))
            rows.append([label, *cells, f"{entropies[label]:.2f}", successors])
        return values, rows, self.notes

    def to_dict(self) -> dict[str, Any]:
        """Plain values, ready for JSON."""
        names = "labels", "repeats", "entropy", "entropies", "label_entropy", "gap", "notes"
        return {name: getattr(self, name) for name in names} | {
            "counts": self.counts.tolist(),
            "probabilities": self.probabilities.tolist(),
            "bouts": list(self.bouts),
            "version": __version__,
        }

    def plot(self, path: PathLike | None = None, *, shown: bool = True) -> "Figure":
        """Draw the transition matrix and its diagram, and save them if there is a `path`."""
        from ... import plotting
        from ...plotting import transitions

        left, right = plotting.create_axes_row(2, (11, 5.4), shown and path is None, sharey=False)
        transitions.plot_transitions(left, right, self.counts, self.labels)
        return plotting.finish_figure(left, path)


def compute_syntax(columns: CallColumns, gap: float | None) -> Syntax:
    file, files = columns.encode_by(lambda call: call.file)
    label, labels = columns.encode_by(lambda call: call.label)
    rows = np.flatnonzero(columns.compute_mask(lambda call: call.status != "rejected"))
    rows = rows[np.lexsort((columns.numbers[rows, 0], file[rows]))]
    file, label, (onset, offset) = file[rows], label[rows], columns.numbers[rows, :2].T
    names = sorted({labels[i] for i in np.unique(label).tolist()} - {None})
    if not names:
        raise TableError("no call has a label; label them first, as with annotate or discover")
    if len(names) > MAX_LABELS:
        raise TableError(f"there are over {MAX_LABELS:,} labels; check the column of labels")
    offset = np.where(np.isnan(offset), onset, offset)
    gap = gap or _core.compute_max_pause_s(float(np.median(offset - onset)))
    # Complex numbers compare by their real part first, so the maximum restarts in each recording.
    latest_offset = np.maximum.accumulate(file + 1j * offset).imag
    is_first = np.r_[True, (np.diff(file) != 0) | (onset[1:] - latest_offset[:-1] > gap + 1e-9)]

    label_indices = {name: i for i, name in enumerate(names)}
    index = np.array([label_indices.get(name, -1) for name in labels])[label]
    is_pair = ~is_first[1:] & (index[:-1] >= 0) & (index[1:] >= 0)
    np.add.at(
        counts := np.zeros((len(names),) * 2, np.intp), (index[:-1][is_pair], index[1:][is_pair]), 1
    )

    call_labels, separator = (
        [labels[i] for i in label.tolist()],
        "; " if any(" " in x for x in names) else " ",
    )
    bout_starts = np.flatnonzero(is_first).tolist()
    bouts, sequences, runs = [], [], Counter[tuple[str | None, int]]()
    for first, last in zip(bout_starts, [*bout_starts[1:], len(call_labels)], strict=True):
        sequences.append(sequence := tuple(call_labels[first:last]))
        runs.update((name, len(list(run))) for name, run in groupby(sequence))
        cells = (
            str(files[file[first]]),
            float(onset[first]),
            float(latest_offset[last - 1]),
            len(sequence),
        )
        text = separator.join(name or _NO_LABEL_TEXT for name in sequence)
        bouts.append(dict(zip(_BOUT_COLUMNS, (*cells, text), strict=True)))
    repeats: dict[str, dict[int, int]] = {name: {} for name in names}
    for (name, length), run_count in sorted(runs.items(), key=lambda item: item[0][1]):
        if name is not None:
            repeats[name][length] = run_count
    notes = _list_notes(columns, int((index < 0).sum()), counts)
    return Syntax(
        tuple(names), batch.Table(bouts, _BOUT_COLUMNS), sequences, counts, repeats, gap, notes
    )


def _list_notes(
    columns: CallColumns, unlabelled_count: int, counts: NDArray[np.intp]
) -> tuple[str, ...]:
    group_count = len({call.own_group for call in columns.patterns} - {None})
    # A group for each recording does not identify the singer.
    is_pooled = 1 < group_count < len({call.file for call in columns.patterns})
    unlabelled = format_count(unlabelled_count, "call")
    notes = {
        f"no transition is counted across {unlabelled} with no label": unlabelled_count,
        f"{group_count} groups are pooled; pass one group's calls for its own syntax": is_pooled,
        "no bout has two labelled calls in a row; give a longer gap": not counts.any(),
    }
    return tuple(note for note, applies in notes.items() if applies)


@document_options
def syntax(calls: CountInputs, **options: Unpack[SyntaxOptions]) -> Syntax:
    """Cut labelled calls into bouts, and find their transitions, repeats and entropy.

    A bout never spans two recordings, nor a transition two bouts. Rejected calls are left out.

    Args:
        calls: Labelled Calls, or the path of a table or folder of them.

    >>> import vocalrs
    >>> song = [vocalrs.Call("song.wav", i / 5, i / 5 + 0.1, x) for i, x in enumerate("abbabc")]
    >>> found = vocalrs.syntax(song)
    >>> found.bouts["sequence"], found.repeats["b"], found.counts.tolist()
    (['a b b a b c'], {1: 1, 2: 1}, [[0, 2, 0], [1, 1, 1], [0, 0, 0]])
    """
    validated = resolve_options(SyntaxOptions, options)
    batch.check_table_paths(validated.get("output"), transitions=validated.get("transitions"))
    result = compute_syntax(
        load_call_columns(list_count_inputs(calls), SourceConfig.from_options(validated)),
        validated.get("gap"),
    )
    if "output" in validated:
        result.bouts.save(validated["output"])
    if "transitions" in validated:
        result.transitions.save(validated["transitions"])
    return result
