"""Searching field audio from five examples: ranking, F1 at the default, and score calibration.

Every recording that holds no example is searched. Give `birdnet` to add BirdNET's embedding.
"""

import random
import sys
import warnings
from functools import cache

import numpy as np
import scipy.signal

import vocalrs
from report import print_table
from support import datasets
from support.datasets import HALVES
from support.searching_metrics import SearchTask, compute_iou, load_bird_tasks, load_labels
from vocalrs import Call
from vocalrs.calls import group_by_file

FIFTHS = (0, 0.2, 0.4, 0.6, 0.8)


def sample_task(name: str, label: str, min_iou: float = 0.3) -> SearchTask:
    """From as few recordings as have them, taken at random."""
    files = list(group_by_file(x for x in load_labels(name) if x.label == label).values())
    random.Random(2).shuffle(files)
    files.sort(key=lambda file_calls: len(file_calls) > 0.5 * sum(map(len, files)))
    return SearchTask.from_examples(
        name, [call for file_calls in files for call in file_calls][:5], min_iou
    )


@cache
def compute_spectrogram(file: object) -> tuple[np.ndarray, np.ndarray, float]:
    audio = vocalrs.read_audio(file)
    hertz, _, power = scipy.signal.spectrogram(audio.samples, audio.sample_rate, "hann", 512, 256)
    levels = 10 * np.log10(power + 1e-14)
    return hertz, (levels - np.median(levels, axis=1)[:, None]).clip(0), 256 / audio.sample_rate


def search_by_correlation(task: SearchTask) -> np.ndarray:
    """The peer: the best of five spectrogram templates, each in the octave about its peak."""
    templates, hits = [], []
    for call in task.examples:
        hertz, levels, hop = compute_spectrogram(call.file)
        template = levels[:, int(call.onset / hop) :][:, : max(round(call.duration / hop), 3)]
        peak = hertz[3 + (template[3:] ** 2).sum(axis=1).argmax()]
        bins = np.abs(hertz - peak) < max(0.35 * peak, 400)
        template = template[bins] - template[bins].mean()
        templates.append((bins, template / np.linalg.norm(template)))
    for file in task.recordings:
        _, levels, hop = compute_spectrogram(file)
        candidates = []
        for bins, template in (x for x in templates if x[1].shape[1] <= levels.shape[1]):
            band, width = levels[bins], template.shape[1]
            sums, squares = (
                np.convolve(x.sum(0), np.ones(width), "valid") for x in (band, band**2)
            )
            products = scipy.signal.fftconvolve(band, template[:, ::-1], "valid", axes=1).sum(
                axis=0
            )
            scores = products / np.sqrt((squares - sums**2 / template.size).clip(1e-6))
            for i in scipy.signal.find_peaks(scores, 0.1, distance=width)[0].tolist():
                candidates.append(Call(file, i * hop, (i + width) * hop, score=scores[i]))
        kept = []
        for hit in sorted(candidates, key=lambda hit: -hit.score)[:100]:
            kept += [hit] * all(compute_iou(hit, other) < 0.1 for other in kept)
        hits += kept
    return task.match_hits(sorted(hits, key=lambda hit: -hit.score))


def summarise_tasks(name: str, tasks: list[SearchTask], results: list[np.ndarray]) -> list:
    scores = np.array(
        [task.compute_scores(rows) for task, rows in zip(tasks, results, strict=True)]
    )
    return [
        name,
        *(scores[half, i].mean() for i in (0, 1) for half in (*HALVES.values(), slice(None))),
    ]


def summarise_calibration(name: str, results: list[np.ndarray]) -> list[list]:
    scores, right = np.vstack(results).T
    fifths = [np.digitize(scores, FIFTHS) == i + 1 for i in range(5)]
    return [
        [name, edge, int(is_in_bin.sum()), scores[is_in_bin].mean(), right[is_in_bin].mean()]
        for edge, is_in_bin in zip(FIFTHS, fifths, strict=True)
        if is_in_bin.any()
    ]


if __name__ == "__main__":
    warnings.simplefilter("ignore", vocalrs.VocalrsWarning)
    methods = {"vocalrs": {}}
    if "birdnet" in sys.argv:
        methods["with BirdNET"] = {"embedder": datasets.find_birdnet()}
    tasks = load_bird_tasks()
    results = {
        way: [task.run_search(**options) for task in tasks] for way, options in methods.items()
    }
    rows = [summarise_tasks(way, tasks, own) for way, own in results.items()]
    rows.append(
        summarise_tasks("cross-correlation", tasks, list(map(search_by_correlation, tasks)))[:4]
        + [""] * 3
    )
    header = [f"{score}, {half}" for score in ("AP", "F1") for half in (*HALVES, "all")]
    print_table("nips4b-birds", ["", *header], rows)
    rows = [row for way, own in results.items() for row in summarise_calibration(way, own)]
    print_table("Scores", ["", "from", "hits", "mean score", "share right"], rows)

    rows = []
    for name, label, min_iou in (
        ("donana-birds", "Curruca undata", 0.3),
        ("donana-birds", "Galerida theklae", 0.3),
        ("rightwhale-upcall-clips", "upcall", 0.01),
        ("bat-tadarida", "Pipistrellus pipistrellus", 0.01),
        ("bat-tadarida", "Plecotus auritus", 0.01),
    ):
        task = sample_task(name, label, min_iou)
        scores = [
            x
            for options in methods.values()
            for x in task.compute_scores(task.run_search(**options))
        ]
        rows.append([name, label, len(task.targets), *scores])
    header = [f"{score}, {way}" for way in methods for score in ("AP", "F1")]
    print_table("Other sets", ["set", "label", "calls", *header], rows)
