"""F0 errors against reference pitch."""

import numpy as np
import soundfile

import vocalrs
from support import signals
from support.datasets import DATA


def load_sentences(snr: float | None = None) -> list[tuple[np.ndarray, int, np.ndarray]]:
    """Samples, their rate, and rows of time and true F0, which is 0 where there is none."""
    rows = []
    for seed, file in enumerate(sorted((DATA / "speech-fda-f0" / "audio").iterdir())):
        samples, rate = soundfile.read(file)
        truth = np.loadtxt(file.parents[1] / "f0" / f"{file.stem}.csv", delimiter=",", skiprows=1)
        samples = samples if snr is None else signals.add_noise(samples, snr, seed)
        rows.append((samples, rate, truth))
    return rows


def track_f0(samples: np.ndarray, rate: float, speed: float = 1) -> tuple[np.ndarray, np.ndarray]:
    contour = vocalrs.instantaneous_frequency(samples, speed * rate, follow="fundamental", jobs=1)
    return contour.time * speed, contour.frequency / speed


def compute_f0_errors(utterances: list, contours: list) -> list[float]:
    """Frame error, unvoiced frames given a pitch and gross errors in percent; median cents."""
    truth, estimates = np.concatenate([reference[:, 1] for *_, reference in utterances]), []
    for (*_, reference), (time, frequency) in zip(utterances, contours, strict=True):
        nearest = np.interp(reference[:, 0], time, np.arange(len(time))).round().astype(int)
        estimates.append(np.nan_to_num(frequency)[nearest])
    estimates = np.concatenate(estimates)
    is_gross, both = np.abs(estimates - truth) > 0.2 * truth, (estimates > 0) & (truth > 0)
    cents = np.median(np.abs(1200 * np.log2(estimates[both] / truth[both])))
    return [*(100 * x.mean() for x in (is_gross, is_gross[truth == 0], is_gross[both])), cents]
