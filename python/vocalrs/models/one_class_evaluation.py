"""Cross-validating a model of one class, by precision and recall."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..annotations.sources import Examples, load_spans
from ..calls import Call, group_by_file
from .model import MIN_SCORE, Model
from .scoring.comparison import compare
from .scoring.splitting import Split
from .training import train_from_examples
from .training_config import TrainingConfig

# The truth and the prediction for one sound. In either, no label means that it is not a call.
CallPair = tuple[Call, Call]


def list_test_calls(examples: Examples) -> list[Call]:
    """The calls to divide among the folds: the examples, then the rejected calls with no label."""
    return examples.calls + [replace(call, label=None) for call in examples.rejected]


def run_one_class_fold(examples: Examples, split: Split, config: TrainingConfig) -> list[CallPair]:
    """Classify the fold's calls if any examples are rejected, or else search its recordings."""
    assignments = list(zip(list_test_calls(examples), split.is_test, strict=True))
    test_calls = [call for call, is_test in assignments if is_test]
    positives = [call for call, is_test in assignments if not is_test and call.label]
    negatives = [call for call, is_test in assignments if not is_test and not call.label]
    unlabelled = load_spans(config.unlabelled, config.source) or []
    if examples.rejected:
        training_examples = Examples(positives, test_calls + examples.unknown, negatives)
        model = train_from_examples(training_examples, unlabelled, config)
        predictions = model.classify(test_calls, jobs=config.thread_count, progress=False)
        return list(zip(test_calls, map(_clear_unlikely_label, predictions), strict=True))
    recordings = list(
        dict.fromkeys(Call(call.file, time_expansion=call.time_expansion) for call in test_calls)
    )
    model = train_from_examples(Examples(positives, [], []), unlabelled + recordings, config)
    truth_by_file, test_set = group_by_file(examples.calls), set(test_calls)
    return [
        pair
        for span in recordings
        for pair, nearest_call in _search_recording(model, span, truth_by_file[span.file], config)
        if nearest_call in test_set
    ]


def _clear_unlikely_label(call: Call) -> Call:
    return call if (call.label_score or 0) >= MIN_SCORE else replace(call, label=None)


def _search_recording(
    model: Model, span: Call, truth: Sequence[Call], config: TrainingConfig
) -> Iterator[tuple[CallPair, Call]]:
    """Yield each pair with its nearest true call. A false hit counts in that call's fold."""
    hits = model.annotate(span, jobs=config.thread_count)
    result = compare(truth, hits, annotated=config.annotated)
    for true, hit in result.pairs:
        yield (true, hit), true
    for true in result.missed:
        yield (true, replace(true, label=None, status="predicted")), true
    for hit in result.extra:
        yield (replace(hit, label=None), hit), min(truth, key=lambda x: abs(x.onset - hit.onset))
