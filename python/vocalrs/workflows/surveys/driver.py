"""The one driver that runs a finder over recordings."""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any

from ... import batch
from ..._base.options.configs import AudioConfig
from ...audio import Stream, to_call
from ...audio.checksum import compute_recording_checksum
from ...calls import Call, group_by_file
from ...detection import CallDetector, Detection
from ...detection.passes import (
    assign_passes,
    group_indices_by_pass,
    select_majority_label,
    update_detections,
)
from ...errors import OptionError, VocalrsError
from ..effort import describe_recording
from .outputs import SpanResult, SurveyOutputs


def search_recordings(
    job: batch.Job, finder: CallDetector, outputs: SurveyOutputs
) -> Iterator[tuple[Call, list[Detection] | VocalrsError]]:
    """Each span, on its channel if only one was read, with its calls or why it failed."""
    spans_by_file = group_by_file(outputs.plan.spans)
    spans = [span for file_spans in spans_by_file.values() for span in file_spans]
    results = zip(
        spans, job.map(partial(_search_span, finder), spans, batch.is_large_recording), strict=True
    )
    for file, file_spans in spans_by_file.items():
        span_results: list[SpanResult] = []
        error = None
        for span, result in islice(results, len(file_spans)):
            if isinstance(result, VocalrsError):
                yield span, (error := result)
                continue
            calls = _continue_numbering(result.pop("calls"), span_results)
            span_results.append(
                SpanResult(to_call(span, AudioConfig.from_options(result)), calls, result)
            )
            yield span_results[-1].span, calls
        outputs.add_recording(file, span_results, error)
    next(results, None)
    outputs.write_tables()


def _search_span(finder: CallDetector, span: Call, thread_count: int) -> dict[str, Any]:
    """In plain JSON, for the journal."""
    stream = Stream(span, None, AudioConfig(), finder.searches_all_channels)
    try:
        note = finder.check_recording(stream)
        calls, band = finder.detect_calls(stream, thread_count)
    except OptionError as error:
        raise OptionError(f"{stream.name}: {error}") from None
    if calls and calls[0].pass_number is None:
        calls = assign_passes(calls)
        for indices in group_indices_by_pass(calls) if any(call.label for call in calls) else ():
            update_detections(
                calls, indices, pass_label=select_majority_label([calls[i] for i in indices])
            )
    assert stream.recording
    band = band or (0.0, stream.rate / 2)
    return describe_recording(span.file, stream.recording.fields) | {
        "checksum": compute_recording_checksum(span.file),
        "recording_s": round(stream.recording.get_duration(span.time_expansion), 6),
        "onset_s": round(stream.start, 6),
        "duration_s": round(stream.length / stream.rate, 6),
        "band_hz": [round(min(limit, stream.rate / 2), 2) for limit in band],
        "detectable_labels": finder._find_detectable_labels(stream, band),
        "channel": stream.call.channel,
        "note": note,
        "calls": calls,
    }


def _continue_numbering(rows: list[Any], earlier: list[SpanResult]) -> list[Detection]:
    """Passes and buzzes count on from those in the recording's earlier spans."""
    calls = [Detection(*values) for values in rows]
    if last_calls := next((x.calls for x in reversed(earlier) if x.calls), None):
        pass_count = max(call.pass_number or 0 for call in last_calls)
        buzz_count = max(call.buzz or 0 for result in earlier for call in result.calls)
        return [
            call._replace(
                pass_number=pass_count + (call.pass_number or 0),
                buzz=call.buzz and call.buzz + buzz_count,
            )
            for call in calls
        ]
    return calls
