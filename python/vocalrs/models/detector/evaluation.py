"""Cross-validation of a detector."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from ..._base.files import PathLike
from ..._base.options.declaring import document_options, resolve_options
from ..._base.units import format_count
from ...annotations.sources import Examples, Sources
from ...calls import group_by_file
from ...errors import OptionError
from ...hmm import Array
from ..scoring.comparison import Comparison, ToleranceOption, compare
from ..scoring.splitting import FoldsOption
from .trained import compute_log_odds
from .training import DetectorOptions, find_candidates, fit_detector
from .training_set import DetectorConfig, DetectorTrainingSet

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# The curves are sampled at these thresholds on a frame's log odds or energy.
_FRAME_THRESHOLDS = np.sinh(np.linspace(-7, 7, 1401))


@dataclass(frozen=True, eq=False, repr=False)
class DetectorEvaluation:
    """What `evaluate_detector` returns.

    Attributes:
        calls: The detected calls against the true ones, with their F1 and `false_records`.
        sensitivity, specificity, precision: For frames, as the threshold on their evidence rises.
    """

    calls: Comparison
    sensitivity: Array
    specificity: Array
    precision: Array
    folds: int

    @property
    def f1(self) -> float:
        return self.calls.f1

    @property
    def equal_error(self) -> float:
        """The fraction of frames that are misclassified where sensitivity equals specificity."""
        return 1 - float(np.interp(0, self.specificity - self.sensitivity, self.sensitivity))

    @property
    def roc_area(self) -> float:
        return float(np.diff(self.specificity) @ (self.sensitivity[1:] + self.sensitivity[:-1]) / 2)

    def __repr__(self) -> str:
        frames = f"frames: equal error {self.equal_error:.1%}, ROC area {self.roc_area:.3f}"
        return f"{self.calls}\n{frames}; {format_count(self.folds, 'fold')} by recording"

    def to_dict(self) -> dict[str, Any]:
        """Plain values, ready for JSON."""
        scalars = ("f1", "equal_error", "roc_area", "folds")
        curves = {
            name: getattr(self, name).tolist()
            for name in ("sensitivity", "specificity", "precision")
        }
        return (
            {name: getattr(self, name) for name in scalars}
            | {"calls": self.calls.to_dict()}
            | curves
        )

    def plot(self, path: PathLike | None = None, *, ax: "Axes | None" = None) -> "Figure":
        """Draw the ROC and precision-recall curves, and save them if there is a `path`."""
        from ... import plotting

        ax = ax or plotting.create_square_axes(0, use_pyplot=path is None)
        plotting.plot_detection_curves(
            ax, self.sensitivity, self.specificity, self.precision, self.equal_error
        )
        return plotting.finish_figure(ax, path)


class EvaluateDetectorOptions(FoldsOption, ToleranceOption, DetectorOptions): ...


@document_options
def evaluate_detector(
    calls: Sources, **options: Unpack[EvaluateDetectorOptions]
) -> DetectorEvaluation:
    """Cross-validate `train_detector`, keeping each recording together.

    As many folds as there are recordings, or more, leaves out one at a time.

    Args:
        calls: Calls, or the paths of tables or folders. Only those that a person marked or
            confirmed count as true.

    >>> import vocalrs
    >>> vocalrs.evaluate_detector(vocalrs.examples.finch_calls(0, 1, 2)).f1
    1.0
    """
    validated = resolve_options(EvaluateDetectorOptions, options)
    config = DetectorConfig.from_options(validated)
    training_set = DetectorTrainingSet.from_examples(
        Examples.from_sources(calls, config, is_evaluation=True), config
    )
    files_with_calls = {chunk.recording.file for chunk in training_set.chunks if chunk.calls}
    if len(files_with_calls) < 2:
        raise OptionError("cross-validation needs calls in two or more recordings")
    files = sorted(
        group_by_file(x.recording for x in training_set.chunks),
        key=lambda x: (x not in files_with_calls, x),
    )
    folds = min(validated["folds"], len(files))

    detections, counts = [], np.zeros((2, len(_FRAME_THRESHOLDS) + 1))
    for fold in range(folds):
        test_files = set(files[fold::folds])
        detector = fit_detector(
            replace(
                training_set,
                chunks=[x for x in training_set.chunks if x.recording.file not in test_files],
            ),
            config,
        )
        for chunk in (x for x in training_set.chunks if x.recording.file in test_files):
            log_odds = compute_log_odds(detector.models, chunk.track, chunk.search)
            detections += [
                replace(chunk.recording, onset=onset, offset=offset, status="predicted")
                for onset, offset, segment_log_odds in find_candidates(
                    chunk, log_odds, detector.criteria, bool(detector.models)
                )
                if detector.criteria.is_accepted(segment_log_odds)
            ]
            for row, mask in zip(counts, (chunk.is_call, chunk.is_background), strict=True):
                row += np.bincount(
                    np.searchsorted(_FRAME_THRESHOLDS, log_odds[mask]), minlength=len(row)
                )

    hits, false_alarms = np.pad(counts[:, ::-1].cumsum(axis=1)[:, ::-1], ((0, 0), (0, 1)))
    truth = [call for chunk in training_set.chunks for call in chunk.calls]
    return DetectorEvaluation(
        compare(truth, detections, tolerance=validated.get("tolerance")),
        hits / hits[0],
        1 - false_alarms / max(false_alarms[0], 1),
        np.divide(hits, hits + false_alarms, out=np.ones_like(hits), where=hits + false_alarms > 0),
        folds,
    )
