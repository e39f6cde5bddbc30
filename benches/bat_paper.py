"""Harris and Skowronski's three experiments on our recordings, beside their figures."""

from collections import Counter
from dataclasses import replace

import numpy as np
from matplotlib.figure import Figure
from sklearn.metrics import accuracy_score, recall_score

import listening
import vocalrs
from report import OUTPUT_DIRECTORY, print_table
from support.datasets import DATA

TRIALS = 20
COMMONEST = "Pipistrellus pipistrellus"
CLASSIFIERS = {
    "gmm, peaks": ({"kind": "gmm", "features": "peaks"}, 99.4),
    "hmm, peaks": ({"kind": "hmm", "features": "peaks"}, 99.4),
    "dfa": ({"kind": "dfa"}, 83.1),
    "default": ({}, ""),
}


def report_detection() -> None:
    figure, rows = Figure((10, 9), layout="constrained"), []
    for name, axes in zip(("bat-costarica", "bat-tadarida"), figure.subplots(2, 2), strict=True):
        calls = vocalrs.load_calls(DATA / name / "labels.csv")
        empty = sorted(set(vocalrs.find_sources([DATA / name])) - {call.file for call in calls})
        for (kind, published), ax in zip({"gmm": 96, "energy": 68}.items(), axes, strict=True):
            scores = vocalrs.evaluate_detector(
                calls, background=empty, kind=kind, folds=99, tolerance=0.01
            )
            accuracy = 100 * (1 - scores.equal_error)
            rows.append(
                [
                    name,
                    kind,
                    accuracy,
                    published,
                    scores.f1,
                    scores.calls.false_records if empty else "",
                ]
            )
            scores.plot(ax=ax)
            ax.set_title(f"{name}, {kind}")
    header = ["set", "detector", "frames right, %", "published", "F1", "in bat-free files"]
    print_table("Detection, leaving out one recording at a time", header, rows)
    figure.savefig(OUTPUT_DIRECTORY / "bat-detection.png")


def report_one_species() -> None:
    """Where training matters: the other bats and the insects are background."""
    directory = DATA / "bat-tadarida"
    calls = [x for x in vocalrs.load_calls(directory / "labels.csv") if x.label == COMMONEST]
    files = vocalrs.find_sources([directory])
    others = sorted(set(files) - {call.file for call in calls})
    untrained = [call for file in files for call in vocalrs.detect(file)]
    trained = vocalrs.evaluate_detector(calls, background=others, folds=99, tolerance=0.01)
    scores = [vocalrs.compare(calls, untrained, tolerance=0.01).f1, trained.f1]
    print_table(f"F1 for {COMMONEST} alone", ["untrained", "trained"], [scores])


def load_species() -> list[vocalrs.Call]:
    """Those with two or more recordings."""
    calls = vocalrs.load_calls(DATA / "bat-tadarida" / "labels.csv")
    files = Counter(label for label, _ in {(call.label, call.file) for call in calls})
    return [call for call in calls if files[call.label] > 1]


def report_classification() -> None:
    calls, rows = load_species(), []
    figure = Figure((24, 11), layout="constrained")
    for (name, (options, published)), axes in zip(
        CLASSIFIERS.items(), figure.subplots(2, 4).T, strict=True
    ):
        halves = [
            vocalrs.evaluate(calls, split="call", folds=2, seed=seed, **options)
            for seed in range(TRIALS // 2)
        ]
        apart = vocalrs.evaluate(calls, folds=len({call.file for call in calls}), **options)
        at_random = 100 * np.mean([(x.accuracy, x.balanced_accuracy) for x in halves], axis=0)
        rows.append(
            [name, published, *at_random, 100 * apart.accuracy, 100 * apart.balanced_accuracy]
        )
        for result, ax, title in zip(
            (halves[0], apart), axes, ("at random", "by recording"), strict=True
        ):
            result.plot(ax=ax)
            ax.set_title(f"{name}, {title}")
        print(f"\n{name}, by recording\n{apart.confusion}")
    header = ["classifier", "published", "at random", "balanced", "by recording", "balanced"]
    print_table(f"Species of {len(calls)} calls, % right", header, rows)
    figure.savefig(OUTPUT_DIRECTORY / "bat-species.png")


def report_other_recorders() -> None:
    """Every call detected in a `bat-species-eu` file is taken to be of that file's species."""
    training_calls = vocalrs.load_calls(DATA / "bat-tadarida" / "labels.csv")
    known, rows = {call.label for call in training_calls}, []
    files = [
        x for x in vocalrs.load_calls(DATA / "bat-species-eu" / "labels.csv") if x.label in known
    ]
    calls = [replace(call, label=x.label) for x in files for call in vocalrs.detect(x.file)]
    truth = [call.label for call in calls]
    for name, (options, _) in CLASSIFIERS.items():
        predictions = [
            str(call.label) for call in vocalrs.train(training_calls, **options).classify(calls)
        ]
        balanced = recall_score(truth, predictions, labels=sorted(set(truth)), average="macro")
        rows.append([name, 100 * accuracy_score(truth, predictions), 100 * balanced])
    title = f"{len(calls)} calls in {len(files)} files from other recorders, % right"
    print_table(title, ["classifier", "calls", "balanced"], rows)


if __name__ == "__main__":
    OUTPUT_DIRECTORY.mkdir(exist_ok=True)
    report_detection()
    report_one_species()
    report_classification()
    report_other_recorders()
    print("\nThe paper has 46.5 dB for synthesis and 34.5 for division, on one call.")
    listening.report_snr()
