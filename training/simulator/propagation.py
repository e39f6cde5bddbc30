"""Echoes and reverberation."""

import numpy as np
import scipy.signal

from ..frontend import AUDIBLE, LOW, ULTRASONIC, Array, Scale
from .sampler import Sampler

# The time constant of a reverberant tail in the open, and the delay of an echo, in seconds.
_DECAYS_S = {ULTRASONIC: (0.002, 0.03), AUDIBLE: (0.015, 0.22), LOW: (0.05, 0.7)}
_DELAYS_S = {ULTRASONIC: (0.0015, 0.05), AUDIBLE: (0.03, 0.35), LOW: (0.1, 1.5)}


def add_reflections(
    sampler: Sampler, samples: Array, sample_rate: float, scale: Scale, is_close: bool
) -> Array:
    """`samples` as heard in a random place. `is_close` is for a cage or a collar."""
    decay_s = sampler.draw_log_uniform(*_DECAYS_S[scale]) / (8 if is_close else 1)
    length = min(round(max(7 * decay_s, 1.2 * _DELAYS_S[scale][1]) * sample_rate), len(samples))
    times_s = np.arange(length, dtype=np.float32) / np.float32(sample_rate)
    response = sampler.draw_noise(length)
    response *= np.exp(np.maximum(-times_s / decay_s, -30))
    if sampler.draw_bernoulli(0.6):
        response *= np.exp(0.5 * sampler.draw_curve(length, 4 * float(times_s[-1]) / decay_s))
    if sampler.draw_bernoulli(0.4):
        response *= np.minimum(times_s / (decay_s * sampler.uniform(0.1, 1.5)), 1) ** 2
    # The open air scatters little ultrasound, and a bare cage scatters much.
    max_tail_db = 5 if is_close == (scale == ULTRASONIC) else -4
    response *= sampler.draw_gain(-27, max_tail_db) / (np.linalg.norm(response) + 1e-9)
    if not is_close and sampler.draw_bernoulli(0.65 if scale == ULTRASONIC else 0.35):
        for _ in range(sampler.randint(1, 3)):
            echo = response[round(sampler.draw_log_uniform(*_DELAYS_S[scale]) * sample_rate) :]
            spread = sampler.choice([0.1, 1, 1]) * scale.frame_s * sampler.uniform(0, 2)
            burst = sampler.draw_noise(1 + int(spread * sample_rate))[: len(echo)]
            gain = sampler.draw_gain(-26, -6 if scale == ULTRASONIC else -9)
            echo[: len(burst)] += gain * burst / (np.linalg.norm(burst) or 1)
    if sampler.draw_bernoulli(0.35):
        delay = int(sampler.draw_log_uniform(3e-5, 2e-3) * sample_rate)
        response[min(delay + 1, length - 1)] += sampler.draw_gain(-12, -1)
    if sampler.draw_bernoulli(0.6):
        # Air absorbs the high frequencies of the longer paths.
        pole = np.float32(sampler.uniform(0, 0.7))
        response = scipy.signal.lfilter([1 - pole], [1, -pole], response).astype(np.float32)
    response[0] += 1
    reflected: Array = scipy.signal.fftconvolve(samples, response)[: len(samples)]
    return reflected
