"""How stable the estimated settings are."""

from collections.abc import Callable

import numpy as np
import scipy.signal

import vocalrs
from support import datasets, signals
from support.signals import Vector

Change = Callable[[Vector, float], tuple[Vector, float]]


def pad_with_noise(samples: Vector, rate: float) -> tuple[Vector, float]:
    """As long again as the call on each side, 60 dB under it."""
    quiet = np.random.default_rng(0).normal(samples.mean(), 1e-3 * samples.std(), (2, len(samples)))
    return np.concatenate([quiet[0], samples, quiet[1]]), rate


CHANGES: dict[str, Change] = {
    "gain": lambda samples, rate: (0.03 * samples, rate),
    "double rate": lambda samples, rate: (scipy.signal.resample_poly(samples, 2, 1), 2 * rate),
    "padding": pad_with_noise,
    "noise": lambda samples, rate: (signals.add_noise(samples, 20), rate),
}


def estimate_settings(samples: Vector, rate: float, split: bool) -> tuple[float, float]:
    try:
        estimate = vocalrs.estimate(samples, rate, split=split, jobs=1)
    except vocalrs.NoCallError:
        return np.nan, np.nan
    return estimate.frame_length, estimate.n_states


def check_stability(call: vocalrs.Call, split: bool = False) -> list[bool]:
    """For each change, whether the frame moves under 15% and the states by at most one."""
    audio = vocalrs.read_audio(call)
    original = audio.samples.astype(np.float64), audio.sample_rate
    frame, states = estimate_settings(*original, split)
    changed = [estimate_settings(*change(*original), split) for change in CHANGES.values()]
    return [abs(f / frame - 1) < 0.15 and abs(s - states) <= 1 for f, s in changed]


def compute_song_ratios(name: str, songs: int) -> Vector:
    """Each whole song's frame over the median of its cut-out syllables' frames."""
    calls = datasets.load_calls(name)
    ratios = []
    for file in sorted({call.file for call in calls})[:songs]:
        clips = [vocalrs.read_audio(call) for call in calls if call.file == file]
        frames = [estimate_settings(clip.samples, clip.sample_rate, False)[0] for clip in clips]
        ratios.append(vocalrs.estimate(file).frame_length / np.nanmedian(frames))
    return np.array(ratios)
