"""Training a `SequenceDecoder` on annotated song."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from ...annotations.sources import Examples
from ...batch.tasks import collect_results
from ...calls import Call, group_by_file
from ...extraction.spectral import SpectralExtractor
from ...hmm import Array, Frames, HmmSet, Rules
from ...settings import Settings
from ..classifier.background import UNANNOTATED_LIMIT, UNREVIEWED_LIMIT, VERIFIED_LIMIT, Negative
from ..classifier.scorers import (
    CONVERGENCE_TOLERANCE,
    MAX_ITERATIONS,
    TRANSITION_PRIOR,
    build_single_state_transitions,
)
from .decoder import SequenceDecoder, find_isolated_spans
from .excerpts import MIN_SOUND_LEVEL, Excerpt, ExcerptFrames, Gap, select_excerpts

# The decoder's frame length and state count, relative to those of the settings.
_FRAME_LENGTH_RATIO = 0.7
_STATE_COUNT_RATIO = 2.0
# A class has at most this many states for each frame of its 10th-percentile call.
_MAX_STATES_PER_FRAME = 0.8
_VARIANCE_FLOOR_FRACTION = 0.01
_SHRINKAGE = 0.1
_BACKGROUND_MIXTURES = 16
_BACKGROUND_SELF_LOOP = 0.99
_BIGRAM_PRIOR = 0.1
_BIGRAM_WEIGHT = 6.0
_INSERTION_PENALTY = 40.0
# The number of background frames that are searched for unannotated calls.
_MAX_SEARCHED_FRAMES = 60_000
# The number of background frames that are trained on.
_MAX_BACKGROUND_FRAMES = 6000
# With fewer background frames than this fraction of the call frames, the examples are clips. Their
# level above the noise floor is then unknown, so the level's variance is made very large.
_MIN_BACKGROUND_FRACTION = 0.05
_UNKNOWN_LEVEL_VARIANCE = 1e4
# The noise floor is taken as constant over the longer of these multiples of a call's duration.
_STEADY_MEDIAN_CALLS = 12
_STEADY_LONGEST_CALLS = 3

# In a song, at most this fraction of calls overlap the next.
_MAX_OVERLAPPING_FRACTION = 0.05
# Two calls are consecutive if their gap is under this many median durations.
_MAX_GAP_RATIO = 2
# Calls are a song if at least this fraction have a consecutive call with another label.
_MIN_LABEL_CHANGE_FRACTION = 0.2
# They are also a song if this fraction have any consecutive call, and there are enough calls.
_MIN_CONSECUTIVE_FRACTION = 0.75
_MIN_CONSECUTIVE_CALLS = 30
# A gap of this many median durations ends a song.
_SONG_GAP_RATIO = 4
# Isolated calls are penalised only if under this fraction of the examples are isolated.
_MAX_ISOLATED_FRACTION = 0.15

# The initial decoder has too few Gaussians to model the unannotated calls as background.
_SEARCH_MIXTURES = 4
_SEARCH_ITERATIONS = 3
# A segment is a call if its score per frame and feature is within this of the median example's.
_MAX_DEFICIT_PER_FEATURE = 0.5
# The annotation is complete if unannotated call frames are under this ratio of annotated ones.
_MAX_MISSED_RATIO = 0.3


def is_song(calls: Sequence[Call], has_unlabelled: bool) -> bool:
    """Whether `calls` follow each other closely, as one singer's syllables do.

    Unlabelled recordings may contain other animals, so with them consecutive calls must also differ
    in label.
    """
    max_gap_s = _MAX_GAP_RATIO * np.median([call.end - call.onset for call in calls])
    pairs = [
        (next_call.onset - call.end, call.label != next_call.label)
        for file_calls in group_by_file(calls).values()
        for call, next_call in pairwise(sorted(file_calls, key=lambda call: call.onset))
    ]
    gaps_s, is_label_change = np.reshape(pairs, (-1, 2)).T
    is_overlapping, is_consecutive = gaps_s < -max_gap_s / 20, gaps_s < max_gap_s
    is_mostly_consecutive = is_consecutive.sum() >= _MIN_CONSECUTIVE_FRACTION * len(calls)
    is_continuous = len(calls) >= _MIN_CONSECUTIVE_CALLS and is_mostly_consecutive
    is_varied = is_consecutive @ is_label_change >= _MIN_LABEL_CHANGE_FRACTION * len(calls)
    is_single_caller = is_overlapping.sum() <= _MAX_OVERLAPPING_FRACTION * len(calls)
    return bool(is_single_caller and (is_varied or (is_continuous and not has_unlabelled)))


def train_decoder(
    settings: Settings,
    labels: Sequence[str],
    annotations: Examples,
    annotated: Sequence[Call] | None,
    background: Sequence[Call],
    unlabelled: Sequence[Call],
    thread_count: int,
) -> tuple[SequenceDecoder, bool, list[Negative]]:
    """Return the decoder, whether it converged, and the other sounds between the calls."""
    durations_s = [call.end - call.onset for call in annotations.calls]
    median_duration_s = float(np.median(durations_s))
    extractor = _build_extractor(settings, median_duration_s, max(durations_s))
    excerpts = select_excerpts(extractor, annotations, annotated, background, unlabelled)
    gap_frames = max(_MAX_SEARCHED_FRAMES // len(excerpts), 128)

    def extract_frames(excerpt: Excerpt, task_thread_count: int) -> ExcerptFrames:
        return excerpt.extract_frames(extractor, gap_frames, median_duration_s, task_thread_count)

    excerpt_frames = collect_results(extract_frames, excerpts, thread_count)
    frames_by_label: dict[str, list[Frames]] = {label: [] for label in labels}
    for extracted in excerpt_frames:
        for label, rows in extracted.examples:
            frames_by_label[label].append(rows)
    gaps = [gap for extracted in excerpt_frames for gap in extracted.gaps]
    noise_floors = [extracted.noise_floor for extracted in excerpt_frames]

    state_counts = _choose_state_counts(list(frames_by_label.values()), settings.n_states)
    examples = [
        [_repeat_frames(rows, state_count) for rows in class_frames]
        for class_frames, state_count in zip(frames_by_label.values(), state_counts, strict=True)
    ]
    bigram_scores = _compute_bigram_scores(labels, annotations.calls)
    call_frame_count = sum(len(rows) for class_frames in examples for rows in class_frames) / 2
    are_clips = (
        sum(len(gap.copies[0]) for gap in gaps) < _MIN_BACKGROUND_FRACTION * call_frame_count
    )

    def fit(
        examples: list[list[Frames]], frames: list[Frames], mixtures: int, max_iterations: int
    ) -> tuple[SequenceDecoder, bool]:
        max_frames = _MAX_BACKGROUND_FRAMES * mixtures // _BACKGROUND_MIXTURES
        all_frames = [*examples, _sample_background([*frames, *noise_floors], max_frames)]
        shapes = [*((count, 1) for count in state_counts), (1, mixtures)]
        models, variances = HmmSet.start(all_frames, shapes, "shared", jobs=thread_count)
        ridge = [_UNKNOWN_LEVEL_VARIANCE * are_clips]
        rules = Rules(
            (_VARIANCE_FLOOR_FRACTION * variances).tolist(),
            ridge,
            _SHRINKAGE,
            TRANSITION_PRIOR,
            max_iterations,
            CONVERGENCE_TOLERANCE,
        )
        models, _, converged = models.trained(all_frames, rules, jobs=thread_count)
        background_transitions = build_single_state_transitions(_BACKGROUND_SELF_LOOP)
        models = replace(models, transitions=(*models.transitions[:-1], background_transitions))
        return SequenceDecoder(extractor, models, bigram_scores), converged

    # An initial decoder removes unannotated calls from the background before the final fit.
    unverified_gaps = [
        gap for gap in gaps if not gap.is_verified and _may_contain_call(gap, min(state_counts))
    ]
    if unverified_gaps:
        clean_examples = [class_frames[::2] for class_frames in examples]
        initial_decoder, _ = fit(
            clean_examples, [gap.copies[0] for gap in gaps], _SEARCH_MIXTURES, _SEARCH_ITERATIONS
        )
        min_score = (
            _compute_median_score(initial_decoder, clean_examples)
            - _MAX_DEFICIT_PER_FEATURE * extractor.column_count
        )
        unverified_ids = set(map(id, unverified_gaps))
        gaps = [
            _remove_calls(gap, initial_decoder, min_score) if id(gap) in unverified_ids else gap
            for gap in gaps
        ]
    frames = [rows for gap in gaps for rows in gap.copies]
    negatives = _collect_negatives(excerpts, excerpt_frames, gaps)
    decoder, converged = fit(examples, frames, _BACKGROUND_MIXTURES, MAX_ITERATIONS)
    min_song_gap_s = _estimate_song_gap(annotations.calls, median_duration_s)
    return replace(decoder, min_song_gap_s=min_song_gap_s), converged, negatives


def _build_extractor(
    settings: Settings, median_duration_s: float, max_duration_s: float
) -> SpectralExtractor:
    settings = replace(settings, frame_length=_FRAME_LENGTH_RATIO * settings.frame_length)
    extractor = SpectralExtractor.from_settings(settings, "cepstra", 26, 12, 2)
    steady_s = max(_STEADY_MEDIAN_CALLS * median_duration_s, _STEADY_LONGEST_CALLS * max_duration_s)
    steady_frames = round(min(steady_s / extractor.hop, 100_000))
    return replace(extractor, constants=extractor.constants | {"steady_frames": steady_frames})


def _collect_negatives(
    excerpts: Sequence[Excerpt],
    excerpt_frames: Sequence[ExcerptFrames],
    cleaned_gaps: Sequence[Gap],
) -> list[Negative]:
    """`cleaned_gaps` are the gaps of `excerpt_frames` with suspected calls removed.

    If few frames were removed, the annotation is complete, so the unannotated sounds in annotated
    recordings are negatives too.
    """
    remaining_gaps, missed_frames, annotated_frames = iter(cleaned_gaps), 0.0, 0
    for excerpt, frames in zip(excerpts, excerpt_frames, strict=True):
        removed_frames = sum(
            len(gap.copies[0]) - len(next(remaining_gaps).copies[0]) for gap in frames.gaps
        )
        if excerpt.examples and excerpt.annotated is None:
            missed_frames += removed_frames * frames.subsampling_factor
            annotated_frames += frames.annotated_frame_count
    negatives = []
    for excerpt, frames in zip(excerpts, excerpt_frames, strict=True):
        limit = UNANNOTATED_LIMIT if excerpt.examples else UNREVIEWED_LIMIT
        if excerpt.annotated is not None:
            limit = VERIFIED_LIMIT
        if limit != UNANNOTATED_LIMIT or missed_frames < _MAX_MISSED_RATIO * annotated_frames:
            negatives += [Negative(sound, limit) for sound in frames.negatives]
    return negatives


def _estimate_song_gap(calls: Sequence[Call], median_duration_s: float) -> float:
    """The gap in seconds that ends a song, or 0 if the calls often occur singly."""
    gap_s, is_isolated = _SONG_GAP_RATIO * median_duration_s, []
    for file_calls in group_by_file(calls).values():
        is_isolated += find_isolated_spans(sorted((x.onset, x.end) for x in file_calls), gap_s)
    return gap_s if np.mean(is_isolated) < _MAX_ISOLATED_FRACTION else 0.0


def _choose_state_counts(
    frames_by_class: Sequence[Sequence[Frames]], base_state_count: int
) -> list[int]:
    """Proportional to the square root of each class's duration, within its short calls' frames."""
    lengths = [np.array([len(rows) for rows in frames]) for frames in frames_by_class]
    median_length = np.median(np.concatenate(lengths))
    target_counts = (
        _STATE_COUNT_RATIO * base_state_count * (np.median(class_lengths) / median_length) ** 0.5
        for class_lengths in lengths
    )
    return [
        max(round(min(count, _MAX_STATES_PER_FRAME * np.quantile(class_lengths, 0.1), 1000)), 1)
        for count, class_lengths in zip(target_counts, lengths, strict=True)
    ]


def _repeat_frames(rows: Frames, min_frames: int) -> Frames:
    """Repeat rows evenly until there are at least `min_frames`."""
    return (
        rows if len(rows) >= min_frames else rows[np.arange(min_frames) * len(rows) // min_frames]
    )


def _compute_bigram_scores(labels: Sequence[str], calls: Sequence[Call]) -> Array:
    class_indices = {label: i for i, label in enumerate(labels)}
    counts = np.full((len(labels) + 1, len(labels)), _BIGRAM_PRIOR)
    for file_calls in group_by_file(calls).values():
        for previous_call, call in pairwise(sorted(file_calls, key=lambda call: call.onset)):
            counts[class_indices[str(previous_call.label)], class_indices[str(call.label)]] += 1
    # Each row is relative to its maximum, so the penalty does not grow with the class count.
    bigram_scores: Array = (
        _BIGRAM_WEIGHT * np.log(counts / counts.max(axis=1, keepdims=True)) - _INSERTION_PENALTY
    )
    return bigram_scores


def _sample_background(chunks: Sequence[Frames], max_frames: int) -> list[Frames]:
    """Up to half of `max_frames` are sounds, which are rare in background but matter most."""
    frames = np.concatenate(chunks)
    is_sound = frames[:, 0] > MIN_SOUND_LEVEL
    selected = np.concatenate(
        [
            subset[:: len(subset) // (max_frames // 2) + 1]
            for subset in (frames[is_sound], frames[~is_sound])
        ]
    )
    return np.array_split(selected, len(selected) // 1024 + 1)


def _may_contain_call(gap: Gap, min_frames: int) -> bool:
    return bool(np.count_nonzero(gap.copies[0][:, 0] > MIN_SOUND_LEVEL) >= min_frames / 2)


def _compute_median_score(decoder: SequenceDecoder, examples: Sequence[Sequence[Frames]]) -> float:
    """The median log likelihood per frame of a few examples under their own class's HMM."""
    frame_scores = (
        decoder.models.scores(class_frames[:3], jobs=1)[:, i] / list(map(len, class_frames[:3]))
        for i, class_frames in enumerate(examples)
    )
    return float(np.median(np.concatenate(list(frame_scores))))


def _remove_calls(gap: Gap, decoder: SequenceDecoder, min_score: float) -> Gap:
    """Remove the decoded segments whose score per frame is over `min_score`."""
    is_kept = np.ones(len(gap.copies[0]), bool)
    for segment in decoder.get_call_segments(decoder.build_decoder().push(gap.copies[0], jobs=1)):
        if (segment.score + _INSERTION_PENALTY) / (segment.end - segment.start) > min_score:
            is_kept[segment.start : segment.end] = False
    return Gap([rows[is_kept] for rows in gap.copies], True)
