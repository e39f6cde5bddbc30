"""The training data of a search: its examples, and a sample of the recordings' other sounds."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ... import batch
from ..._base.options.configs import AudioConfig
from ...annotations.sources import Examples
from ...audio import Stream, resolve_offset
from ...batch.sampling import sort_bit_reversed, subsample_by_label, subsample_evenly
from ...batch.tasks import collect_results
from ...calls import Call, group_by_file
from ...detection import BoxArray
from ...errors import VocalrsError
from ..training_calls import hash_recording
from .box_design import SearchConfig
from .matching import Segment, group_into_segments, match_annotation
from .proposals import CONTEXT_TIME_CONSTANTS, embed_boxes

_MAX_EXAMPLES = 400
_MAX_REJECTED_CALLS = 200
# Unlabelled audio is read in batches of chunks, until one of the next two limits is reached.
_CHUNKS_PER_BATCH = 16
_TARGET_PROPOSAL_COUNT = 1500
_MAX_CHUNKS = 160
# A segment keeps about the larger of these two numbers of proposals.
_PROPOSALS_PER_EXAMPLE = 60
_PROPOSALS_PER_SEGMENT = 200
# Examples that are played at these speeds serve as negatives.
_DISTRACTOR_SPEEDS = (0.5, 0.7, 1.4, 2)
_DISTRACTOR_SEGMENT_COUNT = 8
# A proposal is another view of an example if they overlap for over this fraction of their time.
_MIN_VIEW_OVERLAP = 0.3


class Role(IntEnum):
    """What is known of a proposal. Training compares roles by their order."""

    EXAMPLE = 0
    # Known not to be a call: rejected, or in a span that was fully annotated.
    REJECTED = 1
    BACKGROUND = 2
    # Possibly a call, and more probably so near an example.
    UNLABELLED = 3
    NEAR_EXAMPLE = 4
    # An evenly spaced window.
    WINDOW = 5
    # An example at another speed, or a window near an example.
    DISTRACTOR = 6
    SYNTHETIC = 7
    # The detector's box for an annotated call, which is used only as a neighbour.
    ANNOTATED = 8
    # A small part of an annotated call.
    FRAGMENT = 9


class Sample(NamedTuple):
    """The proposals of one segment.

    Attributes:
        calls: For each proposal, the annotated call of which it is a view, or `None`.
        vectors: The proposals' embeddings, by the embedder's name.
    """

    span: Call
    proposals: BoxArray
    roles: NDArray[np.int_]
    calls: list[Call | None]
    vectors: dict[str, NDArray[np.float16]]

    def to_spans(self, mask: NDArray[np.bool_]) -> list[Call]:
        """The times and channels of the proposals in `mask`, with no frequency limits."""
        channels = Stream(self.span, None, AudioConfig(), all_channels=True).channels
        return [
            replace(self.span, onset=box.onset, offset=box.offset, channel=box.channel)
            for box in self.proposals[mask].to_detections(channels)
        ]


@dataclass(frozen=True)
class _Sampler:
    """The mappings are keyed by `hash_recording`.

    Attributes:
        annotations: All annotated calls, including rejected and unchecked ones.
        examples: The calls to learn.
        verified_spans: The spans that contain no unannotated call.
    """

    config: SearchConfig
    annotations: Mapping[int, list[Call]]
    examples: Mapping[int, list[Call]]
    verified_spans: Mapping[int, list[Call]]

    def sample_segment(self, segment: Segment, adds_distractors: bool = False) -> Sample:
        stream = segment.load_stream()
        all_proposals = self.config.generator.propose_boxes(stream)
        boxes = all_proposals[~all_proposals.is_window]
        windows = all_proposals[all_proposals.is_window]
        max_count = max(_PROPOSALS_PER_EXAMPLE * len(segment.calls), _PROPOSALS_PER_SEGMENT)
        subset = all_proposals[:: len(all_proposals) // max_count + 1]
        proposals = BoxArray.concatenate(
            [subset, self._generate_windows(stream, 2 + len(subset) // 8)]
        )
        roles = self._assign_roles(segment.span, proposals, len(subset)).tolist()
        calls: list[Call | None] = [None] * len(proposals)
        parts = [proposals]
        for call in segment.calls:
            parts += (views := _select_views(call, boxes, windows))
            roles += [Role.REJECTED if call.status == "rejected" else Role.EXAMPLE] * len(views)
            calls += [call] * len(views)
        proposals = BoxArray.concatenate(parts)

        embedders = self.config.embedders
        vectors = {name: [embed_boxes(x, stream, proposals)] for name, x in embedders.items()}
        distractors = proposals[np.equal(roles, Role.EXAMPLE)][: 2 * adds_distractors]
        for speed in _DISTRACTOR_SPEEDS if len(distractors) else ():
            for name, embedder in embedders.items():
                vectors[name].append(embed_boxes(embedder, stream, distractors, speed))
            proposals = BoxArray.concatenate([proposals, distractors])
            roles += [Role.DISTRACTOR] * len(distractors)
            calls += [None] * len(distractors)
        matrices = {name: np.concatenate(rows, dtype=np.float16) for name, rows in vectors.items()}
        return Sample(segment.span, proposals, np.array(roles, int), calls, matrices)

    def _generate_windows(self, stream: Stream, max_count: int) -> BoxArray:
        """Evenly spaced windows over all frequencies, each as long as the median example."""
        window_s, stream_s = self.config.median_duration_s, stream.length / stream.rate
        count = min(int(stream_s / window_s / 4), max_count)
        onsets_s = stream.start + (np.arange(count) + 0.5) * (stream_s - window_s) / (count or 1)
        return BoxArray.from_columns(
            onsets_s, offset_s=onsets_s + window_s, low_hz=0, high_hz=math.inf, is_window=True
        )

    def _assign_roles(
        self, span: Call, proposals: BoxArray, generated_count: int
    ) -> NDArray[np.int_]:
        """The first `generated_count` proposals are the generator's, and the rest are windows."""
        radius_s = CONTEXT_TIME_CONSTANTS * self.config.generator.context_decay_s
        file_hash = hash_recording(span.file)

        def select_nearby(calls_by_hash: Mapping[int, list[Call]]) -> BoxArray:
            start_s, end_s = span.onset - radius_s, span.end + radius_s
            calls = calls_by_hash.get(file_hash, ())
            return BoxArray.from_calls([x for x in calls if x.end > start_s and x.onset < end_s])

        is_generated = np.arange(len(proposals)) < generated_count
        roles = np.where(is_generated, Role.UNLABELLED, Role.WINDOW)
        is_near = (proposals.compute_overlaps(select_nearby(self.examples)) > -radius_s).any(axis=1)
        roles[is_near] = np.where(is_generated, Role.NEAR_EXAMPLE, Role.DISTRACTOR)[is_near]
        is_verified = (proposals.compute_overlaps(select_nearby(self.verified_spans)) > 0).any(1)
        roles[is_generated & is_verified] = Role.BACKGROUND
        annotations = select_nearby(self.annotations)
        intersects = proposals.find_intersections(annotations)
        is_long = proposals.duration_s[:, None] > _MIN_VIEW_OVERLAP * annotations.duration_s
        roles[intersects.any(axis=1)] = Role.FRAGMENT
        roles[(intersects & is_long).any(axis=1)] = Role.ANNOTATED
        return roles


