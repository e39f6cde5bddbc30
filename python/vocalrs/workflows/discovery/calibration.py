"""`calibrate`: how many hits are right above each score, from a checked sample of them."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Unpack

import numpy as np

from ..._base import checks, markup
from ..._base.files import PathLike
from ..._base.options.common import Fraction, TableOptions
from ..._base.options.configs import SourceConfig
from ..._base.options.declaring import Option, document_options, resolve_options
from ..._base.units import format_list
from ..._core import __version__
from ...annotations.header_names import FIRST_LABEL, FIRST_LABEL_SCORE
from ...annotations.sources import Sources, resolve_calls
from ...calls import Call
from ...errors import OptionError, TableError, warn
from .precision_curve import Curve

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_NO_LABEL = "(none)"


class CalibrateOptions(TableOptions, total=False):
    precision: Annotated[Fraction, Option("The fraction of hits that must be right", 0.9)]


@dataclass(frozen=True, eq=False, repr=False)
class Calibration(markup.TableReprMixin):
    """What `calibrate` returns. `curves` has one for each label with a verdict, and
    `unchecked` names the other labels.
    """

    curves: dict[str, Curve]
    precision: float
    unchecked: tuple[str, ...] = ()

    def threshold(
        self, precision: float | None = None, *, label: str | None = None, safe: bool = False
    ) -> float | None:
        """The lowest score that reaches the given precision, or `None` if no score does.

        It is the score of a confirmed hit, so it is never below the scores that were checked.

        Args:
            precision: That fraction. The default is the one given to `calibrate`.
            label: Whose threshold. The default is one that serves every label.
            safe: Whether even the interval's lower end must reach `precision`.
        """
        target = (
            self.precision
            if precision is None
            else checks.check_probability("precision", precision)
        )
        if label in self.unchecked:
            return None
        if label is not None:
            checks.check_known_names([label], self.curves, "label")
        indices = {
            x: self.curves[x].find_threshold_index(target, safe)
            for x in self.curves
            if label in (None, x)
        }
        if lacking := [x for x, index in indices.items() if index is None]:
            if len(lacking) < len(indices):
                warn(f"ask for one label's threshold, since these have none:{format_list(lacking)}")
            return None
        return max(float(self.curves[x].scores[index]) for x, index in indices.items())

    def _tables(self) -> markup.ReprTables:
        header = ["label", "checked", "right", "threshold", "hits kept", "precision there"]
        rows, notes = [[*header, "confirmed calls lost"]], []
        for label, curve in self.curves.items():
            cells = [curve.explain_missing_threshold(self.precision), "", "", ""]
            if (index := curve.find_threshold_index(self.precision)) is not None:
                cells = curve.format_threshold(index)
            rows.append([label, f"{curve.checked:,}", f"{curve.right:,}", *cells])
            if advice := curve.format_advice(self.precision):
                notes.append(f"{label}: {advice}")
        rows += [[label, "0", "0", "too few checked", "", "", ""] for label in self.unchecked]
        return [("wanted precision", f"{self.precision:.1%}")], rows, notes

    def to_dict(self) -> dict[str, Any]:
        """Plain values, ready for JSON."""
        labels = {}
        for label, curve in self.curves.items():
            index = curve.find_threshold_index(self.precision)
            labels[label] = {
                **{name: np.asarray(value).tolist() for name, value in curve._asdict().items()},
                "threshold": self.threshold(label=label),
                "lost_fraction": None if index is None else int(curve.lost[index]) / curve.right,
                "check_next": curve.get_scores_to_check(self.precision),
            }
        return {
            "precision": self.precision,
            "labels": labels,
            "unchecked": self.unchecked,
            "version": __version__,
        }

    def plot(self, path: PathLike | None = None, *, ax: "Axes | None" = None) -> "Figure":
        """Draw each label's precision against the threshold, and save it if there is a `path`."""
        from ... import plotting
        from ...plotting import discovery as discovery_plots

        ax = ax or plotting.create_square_axes(0, use_pyplot=path is None)
        for label, curve in self.curves.items():
            discovery_plots.plot_precision_curve(
                ax, label, curve.scores, np.array([curve.precision, curve.low, curve.high])
            )
        ax.axhline(100 * self.precision, color="grey", linestyle=":")
        return plotting.finish_figure(ax, path)


def get_score(call: Call) -> float | None:
    return call.score if call.label_score is None else call.label_score


def group_by_predicted_label(calls: Sequence[Call]) -> dict[str | None, list[Call]]:
    """Group each call under the label that its score is for, by that label's present name."""
    name_counts = defaultdict[str | None, Counter[str | None]](Counter)
    for call in calls:
        if not call.extra.get(FIRST_LABEL_SCORE) and get_score(call) is not None:
            name_counts[call.extra.get(FIRST_LABEL) or call.label][call.label] += 1
    present_names = {label: counts.most_common(1)[0][0] for label, counts in name_counts.items()}
    groups = defaultdict(list)
    for call in calls:
        label = call.label
        if call.extra.get(FIRST_LABEL_SCORE):
            label = call.extra.get(FIRST_LABEL) or None
            label = present_names.get(label, label)
        groups[label].append(call)
    return groups


def fit_label_curve(label: str | None, calls: Sequence[Call]) -> Curve | None:
    """Fit one group of `group_by_predicted_label`. `None` if no call with a score was checked."""
    scores, decisions = [], []
    for call in calls:
        score = get_score(call)
        if first_score := call.extra.get(FIRST_LABEL_SCORE):
            try:
                score = checks.check_number("", float(first_score))
            except ValueError, OptionError:
                raise TableError(
                    f"{FIRST_LABEL_SCORE} must be a number, not {first_score!r}"
                ) from None
        if score is not None:
            scores.append(score)
            is_right = call.is_truth and call.label == label
            decisions.append(np.nan if call.status == "predicted" else is_right)
    if np.isnan(decisions).all():
        return None
    return Curve.fit(np.array(scores, float), np.array(decisions, float))


def fit_curves(calls: Sequence[Call]) -> dict[str, Curve]:
    curves = {
        str(label or _NO_LABEL): curve
        for label, label_calls in group_by_predicted_label(calls).items()
        if (curve := fit_label_curve(label, label_calls))
    }
    return dict(sorted(curves.items()))


@document_options
def calibrate(calls: Sources, **options: Unpack[CalibrateOptions]) -> Calibration:
    """From checked hits, how many are right above each score, and the threshold for a precision.

    Confirmed hits are right, and rejected or relabelled ones wrong. Pass the unchecked hits too,
    since they show how many there are at each score.

    Args:
        calls: Hits, or the paths of tables of them.

    >>> import vocalrs
    >>> verdicts = ["rejected"] * 30 + ["confirmed"] * 20
    >>> hits = [
    ...     vocalrs.Call("night.wav", i, i + 1, "owl", label_score=i / 50, status=status)
    ...     for i, status in enumerate(verdicts)
    ... ]
    >>> vocalrs.calibrate(hits).threshold(precision=0.9)
    0.6
    """
    validated = resolve_options(CalibrateOptions, options)
    if not (
        curves := fit_curves(hits := resolve_calls(calls, SourceConfig.from_options(validated)))
    ):
        raise TableError(
            "no hit has both a score and a verdict; confirm or reject some in vocalrs review, and"
            " pass the table that it writes"
        )
    unchecked = {str(x.label or _NO_LABEL) for x in hits if x.status == "predicted"} - set(curves)
    return Calibration(curves, validated["precision"], tuple(sorted(unchecked)))
