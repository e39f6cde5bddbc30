"""Species by pass: on recordings, species and recorders that the model has not seen."""

import warnings
from collections import Counter
from itertools import combinations

import numpy as np
from sklearn.metrics import adjusted_rand_score, recall_score

import vocalrs
from report import print_table
from support.datasets import DATA
from vocalrs import _core

SETS = ("bat-tadarida", "bat-species-eu")
NON_SPECIES = ("unknown", "noise", None)


def load_labels(name: str) -> list[vocalrs.Call]:
    return vocalrs.load_calls(DATA / name / "labels.csv")


def predict_species(model: vocalrs.Model, files: list) -> list[str | None]:
    """Each file's first species."""
    lines = vocalrs.survey(files, model=model).recordings
    first = [(line["species"] or "noise").split("; ")[0] for line in lines]
    return [None if name in NON_SPECIES else name for name in first]


def select_repeated_species(calls: list[vocalrs.Call]) -> dict:
    """The species of each file whose species has another."""
    species = {call.file: call.label for call in calls}
    files = Counter(species.values())
    return {file: label for file, label in species.items() if files[label] > 1}


def report_by_recording() -> None:
    rows = []
    for name in SETS:
        calls, truth, predictions = load_labels(name), [], []
        for file, label in select_repeated_species(calls).items():
            model = vocalrs.train([call for call in calls if call.file != file])
            found = vocalrs.survey(file, model=model)
            passes = {x["pass"]: x["pass_label"] for x in found if x["pass_label"] != "noise"}
            predictions += passes.values() or ["noise"]
            truth += [label] * (len(passes) or 1)
        balanced = recall_score(truth, predictions, labels=sorted(set(truth)), average="macro")
        right, unknown = np.equal(truth, predictions).sum(), predictions.count("unknown")
        rows.append([name, len(truth), right, unknown, len(truth) - right - unknown, balanced])
    header = ["set", "passes", "right", "unknown", "wrong", "balanced accuracy"]
    print_table("Leaving out one recording at a time", header, rows)


def report_by_species() -> None:
    empty = sorted(
        set(vocalrs.find_sources([DATA / SETS[0]])) - {call.file for call in load_labels(SETS[0])}
    )
    rows = []
    for name in SETS:
        calls, novel_results, training_results, unseen, false = load_labels(name), [], [], [], []
        species = {call.file: call.label for call in calls}
        for left_out in sorted(set(species.values())):
            rest = [call for call in calls if call.label != left_out]
            predictions = dict(
                zip(species, predict_species(model := vocalrs.train(rest), [*species]), strict=True)
            )
            novel_results += [
                bool(predictions[x]) for x, label in species.items() if label == left_out
            ]
            training_results += [
                predictions[x] == label for x, label in species.items() if label != left_out
            ]
            false += map(bool, predict_species(model, empty))
            for file, label in select_repeated_species(rest).items():
                model = vocalrs.train([call for call in rest if call.file != file])
                unseen.append(predict_species(model, [file]) == [label])
        rows.append(
            [
                name,
                *(
                    100 * np.mean(results)
                    for results in (novel_results, training_results, unseen, false)
                ),
            ]
        )
    header = ["its files named", "training files right", "unseen files right", "bat-free named"]
    print_table("Leaving out one species at a time, % of files", ["set", *header], rows)


def report_by_recorder() -> None:
    rows = []
    for source, target in (SETS, SETS[::-1]):
        model = vocalrs.train(load_labels(source))
        species = {x.file: x.label for x in load_labels(target) if not x.label.endswith(" sp.")}
        pairs = list(zip(species.values(), predict_species(model, [*species]), strict=True))
        known = [true == predicted for true, predicted in pairs if true in model.labels]
        novel = [bool(predicted) for true, predicted in pairs if true not in model.labels]
        rows.append([source, *(f"{sum(results)} of {len(results)}" for results in (known, novel))])
    header = ["trained on", "known species right", "other species named"]
    print_table("Tested on the other set's files", header, rows)


def report_two_bats() -> None:
    """The calls of two real passes are laid over each other."""
    rows, rng = [], np.random.default_rng(0)
    for name in SETS:
        passes, scores = [], {}
        for file in dict.fromkeys(call.file for call in load_labels(name)):
            survey = vocalrs.survey(file)
            longest_pass, size = Counter(survey["pass"]).most_common(1)[0]
            columns = ("onset_s", "offset_s", "low_hz", "high_hz", "peak_hz", "score")
            measures = np.array(
                [[x[key] for key in columns] for x in survey if x["pass"] == longest_pass]
            )
            passes += [measures] * (size > 8)
        for a, b in combinations(passes, 2):
            shift = a[0, 0] - b[0, 0] + rng.uniform(0, 0.1)
            both = np.vstack([a, b + np.array([shift, shift, 0, 0, 0, 0])])
            order, apart = (
                both[:, 0].argsort(),
                abs(np.log(np.median(a[:, 4]) / np.median(b[:, 4]))),
            )
            index = adjusted_rand_score(order < len(a), _core.assign_passes(both[order])[:, 0])
            scores.setdefault(int(np.digitize(apart, [0.05, 0.2])), []).append(index)
        rows.append([name, *(np.mean(scores[i]) for i in range(3))])
    header = ["set", "pitches within 5%", "5 to 22%", "further apart"]
    print_table("Two bats at once, adjusted Rand index", header, rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore", vocalrs.VocalrsWarning)
    report_two_bats()
    report_by_recording()
    report_by_recorder()
    report_by_species()
