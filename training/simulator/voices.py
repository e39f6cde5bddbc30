"""Distributions of voices, one for each broad kind of animal sound."""

import math

import numpy as np

from .sampler import Sampler
from .synthesis import POSITIONS, Modulation, Voice, draw_response


def _draw_contour(sampler: Sampler, pitch_hz: float, spread_octaves: float) -> np.ndarray:
    curve: np.ndarray = sampler.draw_curve(len(POSITIONS), sampler.draw_log_uniform(0.5, 6))
    if sampler.draw_bernoulli(0.3):
        curve = 0.4 * curve + 2 * np.sin(np.pi * POSITIONS ** sampler.uniform(0.5, 1.6)) - 1
    return pitch_hz * 2 ** (spread_octaves * curve.clip(-2.5, 2.5))


def _draw_envelope(sampler: Sampler, duration_s: float, edge_s: float | None = None) -> np.ndarray:
    """With `edge_s`, the attack and the decay last about that long."""
    attack, decay = sampler.draw_log_uniform(0.03, 0.5), sampler.draw_log_uniform(0.05, 0.7)
    if edge_s:
        attack = min(sampler.draw_log_uniform(0.4, 2) * edge_s / duration_s, 0.4)
        decay = min(sampler.draw_log_uniform(0.5, 4) * edge_s / duration_s, 0.6)
    ramps = (POSITIONS / attack).clip(0, 1) * ((1 - POSITIONS) / decay).clip(0, 1)
    curve = sampler.draw_curve(len(POSITIONS), sampler.draw_log_uniform(1, 12))
    envelope = np.sin(np.pi / 2 * ramps) ** 2 * 10 ** (sampler.uniform(0, 5) * curve / 20)
    return np.asarray(envelope / envelope.max())


def _draw_harmonics(sampler: Sampler, equal_probability: float = 0.08) -> list[float]:
    is_equal = sampler.draw_bernoulli(equal_probability)
    gains = [1, sampler.draw_gain(-8, 6) if is_equal else sampler.draw_gain(-42, -6)]
    for _ in range(3):
        gains.append(gains[-1] * sampler.draw_gain(-13, 2))
    return gains[: sampler.randint(1, 5)]


def _draw_tone(
    sampler: Sampler, duration_s: float, pitch_hz: np.ndarray, edge_s: float | None = None
) -> Voice:
    envelope = _draw_envelope(sampler, duration_s, edge_s)
    jitter = Modulation(pitch_hz.mean() / 30, sampler.draw_log_uniform(0.0003, 0.008))
    return Voice(duration_s, pitch_hz, envelope, _draw_harmonics(sampler), jitter=jitter)


def _draw_tremolo(sampler: Sampler, min_rate_hz: float, max_rate_hz: float) -> Modulation:
    rate_hz = sampler.draw_log_uniform(min_rate_hz, max_rate_hz)
    return Modulation(rate_hz, sampler.uniform(0.4, 1), sampler.draw_log_uniform(0.5, 4))


def _add_jump(sampler: Sampler, voice: Voice) -> None:
    start = sampler.randint(15, len(POSITIONS) - 15)
    voice.pitch_hz[start:] *= 2 ** (sampler.choice([-1, 1]) * sampler.uniform(0.1, 0.6))
    voice.envelope[start - 1 : start + 1] *= sampler.draw_gain(-20, 0)


def draw_whistle(sampler: Sampler) -> Voice:
    pitch_hz = sampler.draw_log_uniform(*sampler.draw_weighted({(2e3, 9e3): 4, (900, 12e3): 1}))
    duration_s = sampler.draw_log_uniform(*sampler.draw_weighted({(0.03, 0.35): 5, (0.2, 1.6): 1}))
    contour = _draw_contour(sampler, pitch_hz, sampler.draw_log_uniform(0.02, 0.35))
    voice = _draw_tone(sampler, duration_s, contour)
    if sampler.draw_bernoulli(0.3):
        rate_hz, depth = sampler.draw_log_uniform(10, 220), sampler.draw_log_uniform(0.02, 0.2)
        voice.vibrato = Modulation(rate_hz, depth, sampler.choice([1, 2]))
    if sampler.draw_bernoulli(0.2):
        voice.tremolo = _draw_tremolo(sampler, 30, 300)
    if sampler.draw_bernoulli(0.2):
        voice.jitter = Modulation(pitch_hz / 6, sampler.draw_log_uniform(0.02, 0.15))
    if sampler.draw_bernoulli(0.12):
        _add_jump(sampler, voice)
    return voice


