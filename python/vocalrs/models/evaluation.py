"""Cross-validation."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, Literal, Unpack

import numpy as np

from .. import batch
from .._base import markup
from .._base.files import PathLike
from .._base.options.common import Seed
from .._base.options.declaring import Option, document_options, resolve_options
from .._base.units import format_count
from .._core import __version__
from ..analysis.settings.training_settings import get_min_sample_rate, select_training_settings
from ..annotations import CallsOutput, check_output, save_predictions
from ..annotations.sources import Examples, Sources
from ..annotations.sources.examples import AnnotatedOption
from ..audio import cache_decoded_audio
from ..calls import Call
from ..errors import OptionError
from ..settings import Settings
from .classifier.builder import ClassifierBuilder, ClassifierOptions, group_by_class
from .classifier.call_features import CallFeatures
from .one_class_evaluation import CallPair, list_test_calls, run_one_class_fold
from .scoring.confusion import Confusion
from .scoring.splitting import FoldsOption, Split, assign_folds
from .training_config import TrainingConfig, UnlabelledOption
from .training_set import check_training_size, collect_labels
from .weak_labels import expand_weak_labels

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class ValidationOptions(FoldsOption, ClassifierOptions, total=False):
    split: Annotated[
        Literal["group", "call"] | None,
        Option("What is kept together in a fold; call flatters the score", "group"),
    ]
    seed: Annotated[Seed, Option("Picks the folds", 0)]


class EvaluateOptions(UnlabelledOption, AnnotatedOption, ValidationOptions, CallsOutput): ...


@dataclass(frozen=True, kw_only=True)
class ValidationConfig(TrainingConfig):
    """How to train, and how to divide the calls into folds."""

    folds: int
    split: Literal["group", "call"]
    seed: int


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(markup.TableReprMixin):
    """What `evaluate` returns. Accuracies are fractions of 1, and a call given no label is wrong.

    Attributes:
        spread: For each main score, the standard deviation over the folds. Those are `accuracy`
            and `balanced_accuracy`, or for one class `precision` and `recall`.
        pairs: Each tested call, with the same call as a model that had not seen it labelled it. For
            one class, a sound that is no call comes with no label of its own.
        notes: What a reader of the score must know.
    """

    confusion: Confusion
    spread: dict[str, float]
    folds: int
    pairs: tuple[tuple[Call, Call], ...]
    settings: Settings
    notes: tuple[str, ...]

    @property
    def accuracy(self) -> float:
        return self.confusion.accuracy

    @property
    def balanced_accuracy(self) -> float:
        return self.confusion.balanced_accuracy

    @property
    def precision(self) -> float:
        return self.confusion.precision

    @property
    def recall(self) -> float:
        return self.confusion.recall

    @property
    def calls(self) -> list[Call]:
        """The tested calls as they were labelled, with `extra["true_label"]`."""
        return [
            replace(predicted, extra={**predicted.extra, "true_label": true.label or ""})
            for true, predicted in self.pairs
        ]

    def _tables(self) -> markup.ReprTables:
        rows = [
            (name.replace("_", " "), f"{getattr(self, name):.1%} (sd {100 * sd:.1f})")
            for name, sd in self.spread.items()
        ]
        if "precision" in self.spread and not any(predicted.label for _, predicted in self.pairs):
            rows[0] = "precision", "unknown, since nothing was found"
        tested_count = sum(true.status != "predicted" for true, _ in self.pairs)
        rows.append(
            (
                "tested",
                f"{format_count(tested_count, 'call')} in {format_count(self.folds, 'fold')}",
            )
        )
        rows.append(("settings", Settings.__str__(self.settings)))
        return rows, self.confusion.format_rows(), self.notes

    def to_dict(self) -> dict[str, Any]:
        """Plain values, ready for JSON."""
        return {
            "accuracy": self.accuracy,
            "balanced_accuracy": self.balanced_accuracy,
            "precision": self.precision,
            "recall": self.recall,
            "spread": self.spread,
            "folds": self.folds,
            "n_calls": len(self.pairs),
            "confusion": self.confusion.to_dict(),
            "settings": self.settings.values(),
            "notes": list(self.notes),
            "version": __version__,
        }

    def plot(self, path: PathLike | None = None, *, ax: "Axes | None" = None) -> "Figure":
        """Draw the confusion matrix, and save it if there is a `path`."""
        return self.confusion.plot(path, ax=ax)


@document_options
def evaluate(calls: Sources, **options: Unpack[EvaluateOptions]) -> Evaluation:
    """Cross-validate `train` and `classify`, keeping each group's calls together.

    A class with one group is split by call, and one with a single call only trains. The result's
    notes say so. A single class is scored by precision and recall: against the rejected calls if
    there are any, and else by searching each fold's recordings.

    Args:
        calls: Labelled calls, or the paths of tables or folders. Only those that a person marked or
            confirmed count.

    >>> import vocalrs
    >>> vocalrs.evaluate(vocalrs.examples.finch_calls(0, 1, 2), folds=3).accuracy
    1.0
    """
    validated = resolve_options(EvaluateOptions, options)
    config = ValidationConfig.from_options(validated)
    output, output_format = validated.get("output"), validated.get("format")
    examples = Examples.from_labelled_sources(calls, config.source, is_evaluation=True)
    check_output(output, output_format, {call.file for call in examples.calls})
    with cache_decoded_audio(call.file for call in examples.calls):
        if len(collect_labels(examples.calls)) == 1:
            result = _evaluate_one_class(examples, config)
        elif config.unlabelled is not None or config.annotated is not None:
            raise OptionError("unlabelled and annotated are for evaluating a single class")
        else:
            validation = CrossValidation(examples, config)
            settings = select_training_settings(validation.calls, config.estimate_options)
            result = validation.run(settings, config.progress)
    if output is not None:
        save_predictions(result.calls, output, output_format)
    return result


def _assign_folds(
    calls: Sequence[Call], unknown_calls: Sequence[Call], config: ValidationConfig
) -> tuple[list[Split], list[str]]:
    """A train/test split for each fold, and the notes that qualify a score on them."""
    is_by_call = config.split == "call"
    grouped_calls = [replace(x, group=str(i)) for i, x in enumerate(calls)] if is_by_call else calls
    if not (splits := assign_folds(grouped_calls, config.folds, config.seed)):
        raise OptionError("cross-validation needs at least two calls with one label")
    notes = splits[0].list_notes(sum(call.is_truth for call in unknown_calls))
    optimism_note = "the score is optimistic: calls of one group are on both sides"
    return splits, [optimism_note] * is_by_call + notes


def _summarise_folds(
    pairs_by_fold: Sequence[Sequence[CallPair]],
    all_pairs: Sequence[CallPair],
    metric_names: Sequence[str],
    settings: Settings,
    notes: Sequence[str],
) -> Evaluation:
    confusions = list(map(_count_confusions, pairs_by_fold))
    return Evaluation(
        confusion=_count_confusions(all_pairs),
        spread={
            name: float(np.std([getattr(confusion, name) for confusion in confusions]))
            for name in metric_names
        },
        folds=len(pairs_by_fold),
        pairs=tuple(all_pairs),
        settings=settings,
        notes=tuple(notes),
    )


def _evaluate_one_class(examples: Examples, config: ValidationConfig) -> Evaluation:
    calls = [replace(call, label=call.label or "rejected") for call in list_test_calls(examples)]
    splits, notes = _assign_folds(calls, examples.unknown, config)
    if not examples.rejected and config.annotated is None:
        notes.append(
            "a hit where no call is marked counts as false; if only parts of the recordings were"
            " marked, name those as annotated (--annotated)"
        )
    results = (run_one_class_fold(examples, split, config.disable_progress()) for split in splits)
    pairs_by_fold = list(batch.report_progress(results, len(splits), config.progress))
    all_pairs = [pair for pairs in pairs_by_fold for pair in pairs]
    settings = select_training_settings(examples.calls, config.estimate_options)
    return _summarise_folds(pairs_by_fold, all_pairs, ("precision", "recall"), settings, notes)


class CrossValidation:
    """Calls of at least two classes and their folds, on which any settings can be evaluated."""

    def __init__(self, examples: Examples, config: ValidationConfig) -> None:
        self.config, self.labels = config, collect_labels(examples.calls)
        if len(self.labels) < 2:
            raise OptionError("comparing settings needs two labels; check label_column")
        self.calls = (expand_weak_labels(examples, config.thread_count) or examples).calls
        self.splits, self.notes = _assign_folds(self.calls, examples.unknown, config)
        if self.calls is not examples.calls:
            self.notes.append("the labels are of whole files, so the calls in them were tested")

    def run(self, settings: Settings, progress: bool | None = False) -> Evaluation:
        """Extract the features once, then train and test a classifier on each fold."""
        config, calls = self.config, self.calls
        builder = ClassifierBuilder.from_config(
            settings, config.classifier, get_min_sample_rate(calls)
        )
        check_training_size(builder, calls)
        features = builder.extract_features(calls, config.thread_count, progress)
        run_fold = partial(self._run_fold, builder, features)
        folds = list(batch.map_parallel(run_fold, self.splits, config.thread_count))
        all_pairs = [pair for _, pair in sorted(item for fold in folds for item in fold.items())]
        pairs_by_fold = [list(fold.values()) for fold in folds]
        metric_names = "accuracy", "balanced_accuracy"
        return _summarise_folds(pairs_by_fold, all_pairs, metric_names, settings, self.notes)

    def _run_fold(
        self, builder: ClassifierBuilder, features: Sequence[CallFeatures], split: Split
    ) -> dict[int, CallPair]:
        """The truth and the prediction for each test call, by its index in `self.calls`."""
        training = ((self.calls[i], x) for i, x in enumerate(features) if not split.is_test[i])
        classifier, _ = builder.fit(group_by_class(self.labels, training), 1)
        test_indices = np.flatnonzero(split.is_test).tolist()
        predictions = classifier.predict([features[i] for i in test_indices], 1)
        return {
            i: (self.calls[i], prediction.apply_to(self.calls[i], self.labels))
            for i, prediction in zip(test_indices, predictions, strict=True)
        }


def _count_confusions(pairs: Sequence[CallPair]) -> Confusion:
    return Confusion.from_counts(
        Counter((true.label, predicted.label) for true, predicted in pairs)
    )
