"""`features` beside `librosa.feature.mfcc` on one core, both with 26 filters and 13 cepstra."""

from functools import partial

import librosa
import numpy as np

import vocalrs
from report import print_table, time_jobs

SPEECH = vocalrs.Settings(0.025, 0.010, 3)
BAT = vocalrs.Settings(0.0007, 0.00012, 8, (20_000, 110_000))

if __name__ == "__main__":
    rows = []
    for rate, seconds, settings in (
        (16_000, 0.05, SPEECH),
        (44_100, 0.05, SPEECH),
        (384_000, 0.05, BAT),
        (16_000, 600, SPEECH),
        (44_100, 600, SPEECH),
    ):
        samples = np.random.default_rng(0).normal(0, 0.1, round(rate * seconds)).astype(np.float32)
        low, high = settings.band or (0, rate / 2)
        theirs = {
            "n_mfcc": 13,
            "n_mels": 26,
            "fmin": low,
            "fmax": high,
            "center": False,
        } | settings.to_librosa(rate)
        theirs["n_fft"] = min(theirs["n_fft"], len(samples))
        ours, full, peer = time_jobs(
            partial(vocalrs.features, samples, rate, settings=settings, deltas=0, jobs=1),
            partial(vocalrs.features, samples, rate, settings=settings, jobs=1),
            partial(librosa.feature.mfcc, y=samples, sr=rate, **theirs),
            rounds=3 if seconds > 1 else 200,
        )
        rows.append([rate, seconds, 1e3 * ours, 1e3 * peer, peer / ours, peer / full])
    print_table(
        "Cepstra, ms",
        ["rate, Hz", "audio, s", "vocalrs", "librosa", "ratio", "ratio with our deltas"],
        rows,
    )