def draw_long_sweep(sampler: Sampler) -> Voice:
    """As of a dolphin or a gibbon."""
    pitch_hz = sampler.draw_log_uniform(*sampler.draw_weighted({(600, 5e3): 2, (5e3, 19e3): 3}))
    contour = _draw_contour(sampler, pitch_hz, sampler.draw_log_uniform(0.03, 0.45))
    duration_s = sampler.draw_log_uniform(0.3, 2.6)
    voice = _draw_tone(sampler, duration_s, contour, sampler.choice([None, 0.03]))
    voice.envelope *= 10 ** (sampler.uniform(0, 4) / 20 * sampler.draw_curve(len(POSITIONS), 20))
    return voice


def draw_tick(sampler: Sampler) -> Voice:
    octaves = sampler.uniform(0.1, 1.3) * sampler.draw_weighted({-1: 7, 1: 3})
    shape = POSITIONS ** sampler.uniform(0.5, 2) - 0.5
    pitch_hz = sampler.draw_log_uniform(2.2e3, 9e3)
    voice = _draw_tone(
        sampler, sampler.draw_log_uniform(0.008, 0.045), pitch_hz * 2 ** (octaves * shape)
    )
    if sampler.draw_bernoulli(0.4):
        voice.jitter = Modulation(pitch_hz / 4, sampler.draw_log_uniform(0.02, 0.2))
    return voice


def draw_click(sampler: Sampler) -> Voice:
    """A few cycles of a tone."""
    pitch_hz = sampler.draw_log_uniform(2.5e3, 14e3)
    duration_s = sampler.draw_log_uniform(4, 20) / pitch_hz
    return _draw_tone(sampler, duration_s, _draw_contour(sampler, pitch_hz, 0.1))


def _draw_broadband_voice(
    sampler: Sampler,
    duration_s: float,
    pitch_hz: float,
    peak_hz: float,
    edge_s: float | None,
    slopes_db: tuple[float, float] = (4, 24),
) -> Voice:
    contour = _draw_contour(sampler, pitch_hz, sampler.draw_log_uniform(0.02, 0.3))
    voice = Voice(duration_s, contour, _draw_envelope(sampler, duration_s, edge_s))
    voice.response = draw_response(sampler, max(peak_hz, pitch_hz), slopes_db, 18)
    voice.jitter = Modulation(pitch_hz / 3, sampler.draw_log_uniform(0.002, 0.1))
    voice.noise_gain = sampler.draw_gain(*sampler.choice([(-40, -20), (-25, 3)]))
    voice.subharmonic_depth = sampler.draw_bernoulli(0.15) * sampler.random()
    return voice


def draw_stack(sampler: Sampler) -> Voice:
    """Harmonics that peak high above their fundamental, as of a finch or a gull."""
    duration_s = sampler.draw_log_uniform(*sampler.draw_weighted({(0.025, 0.22): 6, (0.15, 1): 1}))
    pitch_hz, peak_hz = sampler.draw_log_uniform(350, 3200), sampler.draw_log_uniform(1.8e3, 7e3)
    edge_s = sampler.draw_weighted({None: 1, 0.007: 2})
    pitch_hz = min(pitch_hz, sampler.draw_weighted({550: 1, math.inf: 5}))
    voice = _draw_broadband_voice(sampler, duration_s, pitch_hz, peak_hz, edge_s, (2.5, 24))
    if sampler.draw_bernoulli(0.35):
        voice.jitter = Modulation(pitch_hz / 2, sampler.draw_log_uniform(0.03, 0.25))
        voice.noise_gain = sampler.draw_gain(-14, 8)
    if sampler.draw_bernoulli(0.2):
        voice.tremolo = _draw_tremolo(sampler, 80, 400)
    if sampler.draw_bernoulli(0.15):
        voice.vibrato = Modulation(sampler.draw_log_uniform(20, 150), sampler.uniform(0.02, 0.15))
    return voice


