"""`train_detector`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Annotated, Literal, Unpack

import numpy as np

from ... import _core
from ..._base.options.common import BandOption, CallSetOptions, ModelOutput
from ..._base.options.declaring import Option, document_options, resolve_options
from ...annotations.sources import Examples, Sources
from ...annotations.sources.examples import ExampleOptions
from ...errors import OptionError
from ...hmm import Frames, HmmSet, Rules
from .trained import Criteria, Detector, compute_log_odds
from .training_set import DetectorConfig, DetectorTrainingSet, ScannedChunk

# Harris and Skowronski's number of Gaussians, used where there are enough frames.
_MAX_GAUSSIAN_COUNT = 25
_FRAMES_PER_GAUSSIAN = 60
_MAX_FRAME_COUNT = 8000
_COVARIANCE_RIDGE = 0.02
# Background frames with a higher SNR are the hard negatives.
_HARD_NEGATIVE_SNR_DB = 9
_THRESHOLD_OFFSETS_DB = (0, -1, 1, -2, 2, 4, 7, 12)
_ENERGY_THRESHOLDS = (6, 1.5, 2, 3, 4.5, 9, 12, 17, 24)
_MIN_LOG_ODDS_GRID = (None, -16.0, -8.0, -4.0, -2.0, 0.0, 2.0, 4.0)
# The weight of a false detection in a chunk with no true call.
_FALSE_RECORD_WEIGHT = 3
# Criteria are tried in order of distance from the untrained ones, and each must gain this much F1.
# A stricter one that gains less would also reject call types that training did not include.
_MIN_F1_GAIN = 0.03


class DetectorOptions(ExampleOptions, BandOption, CallSetOptions, total=False):
    kind: Annotated[
        Literal["gmm", "energy"] | None,
        Option("A pair of Gaussian mixtures, or the bat paper's energy baseline", "gmm"),
    ]


class TrainDetectorOptions(DetectorOptions, ModelOutput): ...


@document_options
def train_detector(calls: Sources, **options: Unpack[TrainDetectorOptions]) -> Detector:
    """Learn to tell these calls from everything else in their recordings. They need no labels.

    Without `annotated`, every call is taken to be marked in the recordings that hold any; of a long
    one, in the parts near them. Rejected and predicted calls count as for `train`.

    Args:
        calls: Calls, or the paths of tables or folders of them.

    >>> import vocalrs
    >>> trills = [call for call in vocalrs.examples.finch_calls(0, 1, 2) if call.label == "trill"]
    >>> song, _ = vocalrs.examples.finch_song(3)
    >>> len(vocalrs.train_detector(trills).detect(song))
    3
    """
    validated = resolve_options(TrainDetectorOptions, options)
    config = DetectorConfig.from_options(validated)
    detector = fit_detector(
        DetectorTrainingSet.from_examples(Examples.from_sources(calls, config), config), config
    )
    if "output" in validated:
        detector.save(validated["output"])
    return detector


def fit_detector(training_set: DetectorTrainingSet, config: DetectorConfig) -> Detector:
    """The criteria are chosen on log odds from mixtures that were not trained on that recording."""
    chunks, is_gmm, jobs = training_set.chunks, config.kind == "gmm", config.thread_count
    models = _fit_mixtures(chunks, jobs) if is_gmm else None
    test_models = [models] * len(chunks)
    files = sorted(dict.fromkeys(x.recording.file for x in chunks if x.calls))
    if is_gmm and len(files) > 1:
        files += sorted(
            dict.fromkeys(x.recording.file for x in chunks if x.recording.file not in files)
        )
        folds = [files.index(chunk.recording.file) % 2 for chunk in chunks]
        fold_models = [
            _fit_mixtures([x for x, item in zip(chunks, folds, strict=True) if item != fold], jobs)
            for fold in (0, 1)
        ]
        test_models = [fold_models[fold] for fold in folds]
    log_odds = [
        compute_log_odds(item, x.track, x.search)
        for item, x in zip(test_models, chunks, strict=True)
    ]
    return Detector(training_set.search, models, _select_criteria(chunks, log_odds, is_gmm))


def _fit_mixtures(chunks: Sequence[ScannedChunk], jobs: int) -> HmmSet:
    """One mixture for call frames, and one for background frames."""
    calls, hard_negatives, easy_negatives = [], [], []
    for chunk in chunks:
        features, is_hard = (
            chunk.track.compute_features(chunk.search),
            chunk.track.get_scores() > _HARD_NEGATIVE_SNR_DB,
        )
        calls.append(features[chunk.is_call])
        hard_negatives.append(features[chunk.is_background & is_hard])
        easy_negatives.append(
            _subsample_frames([features[chunk.is_background & ~is_hard]], _MAX_FRAME_COUNT // 2)
        )
    background = np.concatenate(
        [
            _subsample_frames(hard_negatives, _MAX_FRAME_COUNT),
            _subsample_frames(easy_negatives, _MAX_FRAME_COUNT // 2),
        ]
    )
    if not len(background):
        raise OptionError("these calls fill their recordings, so there is no background; pass some")
    frames = _subsample_frames(calls, _MAX_FRAME_COUNT), background
    examples = [
        np.array_split(class_frames, len(class_frames) // 1024 + 1) for class_frames in frames
    ]
    shapes = [
        (1, min(len(class_frames) // _FRAMES_PER_GAUSSIAN + 1, _MAX_GAUSSIAN_COUNT))
        for class_frames in frames
    ]
    models, variances = HmmSet.start(examples, shapes, "full", jobs=jobs)
    return models.trained(
        examples, Rules(ridge=(_COVARIANCE_RIDGE * variances).tolist(), tolerance=0.01), jobs=jobs
    ).models


def _subsample_frames(arrays: Sequence[Frames], max_count: int) -> Frames:
    """At most `max_count` frames, at even steps."""
    frames = np.concatenate(arrays)
    return frames[:: len(frames) // max_count + 1]


def find_candidates(
    chunk: ScannedChunk, log_odds: Frames, criteria: Criteria, is_gmm: bool
) -> Iterator[tuple[float, float, float]]:
    """The onset, offset and log odds of each segment that touches an annotated frame."""
    segmenter = _core.Segmenter(chunk.search, criteria.threshold, criteria.rejects_clutter)
    for onset, offset, *_, segment_log_odds in segmenter.push(
        criteria.rescore_track(chunk.track, log_odds, is_gmm), True
    ):
        if chunk.is_annotated[int(onset / chunk.hop_s) : round(offset / chunk.hop_s)].any():
            yield chunk.start_s + onset, chunk.start_s + offset, segment_log_odds


def _select_criteria(
    chunks: Sequence[ScannedChunk], log_odds: Sequence[Frames], is_gmm: bool
) -> Criteria:
    default_threshold_db = _core.Segmenter(chunks[0].search, None, True).threshold
    trials = [Criteria(float(x), 0.0, None, False) for x in _ENERGY_THRESHOLDS]
    if is_gmm:
        clutter = (True, False)[: 1 + chunks[0].search.is_ultrasonic]
        trials = [
            Criteria(default_threshold_db + offset_db, weight, None, rejects_clutter)
            for rejects_clutter, offset_db, weight in product(
                clutter, _THRESHOLD_OFFSETS_DB, (0.0, 0.5)
            )
        ]
    best, best_f1 = trials[0], -1.0
    for trial in trials:
        segments = [
            list(find_candidates(chunk, chunk_log_odds, trial, is_gmm))
            for chunk, chunk_log_odds in zip(chunks, log_odds, strict=True)
        ]
        for min_log_odds in _MIN_LOG_ODDS_GRID if is_gmm else [None]:
            criteria = replace(trial, min_log_odds=min_log_odds)
            if (f1 := _compute_f1(chunks, segments, criteria)) > best_f1 + _MIN_F1_GAIN:
                best, best_f1 = criteria, f1
    return best


def _compute_f1(
    chunks: Sequence[ScannedChunk],
    segments: Sequence[list[tuple[float, float, float]]],
    criteria: Criteria,
) -> float:
    hits = total = 0
    for chunk, chunk_segments in zip(chunks, segments, strict=True):
        accepted = [
            (onset, offset, 0.0, 1.0)
            for onset, offset, log_odds in chunk_segments
            if criteria.is_accepted(log_odds)
        ]
        truth = [(call.onset, call.end, 0.0, 1.0) for call in chunk.calls]
        hits += len(_core.match_boxes(truth, accepted, None))
        total += len(truth) + len(accepted) * (1 if truth else _FALSE_RECORD_WEIGHT)
    return 2 * hits / max(total, 1)
