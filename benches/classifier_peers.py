"""The two peers for classifying, both on 13 librosa cepstra with deltas."""

import logging
from collections.abc import Sequence

import librosa
import numpy as np
from hmmlearn.hmm import GaussianHMM
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import vocalrs

SPEECH = vocalrs.Settings(0.025, 0.010, 3)
VARIANCE_FLOOR = 0.3
logging.getLogger("hmmlearn").setLevel(logging.ERROR)


def compute_cepstra(
    samples: np.ndarray, rate: float, settings: vocalrs.Settings = SPEECH
) -> np.ndarray:
    low, high = settings.band or (0, rate / 2)
    framing = settings.to_librosa(rate)
    short = max((settings.n_states - 1) * framing["hop_length"] - len(samples), 0)
    static = librosa.feature.mfcc(
        y=np.pad(samples, (0, short)), sr=rate, n_mfcc=13, n_mels=26, fmin=low, fmax=high, **framing
    )
    return np.vstack([static, librosa.feature.delta(static, width=5, mode="nearest")]).T


def load_audio(call: vocalrs.Call, rate: float | None = None) -> tuple[np.ndarray, float]:
    return librosa.load(call.file, sr=rate, offset=call.onset, duration=call.duration)


def make_left_to_right(states: int, **options: object) -> GaussianHMM:
    model = GaussianHMM(states, "diag", init_params="", **options)
    model.startprob_ = np.eye(states)[0]
    model.transmat_ = 0.5 * (np.eye(states) + np.eye(states, k=1))
    model.transmat_[-1, -1] = 1
    return model


def classify_hmm(
    train: Sequence[np.ndarray], labels: Sequence[str], test: Sequence[np.ndarray], states: int = 3
) -> list[str]:
    """A left-to-right model for each class, from an even cut, floored after each of five passes."""
    floor, models = VARIANCE_FLOOR * np.vstack(train).var(axis=0), {}
    for name in sorted(set(labels)):
        sequences = [frames for frames, label in zip(train, labels, strict=True) if label == name]
        parts = [
            np.vstack(part)
            for part in zip(*(np.array_split(x, states) for x in sequences), strict=True)
        ]
        model = models[name] = make_left_to_right(states, n_iter=1, params="mc")
        model.means_ = means = np.array([part.mean(axis=0) for part in parts])
        model.covars_ = np.maximum([part.var(axis=0) for part in parts], floor)
        for _ in range(5):
            model.fit(np.vstack(sequences), list(map(len, sequences)))
            model.means_ = np.where(np.isfinite(model.means_), model.means_, means)
            model.covars_ = np.fmax(model._covars_, floor)
    return [max(models, key=lambda name: models[name].score(frames)) for frames in test]


def classify_logistic(
    train: Sequence[np.ndarray], labels: Sequence[str], test: Sequence[np.ndarray]
) -> list[str]:
    """On each third's mean, the standard deviation and the log duration."""

    def summary(frames: np.ndarray) -> np.ndarray:
        thirds = [part.mean(axis=0) for part in np.array_split(frames, 3)]
        return np.concatenate([*thirds, frames.std(axis=0), [np.log(len(frames))]])

    model = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    return list(model.fit(list(map(summary, train)), labels).predict(list(map(summary, test))))