def draw_grunt(sampler: Sampler) -> Voice:
    """A voiced call with a low pitch, as of a mammal or a frog."""
    duration_s = sampler.draw_log_uniform(*sampler.draw_weighted({(0.04, 0.3): 2, (0.2, 1.8): 1}))
    pitch_hz, peak_hz = sampler.draw_log_uniform(90, 1e3), sampler.draw_log_uniform(300, 2.5e3)
    edge_s = sampler.choice([None, 0.01])
    voice = _draw_broadband_voice(sampler, duration_s, pitch_hz, peak_hz, edge_s, (5, 35))
    if sampler.draw_bernoulli(0.35):
        voice.tremolo = _draw_tremolo(sampler, 20, 120)
    if sampler.draw_bernoulli(0.12):
        voice.vibrato = Modulation(sampler.uniform(5, 20), sampler.uniform(0.02, 0.1))
    return voice


def draw_rasp(sampler: Sampler) -> Voice:
    """A band of noise, often pulsed."""
    duration_s, peak_hz = sampler.draw_log_uniform(0.05, 0.8), sampler.draw_log_uniform(500, 8e3)
    if sampler.draw_bernoulli(0.3):
        duration_s, peak_hz = sampler.draw_log_uniform(0.012, 0.05), sampler.uniform(3.5e3, 8e3)
    voice = _draw_broadband_voice(sampler, duration_s, peak_hz / 4, peak_hz, None, (14, 70))
    voice.noise_gain = sampler.draw_gain(-3, 20)
    if sampler.draw_bernoulli(0.6):
        voice.tremolo = _draw_tremolo(sampler, 25, 200)
    return voice


def draw_hoot(sampler: Sampler) -> Voice:
    pitch_hz, duration_s = sampler.draw_log_uniform(200, 1600), sampler.draw_log_uniform(0.07, 1.3)
    contour = _draw_contour(sampler, pitch_hz, sampler.draw_log_uniform(0.01, 0.25))
    voice = _draw_tone(sampler, duration_s, contour)
    voice.harmonic_gains = _draw_harmonics(sampler, 0.3)
    if sampler.draw_bernoulli(0.2):
        voice.tremolo = _draw_tremolo(sampler, 12, 90)
    return voice


def draw_rumble(sampler: Sampler) -> Voice:
    pitch_hz = sampler.draw_log_uniform(*sampler.draw_weighted({(10, 35): 7, (35, 170): 3}))
    duration_s = sampler.draw_log_uniform(*((1.5, 8) if pitch_hz < 35 else (0.6, 3.5)))
    peak_hz = pitch_hz * sampler.draw_log_uniform(1, 7)
    voice = _draw_broadband_voice(sampler, duration_s, pitch_hz, peak_hz, None)
    arch = np.sin(np.pi * POSITIONS ** sampler.uniform(0.5, 1.5))
    drift = 0.04 * sampler.draw_curve(len(POSITIONS), 4)
    voice.pitch_hz = pitch_hz * 2 ** (sampler.draw_log_uniform(0.05, 0.6) * (arch - 0.5) + drift)
    voice.jitter = Modulation(pitch_hz / 4, sampler.draw_log_uniform(0.002, 0.03))
    voice.noise_gain = sampler.draw_gain(-35, -5)
    return voice


def draw_moan(sampler: Sampler) -> Voice:
    """A low tone, as of a baleen whale."""
    pitch_hz = sampler.draw_log_uniform(*sampler.draw_weighted({(6, 60): 2, (60, 500): 3}))
    duration_s = sampler.draw_log_uniform(0.5, 3) * max(1, 60 / pitch_hz) ** 0.85
    contour = _draw_contour(sampler, pitch_hz, sampler.draw_log_uniform(0.03, 0.45))
    voice = _draw_tone(sampler, duration_s, contour)
    voice.harmonic_gains = _draw_harmonics(sampler, 0.3)
    return voice


