"""`TrainingSet`: the calls and spans to train on, and the task that they imply."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from ..analysis.settings.training_settings import get_min_sample_rate, select_training_settings
from ..annotations.sources import Examples, load_spans
from ..calls import Call
from ..errors import AudioError, OptionError
from ..hmm import Array
from .classifier.builder import ClassifierBuilder
from .passes.pass_classifier import PassClassifier
from .passes.pass_training import train_pass_classifier
from .sequence.decoder_training import is_song
from .training_calls import fingerprint_calls
from .training_config import TrainingConfig
from .weak_labels import expand_weak_labels, is_full_recording, trim_annotations

MAX_CLASSES = 1000
_MAX_GAUSSIANS = 30_000
# The limit on one call's frames * Gaussians. Baum-Welch stores several numbers for each pair.
_MAX_TRELLIS_SIZE = 20_000_000


class Task(Enum):
    """How calls are located in the training recordings, and in new ones unless passes are used."""

    # Consecutive syllables, with an HMM decoder.
    SEQUENCE = auto()
    # Boxes among other sounds, by their similarity to the examples.
    SEARCH = auto()


@dataclass(frozen=True, kw_only=True, eq=False)
class TrainingSet:
    """Everything that training infers from its input before it fits a model.

    Attributes:
        examples: If `is_library`, the calls that were detected in the labelled files.
        classifier_calls: `examples.calls`, followed by trimmed copies if they have wide margins.
        background: Spans that contain no call.
        annotated: Spans in which every call is annotated, or `None` if that is not known.
        unlabelled: Spans that may contain calls.
        fingerprints: Those of the calls as they were supplied.
        builder: The classifier's structure, with the model's `settings`.
        passes: The training passes, if the labels are bat species.
    """

    labels: tuple[str, ...]
    examples: Examples
    classifier_calls: Sequence[Call]
    background: Sequence[Call]
    annotated: Sequence[Call] | None
    unlabelled: Sequence[Call]
    fingerprints: Array
    is_library: bool
    builder: ClassifierBuilder
    task: Task
    passes: PassClassifier | None

    @property
    def detects_passes(self) -> bool:
        """Whether the model will use the untrained detector, and so needs no decoder or search."""
        return self.passes is not None and len(self.labels) > 1


def build_training_set(
    examples: Examples, unlabelled: Sequence[Call], config: TrainingConfig
) -> TrainingSet:
    """Choose the settings and the task. A weak label is expanded into the calls in its file."""
    background = load_spans(config.background, config.source) or []
    annotated = load_spans(config.annotated, config.source)
    labels, fingerprints = collect_labels(examples.calls), fingerprint_calls(examples.calls)
    library = expand_weak_labels(examples, config.thread_count)
    calls = (examples := library or examples).calls
    settings = select_training_settings(calls, config.estimate_options)
    builder = ClassifierBuilder.from_config(settings, config.classifier, get_min_sample_rate(calls))

    is_sequence = is_song(calls, bool(unlabelled))
    trimmed = [] if is_sequence or library else trim_annotations(calls, config.thread_count)
    # Tightly cut clips of several classes are usually the syllables of one singer.
    are_tight_clips = not trimmed and len(labels) > 1 and all(map(is_full_recording, calls))
    is_sequence |= are_tight_clips and not (unlabelled or builder.is_ultrasonic)
    # The decoder does not upsample, so it is not the default for mixed sample rates.
    is_sequence &= not builder.upsampled_rates_hz
    if config.song is not None:
        is_sequence = config.song
    check_training_size(builder, calls)
    passes = None
    if builder.is_ultrasonic:
        passes = train_pass_classifier(calls, labels, config.thread_count)
    return TrainingSet(
        labels=labels,
        examples=examples,
        classifier_calls=calls + trimmed,
        background=background,
        annotated=annotated,
        unlabelled=unlabelled,
        fingerprints=fingerprints,
        is_library=library is not None,
        builder=builder,
        task=Task.SEQUENCE if is_sequence else Task.SEARCH,
        passes=passes,
    )


def collect_labels(calls: Sequence[Call]) -> tuple[str, ...]:
    """The distinct labels, sorted."""
    labels = tuple(sorted({str(call.label) for call in calls}))
    if len(labels) > MAX_CLASSES:
        raise OptionError(
            f"{len(labels):,} labels are over the limit of {MAX_CLASSES:,}; check label_column"
        )
    return labels


def check_training_size(builder: ClassifierBuilder, calls: Sequence[Call]) -> None:
    """Raise an error if the model, or the trellis of the longest call, would exhaust memory."""
    gaussians_per_class = math.prod(builder.shape)
    if (total := gaussians_per_class * len({call.label for call in calls})) > _MAX_GAUSSIANS:
        raise OptionError(
            f"labels times states times mixtures is {total:,}, and the limit is {_MAX_GAUSSIANS:,}"
        )
    longest = max(calls, key=lambda call: call.duration or 0)
    frame_count = (longest.duration or 0) / builder.settings.hop
    if frame_count * max(gaussians_per_class, 20) > _MAX_TRELLIS_SIZE:
        raise AudioError(
            f"the call at {longest.onset:g} s in {longest.file} is too long to learn from, lasting"
            f" {longest.duration:g} s; mark the calls in it, or use fewer states and a longer hop"
        )
