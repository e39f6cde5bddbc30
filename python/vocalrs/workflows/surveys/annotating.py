"""`annotate_many`: a recogniser's calls in many recordings."""

from collections.abc import Callable
from dataclasses import replace
from typing import Unpack

from ... import batch
from ..._base import checks, store
from ..._base.options.declaring import document_options, resolve_options
from ...annotations import CallsOutput, check_output, save_predictions
from ...annotations.sources import Sources, resolve_calls
from ...annotations.sources.resolving import list_sources
from ...calls import Call, group_by_file
from ...detection import CallDetector
from ...errors import VocalrsError
from ...models.model import Model, ScoreOption
from ..effort import CallList
from .driver import search_recordings
from .outputs import SurveyOutputs
from .plan import SurveyConfig, SurveyOutputOptions, SurveyPlan, plan_survey


class AnnotateManyOptions(ScoreOption, CallsOutput, SurveyOutputOptions): ...


@document_options
def annotate_many(
    model: CallDetector, recordings: Sources, **options: Unpack[AnnotateManyOptions]
) -> list[Call]:
    """`model.annotate` for each recording, in input order.

    With `output`, a rerun after a kill does only the recordings that are left. Without `on_error`,
    one error lists the recordings that failed, once the rest have been saved.

    Args:
        model: From `train` or `load_model`, or any other `CallDetector`.
        recordings: Paths of recordings or folders, or Calls or tables for segments of them.

    >>> import vocalrs
    >>> model = vocalrs.train(vocalrs.examples.finch_calls(0, 1))
    >>> vocalrs.examples.finch_song(2)[0].save("example-songs/new.wav")
    >>> len(vocalrs.annotate_many(model, "example-songs", raven="example-tables"))
    12
    """
    checks.make_instance_check(CallDetector, "model")("the first argument", model)
    config = SurveyConfig.from_options(resolve_options(AnnotateManyOptions, options))
    return run_annotation(model, plan_annotation(recordings, config))


def plan_annotation(recordings: Sources, config: SurveyConfig) -> SurveyPlan:
    inputs = list_sources(recordings)
    spans = _merge_spans(resolve_calls(inputs, config, labelled=False))
    check_output(config.output, config.format, {span.file for span in spans})
    return plan_survey(inputs, spans, config)


def run_annotation(
    model: CallDetector,
    plan: SurveyPlan,
    postprocess: Callable[[list[Call]], list[Call]] = list,
) -> list[Call]:
    config = plan.config
    job, calls, searched_files = batch.Job(config), list[Call](), []
    provenance: dict[str, object] = {}
    if config.output or config.summary or config.passes:
        provenance["model"] = store.compute_fingerprint(model)
    if isinstance(model, Model) and config.min_score is not None:
        model = replace(model, min_score=config.min_score)
        provenance["min_score"] = model.min_score
    outputs = SurveyOutputs(plan, model.target_labels, provenance)
    with job.resumable("annotate", provenance):
        for span, detections in search_recordings(job, model, outputs):
            if not isinstance(detections, VocalrsError):
                searched_files.append(span.file)
                calls += (detection.to_call(span) for detection in detections)
        outputs.update_best_scores(calls := postprocess(calls))
        if config.output is not None and (searched_files or not plan.spans):
            output, format = config.output, config.format
            save_predictions(calls, output, format, searched_files, plan.source_id)
            outputs.write_effort()
    job.raise_failures()
    return CallList(calls, outputs.effort)


def _merge_spans(spans: list[Call]) -> list[Call]:
    """Spans that overlap become one, so that no call is found twice."""
    merged: list[Call] = []
    for file_spans in group_by_file(spans).values():
        file_spans.sort(key=lambda x: (x.channel is None, x.channel, x.onset))
        for i, span in enumerate(file_spans):
            if i and (last := merged[-1]).channel == span.channel and span.onset < last.end:
                merged[-1] = replace(last, offset=max(last, span, key=lambda x: x.end).offset)
            else:
                merged.append(span)
    return merged
