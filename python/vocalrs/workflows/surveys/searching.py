"""`search`: training on a few examples and annotating, in one step."""

from dataclasses import replace
from functools import partial
from typing import Annotated, Unpack

from ..._base.options.common import FilePath
from ..._base.options.configs import SourceConfig
from ..._base.options.declaring import Option, document_options, resolve_options
from ..._base.units import format_count
from ...annotations.sources import Examples, Sources
from ...annotations.sources.examples import are_same_sound
from ...calls import Call, group_by_file
from ...errors import OptionError, warn
from ...models.training import train_from_examples
from ...models.training_config import LearningOptions, TrainingConfig
from ...models.weak_labels import is_full_recording
from .annotating import AnnotateManyOptions, plan_annotation, run_annotation
from .plan import SurveyConfig

# The label of the examples if none has one.
_DEFAULT_LABEL = "call"
# Two calls are the same sound if they overlap for this fraction of their time.
_MIN_DUPLICATE_OVERLAP = 0.3
# A hit finds an example if they overlap for this fraction of the shorter one's duration.
_MIN_EXAMPLE_OVERLAP = 0.5


class SearchOptions(AnnotateManyOptions, LearningOptions, total=False):
    save_model: Annotated[FilePath, Option("A file to save the model in, usually NAME.vocalrs")]


@document_options
def search(examples: Sources, recordings: Sources, **options: Unpack[SearchOptions]) -> list[Call]:
    """Find more calls like a few examples. The hits are boxes, and the best come first.

    It is `train(examples, unlabelled=recordings)` and then `annotate_many`. Each hit's
    `label_score` is the probability that it is right. With `output`, a rerun after a kill does only
    the recordings that are left.

    Args:
        examples: Calls, or the paths of tables, folders or clips of them. Hits that you confirmed
            or rejected may be among them, and those that you left unchecked teach nothing.
        recordings: Paths of recordings or folders, or Calls or tables for stretches of them.

    >>> import vocalrs
    >>> trills = [call for call in vocalrs.examples.finch_calls(0, 1) if call.label == "trill"]
    >>> vocalrs.examples.finch_song(2)[0].save("example-songs/new.wav")
    >>> [hit.label for hit in vocalrs.search(trills, "example-songs")]
    ['trill', 'trill', 'trill']
    """
    validated = resolve_options(SearchOptions, options)
    config = TrainingConfig.from_options(validated)
    # `channel` applies only to the recordings, and the table layout only to the examples.
    training_examples = _load_examples(examples, replace(config.source, channel=None))
    plan = plan_annotation(recordings, SurveyConfig.from_options(validated).drop_table_layout())
    spans = plan.spans
    are_full_files = all(map(is_full_recording, training_examples.calls))
    if are_full_files and spans and all(span.label for span in spans):
        raise OptionError("the examples come first, and then the recordings to search")
    model = train_from_examples(training_examples, spans, config)
    if "save_model" in validated:
        model.save(validated["save_model"])
    hits = run_annotation(model, plan, partial(_rank_hits, training_examples))
    _warn_of_missed_examples(training_examples.calls, spans, hits)
    examples_by_file = group_by_file(training_examples.calls)
    if (min_score := validated["min_score"]) and all(
        any(_is_hit_on_example(hit, example) for example in examples_by_file[hit.file])
        for hit in hits
    ):
        warn(
            f"no new call scored {min_score:g} or more; to see the nearest sounds, lower"
            " min_score (--min-score), and give those that are right as further examples"
        )
    return hits


def _is_hit_on_example(hit: Call, example: Call) -> bool:
    """A hit's edges differ from a person's, and a long call may be found as one of its parts."""
    overlap_s = min(hit.end, example.end) - max(hit.onset, example.onset)
    shorter_duration_s = min(hit.end - hit.onset, example.end - example.onset)
    return (
        are_same_sound(hit, example, 0) and overlap_s >= _MIN_EXAMPLE_OVERLAP * shorter_duration_s
    )


def _warn_of_missed_examples(examples: list[Call], spans: list[Call], hits: list[Call]) -> None:
    """Only the examples inside the searched `spans` can have been missed."""
    spans_by_file, hits_by_file = group_by_file(spans), group_by_file(hits)
    searched_examples = [
        example
        for example in examples
        if any(
            span.onset <= (example.onset + example.end) / 2 <= span.end
            and span.channel in (None, example.channel or 0)
            for span in spans_by_file[example.file]
        )
    ]
    missed_count = sum(
        not any(_is_hit_on_example(hit, example) for hit in hits_by_file[example.file])
        for example in searched_examples
    )
    if missed_count:
        warn(
            f"the search missed {missed_count} of your own"
            f" {format_count(len(searched_examples), 'example')}, and so will miss other calls as"
            " faint or"
            " as unusual"
        )


def _rank_hits(examples: Examples, hits: list[Call]) -> list[Call]:
    """Sort by score, confirm the hits that a person confirmed, and drop those that they rejected.

    A decision applies to a hit with the same label. A rejection with no label applies to any hit.
    """
    decisions_by_file = group_by_file(
        call for call in examples.calls + examples.rejected if call.status != "marked"
    )
    ranked_hits = []
    for hit in sorted(hits, key=lambda hit: -(hit.label_score or 0)):
        statuses = (
            decision.status
            for decision in decisions_by_file[hit.file]
            if decision.label in (hit.label, None)
            and are_same_sound(decision, hit, _MIN_DUPLICATE_OVERLAP)
        )
        if (status := next(statuses, hit.status)) != "rejected":
            ranked_hits.append(hit if status == hit.status else replace(hit, status=status))
    return ranked_hits


def _load_examples(sources: Sources, config: SourceConfig) -> Examples:
    """Load the checked examples without duplicates. With at most one label, all take it."""
    loaded_examples = Examples.from_sources(sources, config).drop_unreviewed()
    calls = loaded_examples.calls
    labels = {call.label for call in calls} - {None}
    if len(labels) <= 1:
        label = min(labels, default=_DEFAULT_LABEL, key=str)
        calls = [replace(call, label=label) for call in calls]
    # A search finds its own examples, and a person may then confirm them again.
    annotations_by_file = group_by_file(call for call in calls if call.status == "marked")
    calls = [
        call
        for call in calls
        if call.status == "marked"
        or not any(
            are_same_sound(annotation, call, _MIN_DUPLICATE_OVERLAP)
            for annotation in annotations_by_file[call.file]
        )
    ]
    return Examples(calls, [], loaded_examples.rejected).require_labels()
