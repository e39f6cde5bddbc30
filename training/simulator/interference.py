"""Sounds that are not calls. Each function gives `length` samples, at any level.

Durations are in frames and frequencies in bins, so that one function serves every scale.
"""

from typing import NamedTuple

import numpy as np
import scipy.fft
import scipy.ndimage

from ..frontend import BAND_CENTRES, BAND_COUNT, Array
from .sampler import Sampler
from .synthesis import Response, draw_response

# A shorter stridulation in a narrow band could not be told from a bat.
_MIN_RESONANT_FRAMES = 40


class Canvas(NamedTuple):
    """The size of a scene."""

    frame_count: int
    window_length: int
    # An impact peaks under this bin. In ultrasound, only that tells it from the briefest bat call.
    max_impact_bins: float

    @property
    def hop(self) -> int:
        return self.window_length // 2

    @property
    def length(self) -> int:
        return self.frame_count * self.hop

    def apply_response(self, response: Response, samples: Array) -> Array:
        return response.apply(samples, self.window_length)


def _draw_modulator(
    sampler: Sampler, canvas: Canvas, period_frames: float, depth_db: float
) -> Array:
    curve = sampler.draw_curve(canvas.length, canvas.frame_count / period_frames)
    return np.exp(depth_db / 8.686 * (curve - curve.max()))


def _draw_event_starts(sampler: Sampler, canvas: Canvas, count: int) -> list[int]:
    """Independent, or in a loose rhythm, as of steps and wing beats."""
    if sampler.draw_bernoulli(0.7):
        return [sampler.randrange(canvas.length) for _ in range(count)]
    period = sampler.draw_log_uniform(6, 70) * canvas.hop
    intervals = period * np.exp(sampler.uniform(0.03, 0.4) * sampler.draw_noise(count))
    starts = sampler.uniform(0, 0.8 * canvas.length) + np.cumsum(intervals) - intervals[0]
    return [int(start) for start in starts if start < canvas.length]


def _draw_ring(sampler: Sampler, canvas: Canvas) -> Array:
    """A raindrop that leaves a bubble, which rings briefly at its own pitch."""
    decay = max(sampler.draw_log_uniform(0.05, 0.5) * canvas.hop, 1)
    pitch_bins = min(sampler.uniform(0.3, 3) * canvas.max_impact_bins, 0.9 * canvas.hop)
    times = np.arange(int(7 * decay), dtype=np.float32)
    return np.sin(np.pi * pitch_bins / canvas.hop * times) * np.exp(-times / decay)


def draw_clicks(sampler: Sampler, canvas: Canvas) -> Array:
    """Rain, snapping shrimp and electrical spikes."""
    total = np.zeros(canvas.length, np.float32)
    for _ in range(sampler.randint(1, 3)):
        samples = np.zeros(canvas.length, np.float32)
        decay = max(sampler.draw_log_uniform(0.005, 0.7) * canvas.hop, 0.5)
        envelope = np.exp(-np.arange(int(6 * decay), dtype=np.float32) / decay)
        ring_probability = sampler.choice([0, 0.5])
        for _ in range(round(sampler.draw_log_uniform(1, 90))):
            click = samples[sampler.randrange(canvas.length) :][: len(envelope)]
            burst = sampler.draw_noise(len(click)) * envelope[: len(click)]
            click += sampler.draw_gain(-25, 0) * burst
            if sampler.draw_bernoulli(ring_probability):
                ring = _draw_ring(sampler, canvas)
                target = total[sampler.randrange(canvas.length) :][: len(ring)]
                target += sampler.draw_gain(-25, 0) * ring[: len(target)]
        response = draw_response(
            sampler, sampler.draw_log_uniform(1.5, canvas.max_impact_bins), (1, 9), 10
        )
        total += canvas.apply_response(response, samples)
    return total


