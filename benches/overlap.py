"""Does the two-sample test on first differences (thesis section 4.3) give a better hop?

Each rule's settings go to the same small recogniser: librosa cepstra and hmmlearn models.
"""

import warnings
from collections import Counter
from dataclasses import replace

import librosa
import numpy as np
from hmmlearn.hmm import GaussianHMM

import vocalrs
from report import print_table
from support import datasets
from support.signals import Vector

SETS = (
    "bengalese-gy6or6",
    "bengalese-koumura-bird0",
    "zebrafinch-g402",
    "hermit-songtypes",
    "fsdd-digits",
    "bat-costarica",
)
THRESHOLDS = (None, 0.5, 1.0, 2.0)
EXAMPLES = 3


def estimate_median_settings(
    calls: list[vocalrs.Call], threshold: float | None
) -> vocalrs.Settings:
    estimates = []
    for call in calls:
        try:
            settings = vocalrs.estimate(call, overlap_threshold=threshold).settings
        except vocalrs.NoCallError:
            continue
        estimates.append((settings.frame_length, settings.hop, settings.n_states))
    frame, hop, states = np.median(estimates, axis=0)
    return replace(settings, frame_length=frame, hop=hop, n_states=round(states))


def compute_features(audio: vocalrs.Audio, settings: vocalrs.Settings) -> Vector:
    framing = settings.to_librosa(audio.sample_rate)
    with warnings.catch_warnings(action="ignore"):
        return librosa.feature.mfcc(
            y=audio.samples, sr=audio.sample_rate, n_mfcc=13, n_mels=26, **framing
        ).T


def train_hmm(examples: list[Vector], states: int, variance: Vector) -> GaussianHMM:
    """Left to right, with means from even cuts and then re-estimated, and one shared variance."""
    hmm = GaussianHMM(states, "diag", params="m", init_params="", n_iter=3, means_weight=0.01)
    hmm.startprob_ = np.eye(states)[0]
    moves = np.eye(states) + 0.4 * np.eye(states, k=1) + 0.02 * np.eye(states, k=2)
    hmm.transmat_ = moves / moves.sum(axis=1, keepdims=True)
    cuts = [x[((np.arange(states) + 0.5) / states * len(x)).astype(int)] for x in examples]
    hmm.means_ = hmm.means_prior = np.mean(cuts, axis=0)
    hmm.covars_ = np.tile(variance, (states, 1))
    return hmm.fit(np.concatenate(examples), list(map(len, examples)))


def compute_error(name: str, threshold: float | None, seed: int) -> tuple[float, float]:
    """The error in percent, and the hop as a fraction of the frame."""
    train, test, seen = [], [], Counter[str | None]()
    for call in datasets.sample_calls(name, 200, seed):
        seen[call.label] += 1
        (train if seen[call.label] <= EXAMPLES else test).append(call)
    settings = estimate_median_settings(train, threshold)
    vectors = {call: compute_features(vocalrs.read_audio(call), settings) for call in train + test}
    variance = 0.3 * np.concatenate([vectors[call] for call in train]).var(axis=0)
    models = {
        label: train_hmm(
            [vectors[c] for c in train if c.label == label], settings.n_states, variance
        )
        for label in seen
    }
    wrong = [
        max(models, key=lambda label: models[label].score(vectors[c])) != c.label for c in test
    ]
    return 100 * np.mean(wrong), settings.hop / settings.frame_length


if __name__ == "__main__":
    results = np.array(
        [
            [np.mean([compute_error(n, t, seed) for seed in range(3)], axis=0) for t in THRESHOLDS]
            for n in SETS
        ]
    )
    rows = [[name, *row[:, 0]] for name, row in zip(SETS, results, strict=True)]
    rows += [
        ["mean", *results[..., 0].mean(axis=0)],
        ["hop / frame", *results[..., 1].mean(axis=0)],
    ]
    print_table("Error, %", ["", "default", *(f"test at {t}" for t in THRESHOLDS[1:])], rows)
