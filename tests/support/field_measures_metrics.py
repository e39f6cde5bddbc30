"""Errors of measures on real calls."""

import numpy as np
import scipy.signal

import vocalrs
from support import datasets, signals
from vocalrs.audio.arrays import ArrayFile

FINCHES = (*datasets.FINCHES, "bengalese-bl26")


def measure_bat_ratios(seeds: range) -> list[tuple[float, float]]:
    """For each, the measured duration and `min_hz` over the true ones."""
    ratios = []
    for seed in seeds:
        samples, duration, low = signals.make_echoing_bat(seed)
        clip = vocalrs.Call(
            ArrayFile.from_audio(vocalrs.Audio(samples.astype(np.float32), 384_000))
        )
        (row,) = vocalrs.measure([clip], jobs=1, on_error=lambda _: None)
        ratios.append(((row["duration_s"] or 0) / duration, (row["min_hz"] or 0) / low))
    return ratios


def measure_faint_ratios(seeds: range, snr: float) -> list[float]:
    """For calls with steady noise on each side, the measured duration over the true one."""
    ratios = []
    for seed in seeds:
        call = signals.synthesise_tone(signals.make_frequency_law("arch", seed), 48_000)
        samples = signals.add_noise(np.pad(call, 7 * len(call) // 10), snr, seed)
        clip = vocalrs.Call(ArrayFile.from_audio(vocalrs.Audio(samples.astype(np.float32), 48_000)))
        (row,) = vocalrs.measure([clip], jobs=1, on_error=lambda _: None)
        ratios.append((row["duration_s"] or 0) * 48_000 / len(call))
    return ratios


def measure_syllable_ratios(name: str, half: slice, **options) -> list[tuple[vocalrs.Call, float]]:
    """Those over 20 ms, each with its measured duration over its labelled one."""
    long_calls = [call for call in datasets.load_calls(name) if call.duration > 0.02]
    files = set(sorted({call.file for call in long_calls})[half])
    calls = [call for call in long_calls if call.file in files]
    rows = vocalrs.measure(calls, on_error=lambda _: None, **options)
    return [(x, (row["duration_s"] or 0) / x.duration) for x, row in zip(calls, rows, strict=True)]


def estimate_frame_length(samples: signals.Vector, rate: float) -> float:
    try:
        return vocalrs.estimate(samples, rate, jobs=1).frame_length
    except vocalrs.NoCallError:
        return 0.0


def measure_interference_ratios(name: str, make_interference, half: slice) -> list[float]:
    """The frame of a call amid interference that peaks as high as it does, over that without."""
    if name == "synthetic":
        laws = (signals.make_frequency_law(x, seed) for x in signals.FAMILIES for seed in range(8))
        sounds = [(signals.synthesise_tone(law, 48_000), 48_000) for law in laws]
    else:
        clips = map(vocalrs.read_audio, datasets.sample_calls(name, 40, 2))
        sounds = [(clip.samples - clip.samples.mean(), clip.sample_rate) for clip in clips]
    ratios = []
    for seed, (call, rate) in list(enumerate(sounds))[half]:
        faded = np.pad(call * scipy.signal.windows.tukey(len(call), 0.05), round(rate))
        clean = signals.add_noise(faded, 30, seed)
        corrupted = clean + np.abs(call).max() * make_interference(len(clean), rate, seed)
        ratios.append(
            estimate_frame_length(corrupted, rate) / (estimate_frame_length(clean, rate) or np.nan)
        )
    return ratios


def is_within(ratios: object, tolerance: float) -> np.ndarray:
    return np.abs(np.array(ratios) - 1) < tolerance
