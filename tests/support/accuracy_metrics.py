"""The contour's error on synthetic calls."""

from collections.abc import Callable

import numpy as np

import vocalrs
from support import peers, signals
from support.signals import Scale, Vector

Tracker = Callable[[Vector], tuple[Vector, Vector]]
# The defaults were chosen on seeds under 100.
SEEDS = range(100, 108)
SNRS_DB = (20, 5)
EDGE_FRACTION = 0.04


def make_tracker(scale: Scale) -> Tracker:
    def track(samples: Vector) -> tuple[Vector, Vector]:
        contour = vocalrs.instantaneous_frequency(samples, scale.rate, step=scale.step)
        return contour.time, contour.frequency

    return track


def make_stft_tracker(scale: Scale, window: int) -> Tracker:
    return lambda samples: peers.track_stft_peak(
        samples, scale.rate, scale.step, window, 2, peers.compute_scipy_stft
    )


def compute_errors(track: Tracker, scale: Scale, seeds: range = SEEDS) -> Vector:
    """Mean absolute and RMS error in Hz, by family and signal. Gaps are bridged by a line."""
    rows = []
    for family in signals.FAMILIES:
        for seed in seeds:
            truth = signals.make_frequency_law(family, seed, scale)
            for snr in SNRS_DB:
                time, frequency = track(
                    signals.add_noise(signals.synthesise_tone(truth, scale.rate), snr, seed)
                )
                voiced, position = np.isfinite(frequency), time * scale.rate
                inner = np.abs(position / len(truth) - 0.5) < 0.5 - EDGE_FRACTION
                bridged = (
                    np.interp(time, time[voiced], frequency[voiced]) if voiced.any() else 0 * time
                )
                error = (bridged - truth[np.round(position).astype(int).clip(0, len(truth) - 1)])[
                    inner
                ]
                rows.append((np.abs(error).mean(), np.sqrt(np.mean(error**2))))
    return np.reshape(rows, (len(signals.FAMILIES), -1, 2))


def compute_geometric_mean(values: Vector) -> Vector:
    return np.exp(np.log(values.reshape(-1, 2)).mean(axis=0))


def score_rumble(seed: int, snr: float, rate: int = 4000) -> tuple[float, float]:
    """The fractions of a rumble within 5% of its strongest harmonic, and of its fundamental."""
    samples, fundamental, strongest = signals.make_rumble(seed, rate)
    fractions = []
    for follow, harmonic in (("strongest", strongest), ("fundamental", 1)):
        contour = vocalrs.instantaneous_frequency(
            signals.add_noise(samples, snr, seed), rate, follow=follow
        )
        truth = harmonic * fundamental[np.round(contour.time * rate).astype(int)]
        fractions.append(np.mean(np.abs(contour.frequency / truth - 1) < 0.05))
    return fractions[0], fractions[1]
