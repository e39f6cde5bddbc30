"""Error with few examples, beside the two peers, and how well the scores mean what they say."""

from functools import cache
from statistics import geometric_mean

import numpy as np

import classifier_peers as peers
import vocalrs
from report import print_table
from support import datasets

SEEDS = range(100, 120)
BATS = ("bat-tadarida", "bat-costarica")


@cache
def split_dataset(
    name: str, examples: int, seed: int
) -> tuple[list[vocalrs.Call], list[vocalrs.Call]]:
    calls = datasets.load_common_classes(name)
    train, test = datasets.split_few_shot(calls, examples, seed)
    if not test:
        # Each species has one file, so its later calls have to serve.
        test = sorted(set(calls) - set(train), key=calls.index)
    return train, test


def compute_error(truth: list[vocalrs.Call], labels: list) -> float:
    return 100 * float(np.mean([call.label != x for call, x in zip(truth, labels, strict=True)]))


@cache
def compute_peer_features(name: str) -> dict[vocalrs.Call, np.ndarray]:
    calls = datasets.load_common_classes(name)
    rate = min(vocalrs.read_audio(call).sample_rate for call in {x.file: x for x in calls}.values())
    return {call: peers.compute_cepstra(*peers.load_audio(call, rate)) for call in calls}


def measure_errors(name: str, examples: int, scored: list[tuple[float, bool]]) -> np.ndarray:
    """For each seed: our error, the peers', and the fraction that we left unlabelled."""
    rows = []
    for seed in SEEDS:
        train, test = split_dataset(name, examples, seed)
        predictions = vocalrs.train(train).classify(test)
        scored += [(b.score, a.label == b.label) for a, b in zip(test, predictions, strict=True)]
        seen, unseen = (
            [compute_peer_features(name)[call] for call in subset] for subset in (train, test)
        )
        labels = [call.label for call in train]
        peer_errors = [
            compute_error(test, peer(seen, labels, unseen))
            for peer in (peers.classify_hmm, peers.classify_logistic)
        ]
        unlabelled_percent = 100 * np.mean([call.label is None for call in predictions])
        rows.append(
            [
                compute_error(test, [call.label for call in predictions]),
                *peer_errors,
                unlabelled_percent,
            ]
        )
    return np.array(rows)


def compute_ratio(trials: np.ndarray) -> float:
    ours, hmm, logistic, _ = trials.mean(axis=0)
    return float((ours + 1) / (min(hmm, logistic) + 1))


def compute_mean_ratio(sets: list[np.ndarray], seeds: slice) -> float:
    return geometric_mean(compute_ratio(trials[seeds]) for trials in sets)


if __name__ == "__main__":
    scored: list[tuple[float, bool]] = []
    for examples in (5, 20):
        errors_by_set = {
            name: measure_errors(name, examples, scored) for name in (*datasets.CLASSIFIED, *BATS)
        }
        sets = [errors_by_set[name] for name in datasets.CLASSIFIED]
        fives = [
            round(compute_mean_ratio(sets, slice(i, i + 5)), 3) for i in range(0, len(SEEDS), 5)
        ]
        print_table(
            f"Error, %, from {examples} examples. Without bats, the mean ratio is"
            f" {compute_mean_ratio(sets, slice(None)):.3f}, and by five seeds {fives}",
            ["set", "vocalrs", "hmmlearn", "logistic", "unlabelled", "ratio"],
            [
                [name, *trials.mean(axis=0), compute_ratio(trials)]
                for name, trials in errors_by_set.items()
            ],
        )

    scores, right = np.transpose(scored)
    bins = np.digitize(scores, edges := (0, 0.5, 0.7, 0.9, 0.99))
    rows = [
        [edge, int((bins == i).sum()), scores[bins == i].mean(), right[bins == i].mean()]
        for i, edge in enumerate(edges, 1)
    ]
    print_table("Scores", ["from", "calls", "mean score", "share right"], rows)