def draw_knocks(sampler: Sampler, canvas: Canvas) -> Array:
    """Impacts: each starts at once, and decays through damped resonances."""
    samples = np.zeros(canvas.length, np.float32)
    decay = sampler.draw_log_uniform(0.4, 12) * canvas.hop
    times = np.arange(int(8 * decay), dtype=np.float32)
    mode_bins = [sampler.draw_log_uniform(1, 50) for _ in range(sampler.choice([0, 1, 2, 3, 6]))]
    ringing = np.zeros(len(times), np.float32)
    for mode_bin in mode_bins:
        mode = np.sin(2 * np.pi * mode_bin / canvas.window_length * times)
        ringing += (
            sampler.draw_gain(-18, 0) * mode * np.exp(-times / (decay * sampler.uniform(0.4, 1.3)))
        )
    envelope = np.exp(-times / decay) + sampler.uniform(0, 5) * np.exp(
        -(8 * times / decay).clip(max=40)
    )
    for start in _draw_event_starts(sampler, canvas, round(sampler.draw_log_uniform(1, 12))):
        burst = sampler.draw_noise(len(times)) * envelope + ringing
        knock = samples[start : start + len(times)]
        knock += sampler.draw_gain(-22, 0) * burst[: len(knock)]
    response = draw_response(
        sampler, sampler.draw_log_uniform(1, canvas.max_impact_bins), (2, 14), 14
    )
    return canvas.apply_response(response, samples)


def draw_rustle(sampler: Sampler, canvas: Canvas) -> Array:
    """Leaves, bedding and wings: bursts of broad noise with a spiky envelope."""
    envelope = np.zeros(canvas.length, np.float32)
    width_frames = sampler.draw_log_uniform(3, 90)
    count = round(sampler.draw_log_uniform(1, 2 + 150 / width_frames))
    for start in _draw_event_starts(sampler, canvas, count):
        burst = envelope[start:][: int(width_frames * sampler.uniform(0.5, 1.6) * canvas.hop)]
        positions = np.linspace(0, 1, len(burst), dtype=np.float32) ** sampler.uniform(0.3, 1)
        burst += sampler.draw_gain(-15, 0) * np.sin(np.pi * positions) ** 2
    envelope *= _draw_modulator(
        sampler, canvas, sampler.draw_log_uniform(0.3, 4), sampler.uniform(2, 9)
    )
    response = draw_response(sampler, sampler.draw_log_uniform(1.5, 60), (1, 9), 9)
    return canvas.apply_response(response, envelope * sampler.draw_noise(canvas.length))


def draw_wind(sampler: Sampler, canvas: Canvas) -> Array:
    response = draw_response(sampler, sampler.draw_log_uniform(0.2, 3), (5, 22))
    gusts = _draw_modulator(
        sampler, canvas, sampler.draw_log_uniform(6, 200), sampler.uniform(2, 10)
    )
    return canvas.apply_response(response, gusts * sampler.draw_noise(canvas.length))


def draw_swell(sampler: Sampler, canvas: Canvas) -> Array:
    """A band of noise whose level changes slowly, as of traffic, surf or a distant chorus."""
    response = draw_response(sampler, sampler.draw_log_uniform(2, 90), (2, 25), 8)
    noise = canvas.apply_response(response, sampler.draw_noise(canvas.length))
    return noise * _draw_modulator(
        sampler, canvas, sampler.draw_log_uniform(70, 500), sampler.uniform(1, 7)
    )


def draw_hum(sampler: Sampler, canvas: Canvas) -> Array:
    """The steady lines of mains hum or of a recorder's own circuits."""
    pitch_bins = sampler.draw_log_uniform(1, sampler.choice([12, 100]))
    return _draw_lines(sampler, canvas, pitch_bins, sampler.uniform(0, 2))


def _draw_lines(sampler: Sampler, canvas: Canvas, pitch_bins: float, fading_db: float) -> Array:
    curve = sampler.draw_curve(canvas.length, sampler.draw_log_uniform(1, 12))
    drift = sampler.draw_log_uniform(0.002, 0.25) / (pitch_bins + 3) * curve
    cycles = np.cumsum(pitch_bins / canvas.window_length * (1 + drift), dtype=float)
    phase = (2 * np.pi * (cycles - np.floor(cycles))).astype(np.float32)
    samples = np.zeros(canvas.length, np.float32)
    for number in range(1, round(sampler.draw_log_uniform(1, 12)) + 1):
        if number * pitch_bins < 0.45 * canvas.window_length:
            line = sampler.draw_gain(-20, 0) * np.sin(number * phase)
            samples += line * _draw_modulator(sampler, canvas, sampler.uniform(15, 150), fading_db)
    return samples


def draw_engine(sampler: Sampler, canvas: Canvas) -> Array:
    """A vehicle that passes: low lines and noise, which swell over most of the scene."""
    lines = _draw_lines(sampler, canvas, sampler.draw_log_uniform(0.3, 9), sampler.uniform(2, 6))
    response = draw_response(sampler, sampler.draw_log_uniform(1, 15), (3, 20), 12)
    noise = canvas.apply_response(response, sampler.draw_noise(canvas.length))
    samples = lines / (lines.std() + 1e-6) + sampler.draw_gain(-15, 12) * noise / noise.std()
    return samples * _draw_modulator(sampler, canvas, 400, sampler.uniform(2, 9))


