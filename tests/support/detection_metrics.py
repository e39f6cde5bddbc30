"""Detection scores on real and synthetic recordings."""

import itertools
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import av
import numpy as np

import vocalrs
from support.datasets import DATA
from support.scenes import Scene
from vocalrs.calls import group_by_file

# Onsets match within so many seconds, or else calls match if they overlap at all.
TOLERANCES_S = {
    "bat-costarica": 0.01,
    "bat-tadarida": 0.01,
    "mouse-usv": None,
    "bengalese-gy6or6": 0.01,
    "zebrafinch-g402": 0.01,
    "bengalese-bl26": 0.01,
    "elephant-forest": None,
}


def detect_dataset(name: str) -> list[vocalrs.Call]:
    return [call for file in vocalrs.find_sources([DATA / name]) for call in vocalrs.detect(file)]


def match_boxes(truth: Sequence, detected: Sequence, min_iou: float) -> list[tuple[int, int]]:
    """One to one, best first, of boxes that share a frequency and `min_iou` of their time (IoU)."""
    ious = []
    for (i, a), (j, b) in itertools.product(enumerate(truth), enumerate(detected)):
        overlap_s = min(a.offset, b.offset) - max(a.onset, b.onset)
        has_common_band = max(a.low_hz or 0, b.low_hz) < min(a.high_hz or np.inf, b.high_hz)
        if overlap_s > 0 and has_common_band:
            ious.append((overlap_s / (max(a.offset, b.offset) - min(a.onset, b.onset)), i, j))
    pairs: dict[int, int] = {}
    for iou, i, j in sorted(ious, reverse=True):
        if iou >= min_iou and i not in pairs and j not in pairs.values():
            pairs[i] = j
    return list(pairs.items())


def load_bird_clips(half: slice) -> dict[Path, list[vocalrs.Call]]:
    """Those of every second species, by each clip's commonest; and every second empty clip."""
    truth = group_by_file(vocalrs.load_calls(DATA / "nips4b-birds" / "labels.csv"))
    files = sorted(vocalrs.find_sources([DATA / "nips4b-birds" / "audio"]))
    names = {x: Counter(call.label.split("_")[0] for call in truth[x]) for x in files}
    species = {file: counts.most_common(1)[0][0] for file, counts in names.items() if counts}
    kept = sorted(set(species.values()))[half]
    empty = [file for file in files if file not in species][half]
    return {file: truth[file] for file in files if species.get(file) in kept or file in empty}


def score_bird_clips(find: Callable[[Path], Sequence], half: slice) -> tuple[float, int]:
    """F1, and the number of calls in clips with no animal."""
    hits = total = false_count = 0
    for file, truth in load_bird_clips(half).items():
        detected = find(file)
        hits += len(match_boxes(truth, detected, 0.3))
        total += len(truth) + len(detected)
        false_count += 0 if truth else len(detected)
    return 2 * hits / total, false_count


def detect_scene(scene: Scene) -> list[vocalrs.Call]:
    return vocalrs.detect(scene.samples, scene.rate)


def write_mp3(path: Path, samples: np.ndarray, rate: int) -> Path:
    """At 64 kbps, which is FFmpeg's default for one channel."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libmp3lame", rate, layout="mono", bit_rate=64_000)
        frame = av.AudioFrame.from_ndarray(samples[None].astype(np.float32), "fltp", "mono")
        frame.sample_rate = rate
        container.mux(stream.encode(frame) + stream.encode(None))
    return path
