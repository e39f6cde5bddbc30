"""Measures of shifted audio."""

import numpy as np

import vocalrs
from support.datasets import DATA

METHODS = ("synthesis", "division", "heterodyne", "expansion")


def load_recordings(name: str) -> list[vocalrs.Audio]:
    """Those that hold bats."""
    files = sorted({call.file for call in vocalrs.load_calls(DATA / name / "labels.csv")})
    return [vocalrs.read_audio(file) for file in files]


def compute_window_powers(audio: vocalrs.Audio) -> np.ndarray:
    size = round(0.002 * audio.sample_rate)
    windows = audio.samples[: len(audio.samples) // size * size].reshape(-1, size)
    return np.square(windows, dtype=float).mean(axis=1)


def compute_snr_db(audio: vocalrs.Audio) -> float:
    """The loudest 2 ms over the median 2 ms, in dB."""
    powers = compute_window_powers(audio)
    return float(10 * np.log10(powers.max() / np.median(powers)))
