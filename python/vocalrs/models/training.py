"""`train`: fitting a classifier and a recogniser to a `TrainingSet`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Unpack

import numpy as np

from .._base.options.common import ModelOutput
from .._base.options.declaring import document_options, resolve_options
from ..analysis.vectors import compute_row_batches
from ..annotations.sources import Examples, Sources, load_spans
from ..audio import cache_decoded_audio
from ..batch.sampling import subsample_by_label, subsample_evenly
from ..calls import Call
from ..extraction.embedding.embedders import SpectralEmbedder
from ..hmm import Frames
from .classifier.background import MAX_NEGATIVES, VERIFIED_LIMIT, BackgroundRejector, Negative
from .classifier.builder import group_by_class
from .classifier.call_features import CallFeatures, Embedding, get_feature_column
from .classifier.classifier import Classifier
from .model import Model
from .search.box_design import SearchConfig
from .search.box_search import ProposalScorer
from .search.box_training import collect_negatives, label_proposals, train_scorer
from .search.sampling import sample_proposals
from .sequence.decoder import SequenceDecoder
from .sequence.decoder_training import train_decoder
from .training_config import LearningOptions, TrainingConfig, UnlabelledOption
from .training_set import Task, TrainingSet, build_training_set


class TrainOptions(UnlabelledOption, LearningOptions, ModelOutput): ...


class _TaskResult(NamedTuple):
    """What locates the calls, and the sounds that training found not to be calls."""

    annotator: SequenceDecoder | ProposalScorer | None
    converged: bool
    negatives: list[Negative]


@document_options
def train(calls: Sources, **options: Unpack[TrainOptions]) -> Model:
    """Learn to classify calls, and to find them in recordings, from a few labelled examples.

    One label is enough. What is not a call is learnt from rejected calls, from the rest of the
    examples' recordings, and from `unlabelled`, where sounds like the examples are passed over.
    Predicted calls are learnt if you pass them in or name their table, but not from a folder, and
    not once some of them are confirmed.

    Args:
        calls: Labelled calls, or the paths of tables or folders of them.

    >>> import vocalrs
    >>> model = vocalrs.train(vocalrs.examples.finch_calls(0, 1))
    >>> model.labels
    ('fall', 'rise', 'stack', 'trill')
    """
    validated = resolve_options(TrainOptions, options)
    config = TrainingConfig.from_options(validated)
    examples = Examples.from_labelled_sources(calls, config.source)
    unlabelled = load_spans(config.unlabelled, config.source) or []
    model = train_from_examples(examples, unlabelled, config)
    if "output" in validated:
        model.save(validated["output"])
    return model


def train_from_examples(
    examples: Examples, unlabelled: Sequence[Call], config: TrainingConfig
) -> Model:
    """Build a training set and train on it, decoding each compressed recording only once."""
    with cache_decoded_audio(call.file for call in examples.calls):
        return train_model(build_training_set(examples, unlabelled, config), config)


def train_model(training_set: TrainingSet, config: TrainingConfig) -> Model:
    """Fit the classifier, and whatever the training set's task needs to locate calls."""
    builder, labels, calls = (
        training_set.builder,
        training_set.labels,
        training_set.classifier_calls,
    )
    features = builder.extract_features(calls, config.thread_count, config.progress)
    features_by_class = group_by_class(labels, zip(calls, features, strict=True))
    classifier, converged = builder.fit(features_by_class, config.thread_count)

    train_task = _train_sequence if training_set.task is Task.SEQUENCE else _train_search
    result = train_task(training_set, config)
    rejected = subsample_evenly(training_set.examples.rejected, MAX_NEGATIVES)
    negatives = [Negative(call, VERIFIED_LIMIT) for call in rejected]
    negatives += subsample_evenly(result.negatives, MAX_NEGATIVES)
    if negatives:
        classifier = _add_rejector(
            classifier, training_set, features, negatives, config.thread_count
        )
    call_counts = Counter(call.label for call in training_set.examples.calls)
    return Model(
        labels=labels,
        n_calls=tuple(call_counts[label] for label in labels),
        settings=builder.settings,
        kind=config.classifier.kind,
        converged=converged and result.converged,
        classifier=classifier,
        annotator=result.annotator,
        training_calls=training_set.fingerprints,
        is_library=training_set.is_library,
        passes=training_set.passes,
    )


def _train_sequence(training_set: TrainingSet, config: TrainingConfig) -> _TaskResult:
    decoder, converged, negatives = train_decoder(
        training_set.builder.settings,
        training_set.labels,
        training_set.examples,
        training_set.annotated,
        training_set.background,
        training_set.unlabelled,
        config.thread_count,
    )
    return _TaskResult(None if training_set.detects_passes else decoder, converged, negatives)


def _train_search(training_set: TrainingSet, config: TrainingConfig) -> _TaskResult:
    """A model that detects passes needs only the negatives, which use only spectral embeddings."""
    examples, unlabelled = training_set.examples, training_set.unlabelled
    needs_scorer = not training_set.detects_passes
    search_config = SearchConfig.from_examples(
        examples.calls,
        unlabelled,
        training_set.builder.settings,
        config.thread_count,
        config.classifier.embedder if needs_scorer else None,
        config.classifier.embedder_rate,
    )
    verified_spans = [*training_set.background, *(training_set.annotated or ())]
    samples = sample_proposals(
        search_config, examples, unlabelled, verified_spans, config.thread_count
    )
    proposals = label_proposals(search_config, training_set.labels, samples, config.thread_count)
    scorer = train_scorer(search_config, proposals) if needs_scorer else None
    return _TaskResult(scorer, True, collect_negatives(samples, proposals))


def _add_rejector(
    classifier: Classifier,
    training_set: TrainingSet,
    features: Sequence[CallFeatures],
    negatives: Sequence[Negative],
    thread_count: int,
) -> Classifier:
    """`features` are those of `training_set.classifier_calls`."""
    embedder, feature_set = (
        SpectralEmbedder.from_settings(training_set.builder.settings),
        classifier.features,
    )
    calls = training_set.classifier_calls
    subset = subsample_by_label(calls, 2 * MAX_NEGATIVES, 2)

    def embed_calls(calls: Sequence[Call]) -> Frames:
        return np.vstack(
            list(compute_row_batches(embedder.embed_clips, calls, thread_count, False))
        )

    if "embedding" in feature_set.features:
        vectors_by_call = dict(zip(calls, get_feature_column(features, "embedding"), strict=True))
        call_vectors = np.array([vectors_by_call[call] for call in subset])
    else:
        extended_features = feature_set.features | {"embedding": Embedding(embedder)}
        feature_set = replace(feature_set, features=extended_features)
        call_vectors = embed_calls(subset)
    negative_calls, limits = zip(*negatives, strict=True)
    rejector = BackgroundRejector.fit(
        "embedding", embedder.blocks, call_vectors, embed_calls(negative_calls), np.array(limits)
    )
    return replace(classifier, features=feature_set, rejector=rejector) if rejector else classifier