def draw_squeak(sampler: Sampler) -> Voice:
    """A rodent's ultrasonic call."""
    pitch_hz, duration_s = sampler.uniform(38e3, 95e3), sampler.draw_log_uniform(0.01, 0.2)
    spread_octaves = sampler.draw_log_uniform(0.015, 0.2)
    if sampler.draw_bernoulli(0.12):
        pitch_hz, duration_s = sampler.uniform(19e3, 32e3), sampler.draw_log_uniform(0.05, 0.6)
        spread_octaves = sampler.draw_log_uniform(0.003, 0.05)
    contour = _draw_contour(sampler, pitch_hz, spread_octaves)
    voice = _draw_tone(sampler, duration_s, contour, sampler.choice([None, 0.003]))
    voice.envelope *= 10 ** (sampler.uniform(0, 8) / 20 * sampler.draw_curve(len(POSITIONS), 10))
    voice.envelope /= voice.envelope.max()
    for _ in range(sampler.draw_weighted({0: 6, 1: 3, 2: 1}) * (pitch_hz > 32e3)):
        _add_jump(sampler, voice)
    if pitch_hz > 32e3 and sampler.draw_bernoulli(0.35):
        voice.jitter = Modulation(sampler.uniform(2e3, 8e3), sampler.draw_log_uniform(0.01, 0.07))
    return voice


def draw_curved_sweep(sampler: Sampler) -> Voice:
    """A bat's sweep that levels out."""
    end_hz = sampler.draw_log_uniform(16e3, 65e3)
    duration_s = sampler.draw_log_uniform(0.0025, 0.014) * 35e3 / end_hz
    decay = np.exp(-POSITIONS * sampler.uniform(2.5, 9))
    contour = end_hz * (1 + sampler.draw_log_uniform(0.04, 1.5) * decay - 0.03 * POSITIONS)
    contour *= 1 - sampler.draw_bernoulli(0.4) * sampler.uniform(0, 0.15) * POSITIONS**14
    return _draw_tone(sampler, duration_s, contour)


def draw_steep_sweep(sampler: Sampler) -> Voice:
    end_hz, duration_s = sampler.draw_log_uniform(17e3, 90e3), sampler.draw_log_uniform(8e-4, 7e-3)
    if sampler.draw_bernoulli(0.25):
        end_hz, duration_s = sampler.uniform(32e3, 90e3), sampler.draw_log_uniform(4e-4, 1.2e-3)
    octaves = sampler.uniform(0.3, min(1.9, np.log2(170e3 / end_hz)))
    contour = end_hz * 2 ** (octaves * (1 - POSITIONS) ** sampler.uniform(0.7, 1.8))
    voice = _draw_tone(sampler, duration_s, contour)
    voice.harmonic_gains = _draw_harmonics(sampler, 0.35)
    if sampler.draw_bernoulli(0.6):
        voice.response = draw_response(sampler, sampler.choice(contour[20:85]), (10, 45))
    return voice


def draw_constant_tone(sampler: Sampler) -> Voice:
    """A bat's constant or arched call, whose second harmonic is often the loudest."""
    pitch_hz = sampler.draw_log_uniform(*sampler.draw_weighted({(20e3, 120e3): 3, (1e5, 21e4): 1}))
    duration_s = sampler.draw_log_uniform(*sampler.choice([(0.003, 0.018), (0.008, 0.07)]))
    edge = min(sampler.uniform(0.001, 0.004) / duration_s, 0.4)
    rise = sampler.uniform(0, 0.3) * (1 - POSITIONS / edge).clip(0) ** 2
    fall = sampler.uniform(0, 0.5) * (1 - (1 - POSITIONS) / edge).clip(0) ** 1.5
    voice = _draw_tone(sampler, duration_s, pitch_hz * 2 ** -(rise + fall))
    if pitch_hz > 35e3 and sampler.draw_bernoulli(0.6):
        voice.pitch_hz /= 2
        voice.harmonic_gains = [sampler.draw_gain(-35, -3), 1, sampler.draw_gain(-35, -5)]
    return voice
