"""Synthetic calls whose frequency is known, for benchmarks and tests."""

from dataclasses import dataclass

import numpy as np
import scipy.signal
from numpy.typing import NDArray

Vector = NDArray[np.float64]

FAMILIES = ("glide", "arch", "trill", "whistle-trill", "steps")


@dataclass(frozen=True)
class Scale:
    """A band and rate. Times shrink as the band rises, so each shape keeps its difficulty."""

    name: str
    rate: int
    low: float
    high: float
    step: float

    @property
    def speed(self) -> float:
        return self.low / 2000


BIRD = Scale("bird", 48_000, 2000, 8000, 0.00025)
ELEPHANT = Scale("elephant", 1000, 20, 80, 0.025)
BAT = Scale("bat", 384_000, 25_000, 100_000, 0.00002)


def synthesise_tone(frequency: Vector, rate: float, harmonics: tuple[float, ...] = (1,)) -> Vector:
    phase = 2 * np.pi * (np.cumsum(frequency) - frequency / 2) / rate
    return sum(level * np.cos(k * phase + k * k) for k, level in enumerate(harmonics, 1))  # type: ignore[return-value]


def add_noise(samples: Vector, snr_db: float, seed: int = 0) -> Vector:
    """Adds white noise over the whole spectrum, `snr_db` under the samples' mean power."""
    scale = np.std(samples) * 10 ** (-snr_db / 20)
    return samples + np.random.default_rng(seed).normal(scale=scale, size=len(samples))


def make_frequency_law(family: str, seed: int, scale: Scale = BIRD) -> Vector:
    """Half a second at the bird's scale, with random extent, trill rate (50-200 Hz) and steps."""
    rng = np.random.default_rng(seed)
    u = np.linspace(0, 1, round(0.5 / scale.speed * scale.rate))
    low, high = rng.uniform(0, 0.3), rng.uniform(0.7, 1)
    centre, depth, cycles = rng.uniform(0.3, 0.7), rng.uniform(0.04, 0.17), rng.uniform(25, 100)
    if family == "glide":
        shape = low + (high - low) * (u if seed % 2 else 1 - u)
    elif family == "arch":
        shape = low + (high - low) * np.sin(np.pi * u)
    elif family == "trill":
        shape = centre + depth * np.sin(2 * np.pi * cycles * u)
    elif family == "whistle-trill":
        shape = centre + depth * np.sin(
            2 * np.pi * cycles * np.maximum(u - rng.uniform(0.4, 0.6), 0)
        )
    else:
        edges = (np.arange(1, 5) + rng.uniform(-0.2, 0.2, 4)) / 5
        shape = rng.permutation(np.linspace(low, high, 5))[np.searchsorted(edges, u)]
    return scale.low + (scale.high - scale.low) * shape


def make_rumble(seed: int, rate: int = 4000) -> tuple[Vector, Vector, int]:
    """Samples, their fundamental, and the number of the strongest of eight harmonics."""
    rng = np.random.default_rng(seed)
    u = np.linspace(0, 1, round(rng.uniform(3, 6) * rate))
    fundamental = rng.uniform(12, 22) * (1 + rng.uniform(0.05, 0.35) * np.sin(np.pi * u))
    levels, strongest = rng.uniform(0.1, 0.7, 8), int(rng.integers(1, 5))
    levels[strongest - 1] = 1
    return synthesise_tone(fundamental, rate, tuple(levels)), fundamental, strongest


def make_rain(length: int, rate: float, seed: int, drops: float | None = None) -> Vector:
    """Drops of 1 to 4 ms, by default 10 to 80 a second. The loudest peak near 1, and half ring."""
    rng, samples = np.random.default_rng(seed), np.zeros(length)
    drops = drops or rng.uniform(10, 80)
    count, time = round(drops * length / rate), np.arange(round(0.01 * rate)) / rate
    for start in rng.integers(0, length - len(time), count):
        ring = np.sin(2 * np.pi * rng.uniform(0.05, 0.3) * rate * time)
        sound = ring if rng.random() < 0.5 else rng.normal(0, 0.5, len(time))
        decay = np.exp(-time / rng.uniform(0.0003, 0.0012))
        samples[start : start + len(time)] += 10 ** rng.uniform(-1.3, 0) * sound * decay
    return samples


def make_wind(length: int, rate: float, seed: int) -> Vector:
    """Gusts of noise under about 100 Hz, which peak at 1."""
    rng, hertz = np.random.default_rng(seed), np.fft.rfftfreq(length, 1 / rate)
    noise, gusts = (
        np.fft.irfft(np.fft.rfft(rng.normal(size=length)) / (1 + (hertz / corner) ** 2), length)
        for corner in (60, 1)
    )
    samples = noise * np.exp(0.8 * gusts / gusts.std())
    return samples / np.abs(samples).max()


def make_echoing_bat(seed: int, rate: int = 384_000) -> tuple[Vector, float, float]:
    """A sweep and its reverberation, from 5 ms before to 20 after; its length and lowest Hz."""
    rng = np.random.default_rng(seed)
    duration, low = rng.uniform(0.003, 0.012), rng.uniform(24_000, 56_000)
    u = np.linspace(0, 1, round(duration * rate))
    shape = (1 - u) if seed % 4 < 2 else np.exp(-4 * u) - np.exp(-4)
    call = synthesise_tone(low * (1 + rng.uniform(0.3, 1.2) * shape), rate)
    call *= scipy.signal.windows.tukey(len(call), rng.uniform(0.05, 0.35))
    gap, time = round(rng.uniform(0.002, 0.008) * rate), np.arange(round(0.04 * rate)) / rate
    tail = rng.normal(size=len(time)) * np.exp(-time / rng.uniform(0.004, 0.012))
    tail *= 10 ** (-rng.uniform(6, 14) / 20) / np.linalg.norm(tail)
    response = np.concatenate([[1], np.zeros(gap), tail])
    if seed % 3 == 0:
        response[gap] = 10 ** (-rng.uniform(6, 14) / 20)
    lead = round(0.005 * rate)
    received = np.pad(scipy.signal.fftconvolve(call, response), (lead, 0))
    return add_noise(received[: 5 * lead + len(call)], 30, seed), duration, low
