"""Syllable error from five labelled songs, with no options."""

import numpy as np

import vocalrs
from report import print_table
from support import datasets
from vocalrs import Call

# It is scored over whole files, cage noise and all.
NOISY = "bengalese-bl26"


def score_annotation(name: str, skip: int) -> vocalrs.Comparison:
    train, truth = datasets.split_five_songs(name, skip)
    detections = vocalrs.annotate_many(vocalrs.train(train), sorted({call.file for call in truth}))
    spans = datasets.DATA / name / "annotated_spans.csv"
    if name == NOISY:
        return vocalrs.compare(truth, detections)
    return vocalrs.compare(
        truth, detections, annotated=spans if spans.exists() else datasets.get_labelled_spans(truth)
    )


def score_level_changes(name: str) -> list[float]:
    """The points of error that each change adds. The fade is of background, before the song."""
    train, truth = datasets.split_five_songs(name)
    model, errors = vocalrs.train(train), []
    for change in (None, "lead-in", "fade", "step"):
        detections = []
        for file in sorted({call.file for call in truth}):
            audio = vocalrs.read_audio(file)
            samples, rate = audio.samples, round(audio.sample_rate)
            lead = np.zeros(0)
            if change == "lead-in":
                lead = np.random.default_rng(0).normal(0, 1e-5, rate)
            elif change == "fade":
                quiet = min(np.array_split(samples, len(samples) // (rate // 10)), key=np.std)
                lead = np.resize(quiet, rate) * np.linspace(0, 1, rate) ** 2
            elif change == "step":
                samples = samples * np.where(np.arange(len(samples)) < len(samples) / 2, 1, 0.1)
            late = len(lead) / rate
            detections += [
                Call(file, max(x.onset - late, 0), max(x.offset - late, 1e-3), x.label)
                for x in model.annotate(np.r_[lead, samples], rate)
            ]
        spans = None if name == NOISY else datasets.get_labelled_spans(truth)
        errors.append(100 * vocalrs.compare(truth, detections, annotated=spans).syllable_error)
    return [error - errors[0] for error in errors[1:]]


if __name__ == "__main__":
    rows = []
    for name in (*datasets.FINCHES, NOISY):
        first, *others = (
            score_annotation(name, skip)
            for skip in range(0, *((12, 2) if name == NOISY else (30, 5)))
        )
        errors = sorted(100 * other.syllable_error for other in others)
        syllables = len(first.pairs) + len(first.missed)
        rows.append(
            [
                name,
                syllables,
                100 * first.syllable_error,
                1e3 * first.boundary_error,
                errors[0],
                errors[2],
                errors[-1],
            ]
        )
    header = [
        "set",
        "syllables",
        "error, %",
        "boundaries, ms",
        "other songs: least",
        "median",
        "most",
    ]
    print_table("Annotating", header, rows)
    rows = [[name, *score_level_changes(name)] for name in (*datasets.FINCHES, NOISY)]
    print_table("Points of error added", ["set", "quiet lead-in", "fade-in", "step of 20 dB"], rows)