def draw_insect_trill(sampler: Sampler, canvas: Canvas) -> Array:
    """A narrow band that pulses evenly throughout the scene."""
    centre_bins = sampler.draw_log_uniform(22, 130)
    indices = np.arange(canvas.length, dtype=np.float32)
    if sampler.draw_bernoulli(0.35) and centre_bins < 0.48 * canvas.window_length:
        carrier = np.sin(2 * np.pi * centre_bins / canvas.window_length * indices)
    else:
        response = draw_response(sampler, centre_bins, (25, 200))
        carrier = canvas.apply_response(response, sampler.draw_noise(canvas.length))
    period = sampler.draw_log_uniform(2, 15) * canvas.hop
    pulses = (np.sin(2 * np.pi / period * indices) + sampler.uniform(-0.4, 0.8)).clip(0)
    return carrier * pulses * _draw_modulator(sampler, canvas, 100, sampler.uniform(0, 2))


def draw_stridulation(sampler: Sampler, canvas: Canvas) -> Array:
    """A bush-cricket's syllables: runs of tooth strikes, in a band of ultrasound."""
    envelope = np.zeros(canvas.length, np.float32)
    width = int(sampler.draw_log_uniform(10, 300) * canvas.hop)
    strike_period = sampler.draw_log_uniform(0.4, 8) * canvas.hop
    times = np.arange(width, dtype=np.float32)
    strikes = np.exp(-(times % strike_period) / (strike_period * sampler.draw_log_uniform(0.04, 1)))
    syllable = strikes * np.sin(np.pi * (times / width) ** sampler.uniform(0.5, 2.5))
    period = int(width * sampler.draw_log_uniform(1.1, 8))
    for start in range(sampler.randrange(min(period, canvas.length)), canvas.length, period):
        target = envelope[start : start + width]
        target += sampler.draw_gain(-5, 0) * syllable[: len(target)]
    response = draw_response(sampler, sampler.draw_log_uniform(10, 48), (10, 70), 12)
    if width > _MIN_RESONANT_FRAMES * canvas.hop and sampler.draw_bernoulli(0.5):
        response = draw_response(sampler, sampler.draw_log_uniform(12, 34), (50, 250))
    return canvas.apply_response(response, envelope * sampler.draw_noise(canvas.length))


def draw_distant_stridulation(sampler: Sampler, canvas: Canvas) -> Array:
    """The lower edge of a bush-cricket's syllables, as the audible scale sees it."""
    period = sampler.draw_log_uniform(8, 200) * canvas.hop
    positions = (np.arange(canvas.length, dtype=np.float32) / period + sampler.random()) % 1
    envelope = np.sin(np.pi * (positions / sampler.uniform(0.1, 0.9)).clip(max=1)) ** 2
    response = draw_response(sampler, sampler.draw_log_uniform(105, 220), (20, 150))
    return canvas.apply_response(response, envelope * sampler.draw_noise(canvas.length))


def draw_texture(sampler: Sampler, frame_count: int) -> Array:
    """A power for each frame and band, which wanders smoothly in both.

    Real backgrounds are not stationary. Noise with this power stands for all that the other
    functions leave out.
    """
    field = np.zeros((frame_count, BAND_COUNT), np.float32)
    for _ in range(sampler.randint(1, 3)):
        # A patch that is narrow in frequency is long in time, or it would be a call.
        width_bands = sampler.draw_log_uniform(4, 60)
        width_frames = sampler.draw_log_uniform(1 + 250 / width_bands**2, 200)
        noise = sampler.generator.standard_normal(field.shape, np.float32)
        spectrum = scipy.ndimage.fourier_gaussian(
            scipy.fft.rfft2(noise), (width_frames / 2, width_bands / 2), BAND_COUNT
        )
        patches = scipy.fft.irfft2(spectrum)
        field += sampler.uniform(1.5, 5) * patches / patches.std()
    octaves = np.log2(BAND_CENTRES / sampler.draw_log_uniform(2, 60))
    field -= sampler.uniform(0, 10) * np.hypot(octaves, 0.5).astype(np.float32)
    return 10 ** ((field - field.max() + sampler.uniform(3, 24)) / 10)
