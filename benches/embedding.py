"""Error from five examples on every labelled set. Give `birdnet` to add BirdNET's embedding.

Sets with many classes are halved by class, and the others by recording.
"""

import sys
import time
import warnings
from collections import Counter
from statistics import geometric_mean

import numpy as np

import vocalrs
from classification import compute_error
from report import print_table
from support import datasets

SETS = (
    *datasets.CLASSIFIED,
    *("bat-tadarida", "bat-costarica", "bengalese-bl26", "borneo-pam-clips", "nips4b-birds"),
)
SEEDS = range(200, 206)
MAX_TEST_COUNT = 150


def load_half(name: str, half: slice) -> list[vocalrs.Call]:
    calls = datasets.load_common_classes(name)
    totals = Counter(call.label for call in calls)
    if name == "nips4b-birds":
        tasks = {x.label for x in vocalrs.load_calls(datasets.DATA / name / "five-shot.csv")}
        calls = [call for call in calls if call.label in tasks]
    elif name == "bengalese-bl26":
        calls = [call for call in calls if totals[call.label] >= 20]
    labels, files = sorted({x.label for x in calls}), sorted({x.file for x in calls})
    if len(labels) >= 8 and name not in datasets.FINCHES:
        return [call for call in calls if call.label in labels[half]]
    return [call for call in calls if call.file in files[half]]


def make_splits(calls: list[vocalrs.Call]) -> list[tuple[list, list]]:
    """The tested calls come from one sample, which spares the network."""
    sample, result = calls[:: len(calls) // (2 * MAX_TEST_COUNT) + 1], []
    for seed in SEEDS:
        train, test = map(list, datasets.split_few_shot(calls, 5, seed))
        test = set(test or calls) - set(train)
        result.append((train, [call for call in sample if call in test]))
    return result


def score_vocalrs(train: list, test: list, **options: object) -> float:
    return compute_error(
        test, [call.label for call in vocalrs.train(train, **options).classify(test)]
    )


def score_birdnet(train: list, test: list) -> float:
    """Logistic regression on its embedding. It has our shift into range, which helps it."""
    from sklearn.linear_model import LogisticRegression

    options = {"embedder": datasets.find_birdnet(), "settings": vocalrs.recommend(train)}
    seen, unseen = (vocalrs.embed(calls, **options) for calls in (train, test))
    model = LogisticRegression(max_iter=1000).fit(seen, [call.label for call in train])
    return compute_error(test, list(model.predict(unseen)))


def time_syllable_ms() -> float:
    calls, start = datasets.load_calls("bengalese-gy6or6"), time.perf_counter()
    vocalrs.embed(calls, jobs=1)
    return 1e3 * (time.perf_counter() - start) / len(calls)


if __name__ == "__main__":
    warnings.simplefilter("ignore", vocalrs.VocalrsWarning)
    methods = {"vocalrs": score_vocalrs}
    if "birdnet" in sys.argv:
        methods["with BirdNET"] = lambda *split: score_vocalrs(
            *split, embedder=datasets.find_birdnet()
        )
        methods["BirdNET alone"] = score_birdnet
    for title, half in datasets.HALVES.items():
        rows = []
        for name in SETS:
            half_splits = make_splits(load_half(name, half))
            rows.append(
                [name, *(np.mean([way(*x) for x in half_splits]) for way in methods.values())]
            )
        print_table(f"Error, %, on the halves {title}", ["set", *methods], rows)
        if len(methods) > 1:
            ratio = geometric_mean((row[2] + 1) / (row[3] + 1) for row in rows)
            print(f"With BirdNET, over BirdNET alone: {ratio:.3f}")
    print(f"embed takes {time_syllable_ms():.2f} ms a syllable")