def _select_views(call: Call, boxes: BoxArray, windows: BoxArray) -> list[BoxArray]:
    """The annotation, and how a search will see it: as the detector's box, or as a window."""
    match = match_annotation(call, boxes)
    views = [match.annotation]
    if match.detected is not None and (match.iou > _MIN_VIEW_OVERLAP or match.box_count == 1):
        views.append(match.detected.to_windows())
    overlaps_s = match.annotation.compute_overlaps(windows)[0]
    fractions = overlaps_s / np.maximum(windows.duration_s, call.end - call.onset)
    if fractions.size and fractions.max() > _MIN_VIEW_OVERLAP:
        views.append(windows[[int(fractions.argmax())]])
    return views


def sample_proposals(
    config: SearchConfig,
    examples: Examples,
    unlabelled: Sequence[Call],
    verified_spans: Sequence[Call],
    thread_count: int,
) -> list[Sample]:
    """Sample around the examples, then from `unlabelled` and the other `verified_spans`.

    `verified_spans` contain no unannotated call.
    """
    annotations = examples.calls + examples.rejected + examples.unknown
    sampler = _Sampler(config, *map(_group_by_hash, (annotations, examples.calls, verified_spans)))
    calls = subsample_by_label(examples.calls, _MAX_EXAMPLES, 3)
    calls += subsample_evenly(examples.rejected, _MAX_REJECTED_CALLS)
    radius_s = CONTEXT_TIME_CONSTANTS * config.generator.context_decay_s
    segments = list(group_into_segments(calls, radius_s))
    distractor_indices = set(subsample_evenly(range(len(segments)), _DISTRACTOR_SEGMENT_COUNT))
    samples = collect_results(
        lambda index, _: sampler.sample_segment(segments[index], index in distractor_indices),
        range(len(segments)),
        thread_count,
    )

    sampled_files = {call.file for call in calls}
    for spans in (unlabelled, [span for span in verified_spans if span.file not in sampled_files]):
        pending, proposal_count = _split_into_chunks(spans, 2 * radius_s), 0
        while pending and proposal_count < _TARGET_PROPOSAL_COUNT:
            chunks, pending = pending[:_CHUNKS_PER_BATCH], pending[_CHUNKS_PER_BATCH:]
            # An unreadable recording is skipped here, and reported when it is searched.
            results = batch.run_batch(
                lambda span, _: sampler.sample_segment(Segment(span, ())), chunks, thread_count
            )
            samples += (new_samples := [x for x in results if isinstance(x, Sample)])
            proposal_count += sum(len(sample.proposals) for sample in new_samples)
    return samples


def _group_by_hash(calls: Sequence[Call]) -> dict[int, list[Call]]:
    """Group by content and not by path, so that a copy of an annotated recording is recognised."""
    calls_by_hash = defaultdict[int, list[Call]](list)
    for file, file_calls in group_by_file(calls).items():
        calls_by_hash[hash_recording(file)] += file_calls
    return calls_by_hash


def _split_into_chunks(spans: Sequence[Call], max_duration_s: float) -> list[Call]:
    """At most `_MAX_CHUNKS` chunks, ordered so that any prefix covers `spans` evenly."""
    chunks = []
    for span in subsample_evenly(spans, _MAX_CHUNKS):
        with suppress(VocalrsError):
            end_s = resolve_offset(span)
            count = max(min(math.ceil((end_s - span.onset) / max_duration_s), _MAX_CHUNKS), 1)
            onsets_s = np.linspace(span.onset, end_s, count, endpoint=False).tolist()
            duration_s = min(max_duration_s, (end_s - span.onset) / count)
            chunks += [replace(span, onset=x, offset=min(x + duration_s, end_s)) for x in onsets_s]
    return sort_bit_reversed(subsample_evenly(chunks, _MAX_CHUNKS))
