"""`Model`: a trained classifier, with the recogniser that applies it to recordings."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Annotated, Any, TypedDict, Unpack

from .. import batch
from .._base import checks, store
from .._base.files import PathLike
from .._base.options.common import (
    AudioOptions,
    BatchOptions,
    CallSetOptions,
    JobsOption,
    get_thread_count,
)
from .._base.options.configs import AudioConfig, BatchConfig, SourceConfig
from .._base.options.declaring import Option, OptionType, document_options, resolve_options
from .._base.units import format_count
from .._core import __version__
from ..annotations import CallsOutput, check_output, save_predictions
from ..annotations.sources import Sources, resolve_calls
from ..audio import Source, Stream, load_source, resolve_offset
from ..batch.tasks import split_into_chunks
from ..calls import Call
from ..detection import CallDetector, Detection, Detections
from ..detection.coverage import Band
from ..detection.search import USABLE_RATE_FRACTION
from ..errors import OptionError, VocalrsError
from ..extraction.embedding.embedders import Embedder
from ..extraction.embedding.pretrained import record_network_location
from ..extraction.spectral import Clip
from ..hmm import Array, check_array
from ..settings import Settings
from .classifier.call_features import CallFeatures, Embedding
from .classifier.classifier import Classifier, Prediction
from .export import export_htk_model
from .passes.pass_classifier import PassClassifier
from .passes.recogniser import PassRecogniser
from .recogniser import Recogniser
from .search.box_search import ProposalScorer
from .search.recogniser import ExampleSearch
from .sequence.decoder import SequenceDecoder
from .sequence.recogniser import SequenceRecogniser

MIN_SCORE = 0.5
# A library model takes a span for many calls if it is over this many times its longest call.
_MAX_SINGLE_CALL_RATIO = 2


class ClassifyOptions(CallsOutput, BatchOptions): ...


class ScoreOption(TypedDict, total=False):
    min_score: Annotated[
        float | None,
        OptionType(checks.check_probability, float),
        Option("The least label_score of a call that is kept; 0 keeps all", MIN_SCORE),
    ]


class AnnotateOptions(ScoreOption, AudioOptions, JobsOption): ...


@store.part(
    "recogniser",
    labels=checks.make_sequence_check(checks.check_string),
    n_calls=checks.make_sequence_check(checks.make_integer_check(0, 2**53)),
    settings=checks.make_instance_check(Settings),
    kind=checks.make_choice_check("hmm", "gmm", "dfa"),
    converged=checks.check_boolean,
    classifier=checks.make_instance_check(Classifier),
    annotator=checks.allow_none(
        checks.make_instance_check(SequenceDecoder | ProposalScorer, "way to find calls")
    ),
    training_calls=checks.allow_none(check_array),
    is_library=checks.check_boolean,
    passes=checks.allow_none(checks.make_instance_check(PassClassifier)),
)
@dataclass(frozen=True, eq=False, repr=False)
class Model(CallDetector):
    """What `train` and `load_model` return.

    Attributes:
        labels: The classes.
        n_calls: Each class's number of training calls, where it is known.
        kind: "hmm", "gmm" or "dfa".
        converged: False if any part of training ran out of passes before it settled.
        is_library: Whether it learnt from the calls inside whole files.
        passes: If its labels are species of bat, the passes by which it names others.
    """

    labels: tuple[str, ...]
    n_calls: tuple[int, ...]
    settings: Settings
    kind: str
    converged: bool
    classifier: Classifier
    # What locates the calls. HTK models with no background have none, nor do several bat species.
    annotator: SequenceDecoder | ProposalScorer | None
    # From `fingerprint_calls`.
    training_calls: Array | None = None
    is_library: bool = False
    passes: PassClassifier | None = None
    # This is not stored in the file.
    min_score: float = MIN_SCORE

    def __post_init__(self) -> None:
        label_count = len(self.labels)
        class_counts = {
            "n_calls": len(self.n_calls),
            "annotator": self.annotator.class_count if self.annotator else label_count,
        }
        for name, class_count in class_counts.items():
            if class_count != label_count:
                raise OptionError(
                    f"inconsistent model: labels has {label_count} entries, but {name} has"
                    f" {class_count}"
                )
        if not self.classifier.is_consistent(label_count):
            raise OptionError(
                f"inconsistent model: the classifier does not match its features or its"
                f" {format_count(label_count, 'label')}"
            )
        if self.passes and not {*self.passes.class_indices} <= {*range(label_count)}:
            raise OptionError(
                f"inconsistent model: passes has the class index {max(self.passes.class_indices)},"
                f" but labels has {label_count} entries"
            )
        if self.training_calls is not None and self.training_calls.shape[1:] != (3,):
            raise OptionError(
                f"inconsistent model: training_calls has shape {self.training_calls.shape}, but"
                " must have 3 columns"
            )

    def __repr__(self) -> str:
        calls = f" from {format_count(sum(self.n_calls), 'call')}" if any(self.n_calls) else ""
        state = "" if self.converged else ", not converged"
        labels = format_count(len(self.labels), "label")
        return f"<Model: {self.kind}, {labels}{calls}; {self.settings}{state}>"

    def to_dict(self) -> dict[str, Any]:
        """Plain values, ready for JSON."""
        return {
            "kind": self.kind,
            "labels": list(self.labels),
            "n_calls": list(self.n_calls),
            "settings": self.settings.values(),
            "converged": self.converged,
            "version": __version__,
        }

    def save(self, path: PathLike) -> None:
        """Write the one file that `load_model` reads, usually named `NAME.vocalrs`."""
        store.write_model_file(path, self, record_network_location(self.embedders, Path(path)))

    @document_options
    def to_htk(self, folder: PathLike, calls: Sources, **options: Unpack[CallSetOptions]) -> None:
        """Write a new folder with a plain diagonal model and some calls' features, for HVite.

        Args:
            folder: Where to write.
            calls: Calls, or the paths of tables or folders of them.

        >>> import vocalrs
        >>> model = vocalrs.train(vocalrs.examples.finch_calls(0), covariance="diagonal")
        >>> model.to_htk("example-hvite", vocalrs.examples.finch_calls(1))
        """
        validated = resolve_options(CallSetOptions, options)
        export_htk_model(
            Path(folder).resolve(),
            self.classifier,
            self.labels,
            resolve_calls(calls, SourceConfig.from_options(validated)),
            BatchConfig.from_options(validated),
        )

    @document_options
    def classify(self, calls: Sources, **options: Unpack[ClassifyOptions]) -> list[Call]:
        """The same calls in the same order, each with a predicted label and a score.

        `label_score` and `score` are the probability that it is a call with that label. A sound
        unlike any class, or more like the other sounds that the model was shown, gets no label and
        a score under one half. Calls that cannot be read raise one error that lists them. With
        `on_error`, they come back with no label and no score.

        Args:
            calls: Calls, or the paths of tables or folders of them. A recording is one call.

        >>> import vocalrs
        >>> model = vocalrs.train(vocalrs.examples.finch_calls(0))
        >>> [call.label for call in model.classify(vocalrs.examples.finch_calls(0)[:2])]
        ['fall', 'stack']
        """
        validated = resolve_options(ClassifyOptions, options)
        job = batch.Job(BatchConfig.from_options(validated))
        calls = resolve_calls(calls, SourceConfig.from_options(validated))
        output, output_format = validated.get("output"), validated.get("format")
        check_output(output, output_format, () if output is None else {x.file for x in calls})
        tasks, labelled_calls = split_into_chunks(calls), []
        task_results = job.map(self._predict_calls, tasks, call_count=len(calls))
        for task, results in zip(tasks, task_results, strict=True):
            for index, call in enumerate(task):
                result = results if isinstance(results, VocalrsError) else results[index]
                if isinstance(result, VocalrsError):
                    job.record_failure(result)
                    result = Prediction(None, None)
                labelled_calls.append(result.apply_to(call, self.labels))
        all_failed = job.failures and all(call.score is None for call in labelled_calls)
        if output is not None and not all_failed:
            save_predictions(labelled_calls, output, output_format)
        job.raise_failures()
        return labelled_calls

    def identify(
        self, source: Source, sample_rate: float | None = None
    ) -> tuple[str | None, float]:
        """The label and score of one call, as `classify` gives them.

        Args:
            source: A path, a Call, an Audio, or an array of samples.
            sample_rate: An array's, in Hz.

        >>> import vocalrs
        >>> calls = vocalrs.examples.finch_calls(0)
        >>> vocalrs.train(calls).identify(calls[0])[0]
        'fall'
        """
        audio, origin = load_source(source, sample_rate)
        if isinstance(origin, Call):
            result = self._analyse_call(origin, 1)
        else:
            result = self.classifier.features.extract_from_clips([Clip.from_audio(audio)], 1)[0]
        if isinstance(result, CallFeatures):
            result = self.classifier.predict([result], 1)[0]
        return result.get_label(self.labels), result.score or 0.0

    @document_options
    def annotate(
        self, source: Source, sample_rate: float | None = None, **options: Unpack[AnnotateOptions]
    ) -> list[Call]:
        """Find and label the calls in a recording of any length.

        Each call's `label_score` is the probability that it is a call with that label.

        Args:
            source: A path, a Call, an Audio, or an array of samples.
            sample_rate: An array's, in Hz.

        >>> import vocalrs
        >>> model = vocalrs.train(vocalrs.examples.finch_calls(0, 1))
        >>> song, _ = vocalrs.examples.finch_song(2)
        >>> len(model.annotate(song))
        12
        """
        validated = resolve_options(AnnotateOptions, options)
        return replace(self, min_score=validated["min_score"]).detect_in_source(
            source, sample_rate, AudioConfig.from_options(validated), get_thread_count(validated)
        )

    @cached_property
    def _recogniser(self) -> Recogniser:
        common = self.classifier, self.labels, self.settings.band
        match self.annotator:
            case SequenceDecoder() as decoder:
                recogniser: Recogniser = SequenceRecogniser(*common, decoder)
            case ProposalScorer() as scorer:
                recogniser = ExampleSearch(*common, scorer)
            case None:
                recogniser = Recogniser(*common)
        if self.passes is None:
            return recogniser
        return PassRecogniser(*common, self.passes, recogniser if len(self.labels) == 1 else None)

    @property
    def _can_annotate(self) -> bool:
        return self._recogniser.can_detect

    @property
    def searches_all_channels(self) -> bool:
        return self._recogniser.searches_all_channels

    @property
    def target_labels(self) -> tuple[str, ...]:
        return self.labels

    @property
    def embedders(self) -> list[Embedder]:
        features = self.classifier.features.features.values()
        embedders = [feature.embedder for feature in features if isinstance(feature, Embedding)]
        return embedders + self._recogniser.embedders

    def check_recording(self, stream: Stream) -> str | None:
        return self._recogniser.check_recording(stream)

    def _find_detectable_labels(self, stream: Stream, band: Band) -> tuple[str, ...] | None:
        usable_band = band[0], min(band[1], USABLE_RATE_FRACTION * stream.rate)
        return self._recogniser.find_detectable_labels(stream, usable_band)

    def labelled(self, stream: Stream, calls: Sequence[Detection], threads: int) -> list[Detection]:
        """A detector's calls in passes, with their labels and their passes'."""
        classify = partial(self.classify, jobs=threads, progress=False)
        return self._recogniser.label_detections(stream, calls, threads, classify)

    def detect_calls(self, stream: Stream, thread_count: int) -> Detections:
        calls, band = self._recogniser.detect_calls(stream, thread_count, self.min_score)
        return Detections([x for x in calls if (x.label_score or 0) >= self.min_score], band)

    def _predict_calls(
        self, calls: Sequence[Call], thread_count: int
    ) -> list[Prediction | VocalrsError]:
        """A prediction for each call, or the error that reading it raised."""
        results = list(
            batch.run_batch(batch.GroupedTask(self._analyse_call, self._analyse_calls), calls, 1)
        )
        features = [result for result in results if isinstance(result, CallFeatures)]
        predictions = iter(self.classifier.predict(features, thread_count))
        return [next(predictions) if isinstance(x, CallFeatures) else x for x in results]

    def _analyse_calls(self, calls: Sequence[Call]) -> Sequence[CallFeatures | Prediction | None]:
        """Extract all the features at once. `None` makes the batch retry a call on its own."""
        if not self.is_library:
            with suppress(VocalrsError):
                return self.classifier.features.extract_from_calls(calls, 1)
        return [None] * len(calls)

    def _analyse_call(self, call: Call, thread_count: int) -> CallFeatures | Prediction:
        """The call's features, or for a library model and a span of many calls, its prediction."""
        if self.is_library and (novelty := self.classifier.novelty):
            duration_s = resolve_offset(call) - call.onset
            if duration_s > _MAX_SINGLE_CALL_RATIO * novelty.max_duration_s:
                return self._recogniser.classify_recording(call, thread_count)
        return self.classifier.features.extract_from_calls([call], thread_count)[0]
