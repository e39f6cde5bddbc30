"""Finding call types without labels, beside UMAP with HDBSCAN; and learning from reviews."""

import resource
import sys
import time
import warnings
from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
from sklearn.cluster import HDBSCAN

import vocalrs
from report import print_table
from support import datasets, searching_metrics
from support.datasets import DATA, HALVES
from support.discovery_metrics import FINCHES, load_half, score_clusters
from vocalrs.audio.spectra import render_thumbnail
from vocalrs.workflows.discovery.ranking import Ranker
from vocalrs.workflows.discovery.tiles import TileAxes

OTHERS = ("hermit-songtypes", "orca-calltypes", "fsdd-digits", "bat-tadarida", "bat-costarica")


def cluster_with_umap(calls: list[vocalrs.Call]) -> np.ndarray:
    """Spectrograms, UMAP and HDBSCAN at 1% of the calls."""
    from umap import UMAP

    axes, images = TileAxes.from_calls(calls), []
    for call in calls:
        image, times = render_thumbnail(call, *axes, (32, 32)), (np.arange(32) - 15.5) / 32
        images.append((image * (np.abs(times) * axes.duration_s < call.duration / 2)).ravel())
    coordinates = UMAP(min_dist=0, random_state=0).fit_transform(images)
    return HDBSCAN(max(5, len(calls) // 100), copy=True).fit_predict(coordinates)


def name_types(types: vocalrs.CallTypes, truth: list[vocalrs.Call]) -> list[vocalrs.Call]:
    """Each type takes the commonest true label of its calls, or is rejected if most have none."""
    votes = defaultdict(Counter)
    matched = vocalrs.compare(truth, types.calls, tolerance=0.015)
    for true, detection in matched.pairs:
        votes[detection.label][true.label] += 1
    for detection in matched.extra:
        votes[detection.label][None] += 1
    names = {label: counts.most_common(1)[0][0] for label, counts in votes.items()} | {
        "misfits": ""
    }
    return [
        replace(call, label=name, status="confirmed" if name else "rejected")
        for call in types.calls
        if (name := names[call.label]) != ""
    ]


def score_from_recordings(name: str, half: slice, other: slice) -> list:
    truth, test = load_half(name, half), load_half(name, other)
    types = vocalrs.discover(sorted({call.file for call in truth}))
    model = vocalrs.train(name_types(types, truth))
    detections = vocalrs.annotate_many(model, sorted({call.file for call in test}))
    spans = None if name == "bengalese-bl26" else datasets.get_labelled_spans(test)
    return [
        len(types.labels),
        100 * vocalrs.compare(test, detections, annotated=spans).syllable_error,
    ]


def score_review(task: searching_metrics.SearchTask) -> tuple[float, float]:
    """Average precision on every second clip, before and after 100 review decisions on the others.

    Five times over, the reviewer checks the 20 best unchecked hits, and retrains.
    """
    hits = vocalrs.search(task.examples, task.recordings, min_score=0)
    seen, targets = set(task.recordings[::2]), vocalrs.calls.group_by_file(task.targets)
    is_true = np.array(
        [any(searching_metrics.compute_iou(x, y) >= 0.3 for y in targets[x.file]) for x in hits]
    )
    is_open, is_checked = np.array([hit.file in seen for hit in hits]), np.zeros(len(hits), bool)
    ranker, classes = Ranker.from_calls(hits, 2), np.zeros(len(hits), int)
    first = scores = np.array([hit.score for hit in hits])
    for _ in range(5):
        is_checked[np.argsort(np.where(is_open & ~is_checked, -scores, 1))[:20]] = True
        if (is_checked & is_true).any():
            scores = ranker.rescore(first, classes, is_checked & is_true, is_checked & ~is_true)
    rest = replace(task, truth=[call for call in task.truth if call.file not in seen])
    if not rest.targets:
        return np.nan, np.nan
    orders = (np.argsort(-values, kind="stable") for values in (first, scores))
    return tuple(
        rest.compute_scores(rest.match_hits([hits[i] for i in x if not is_open[i]]))[0]
        for x in orders
    )


def time_discovery(copies: int) -> list:
    calls, start = datasets.load_calls("bengalese-gy6or6") * copies, time.perf_counter()
    vocalrs.discover(calls, jobs=1)
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    return [len(calls), time.perf_counter() - start, memory]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    # First, since the peak memory is that of the whole run so far.
    print_table(
        "Speed, one core", ["calls", "seconds", "MB"], [time_discovery(4), time_discovery(41)]
    )
    rows = []
    for name in (*FINCHES, *OTHERS):
        for title, half in HALVES.items():
            calls = load_half(name, half)
            sizes = Counter(call.label for call in calls).values()
            ours = score_clusters(calls, [call.label for call in vocalrs.discover(calls).calls])
            theirs = (
                ["", ""] if "alone" in sys.argv else score_clusters(calls, cluster_with_umap(calls))
            )
            rows.append([name, title, sum(size >= 5 for size in sizes), *ours, *theirs])
    print_table("Types", ["set", "half", "true", "index", "found", "usual: index", "found"], rows)
    first, second = HALVES.values()
    fully_labelled = [x for x in FINCHES if not (DATA / x / "annotated_spans.csv").exists()]
    rows = [
        [x, *score_from_recordings(x, first, second), *score_from_recordings(x, second, first)]
        for x in fully_labelled
    ]
    print_table(
        "From bare recordings", ["set", "types", "error, %", "swapped: types", "error, %"], rows
    )
    scores = np.array(list(map(score_review, searching_metrics.load_bird_tasks())))
    rows = [[title, *np.nanmean(scores[half], axis=0)] for title, half in HALVES.items()]
    print_table("Average precision, with 100 review decisions", ["tasks", "before", "after"], rows)
