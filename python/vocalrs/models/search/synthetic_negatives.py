"""Synthetic calls of many shapes, which show how far apart different calls are in an embedding.

Without them, whitening recordings of one call type would exaggerate its smallest variations.
"""

import math
from collections.abc import Iterator

import numpy as np

from ... import batch
from ...extraction.embedding.embedders import Embedder
from ...hmm import Array, Frames

# Each call is rendered twice: near, with a high SNR, and distant, with a low one.
_SNR_RANGES_DB = ((25, 45), (0, 18))
_ECHO_COUNT = 8


def embed_synthetic_calls(
    embedder: Embedder, band: tuple[float, float], duration_s: float, count: int, thread_count: int
) -> Frames:
    """Two consecutive rows for each of `count` calls in `band`, of about `duration_s` each."""
    rate = 2.5 * band[1]
    clips = _generate_clips(rate, band[0], max(round(duration_s * rate), 64), count)
    vectors = batch.map_parallel(
        lambda clip: embedder.embed_boxes(clip[0], rate, clip[1]), clips, thread_count
    )
    return np.vstack(list(vectors))


def _generate_clips(
    rate: float, low_hz: float, median_samples: int, count: int
) -> Iterator[tuple[Frames, Array]]:
    """Calls of about `median_samples` samples in noise, each with its box."""
    rng = np.random.default_rng(0)
    noise = rng.standard_normal(10 * median_samples, np.float32)
    for _ in range(count):
        size = round(median_samples * 2 ** rng.uniform(-1.3, 1.3))
        call, limits = _synthesise_call(rng, size, max(low_hz / rate, 0.004), noise)
        box = np.array([[size, 2 * size, *(rate * limits)]])
        for snr_range_db in _SNR_RANGES_DB:
            samples = noise[(start := rng.integers(2 * median_samples)) : start + 3 * size].copy()
            gain, echo = 10 ** (rng.uniform(*snr_range_db) / 20), float(rng.choice([0, 0.25]))
            samples[size : 2 * size] += gain * call
            for delay in rng.integers(size, size=_ECHO_COUNT if echo else 0):
                samples[size + delay :][:size] += gain * echo * math.exp(-2 * delay / size) * call
            yield samples, box


def _synthesise_call(
    rng: np.random.Generator, size: int, min_frequency: float, noise: Frames
) -> tuple[Frames, Frames]:
    """A random call of `size` samples, and its frequency limits in cycles per sample."""
    time = np.linspace(-1, 1, size, dtype=np.float32)
    slope, curvature, vibrato_depth = (rng.normal(size=3) * rng.choice([0.02, 0.2], 3)).tolist()
    pitch = (1.5 * min_frequency) ** (fraction := rng.random()) * 0.3 ** (1 - fraction)
    shape = (
        slope * time + curvature * time**2 + vibrato_depth / 2 * np.sin(rng.uniform(5, 30) * time)
    )
    contour = (pitch * np.exp(shape)).clip(max=0.45)
    roughness = rng.choice([0, 0, 0, 1]) * rng.uniform(0.1, 0.7) * pitch**0.5
    cycles = np.cumsum(contour + roughness * 0.3 * noise[:size], dtype=float)
    phase = (2 * np.pi * (cycles - np.floor(cycles))).astype(np.float32)
    call = np.sin(phase)
    for harmonic in range(2, min(int(rng.choice([2, 2, 3, 6])), int(0.5 / contour.max()) + 1)):
        call += rng.uniform(0.05, 0.8) * np.sin(harmonic * phase)
    if rng.random() < 0.25:
        call *= np.sin(rng.uniform(3, 15) * time) ** 2
    # NumPy has vector code for exp and log, and often none for a power.
    call *= np.exp(rng.uniform(0.2, 1.5) * np.log((1 - time**2).clip(1e-20)))
    return call, np.array([0.85 * contour.min(), 1.15 * contour.max()])
