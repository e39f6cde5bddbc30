"""`Voice`: a source-filter model of one continuous sound, and its synthesis."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.fft

from ..frontend import Array
from .sampler import Sampler, resize_curve

# Contours and envelopes are sampled at these fractions of a voice's duration.
POSITIONS = np.linspace(0, 1, 96)
_MAX_FREQUENCY_FRACTION = 0.49


class Modulation(NamedTuple):
    rate_hz: float
    depth: float
    # Above 1, amplitude modulation becomes pulses, and frequency modulation a sawtooth.
    sharpness: float = 1


class Response(NamedTuple):
    """A filter's gain in dB at a series of frequencies."""

    frequencies_hz: np.ndarray
    gains_db: np.ndarray

    def apply(self, samples: Array, sample_rate: float) -> Array:
        size = scipy.fft.next_fast_len(len(samples), real=True)
        frequencies_hz = scipy.fft.rfftfreq(size, 1 / sample_rate)
        gains = np.interp(frequencies_hz, self.frequencies_hz, 10 ** (self.gains_db / 20))
        spectrum = scipy.fft.rfft(samples, size) * gains.astype(np.float32)
        filtered: Array = scipy.fft.irfft(spectrum, size)[: len(samples)]
        return filtered


def draw_response(
    sampler: Sampler, peak_hz: float, slopes_db: tuple[float, float], formant_db: float = 0
) -> Response:
    """A peak with a slope per octave on each side, drawn from `slopes_db`, and random formants."""
    octaves = np.sinh(np.linspace(-4.5, 4.5, 121)) / 5
    slopes = np.where(octaves < 0, *(sampler.draw_log_uniform(*slopes_db) for _ in range(2)))
    gains_db = -slopes * np.hypot(octaves, 0.03)
    for _ in range(sampler.randint(0, 4) if formant_db else 0):
        distances = (octaves - sampler.gauss(0, 1)) / sampler.uniform(0.06, 0.35)
        gains_db += sampler.uniform(0, formant_db) * np.exp(-(distances**2))
    return Response(peak_hz * 2**octaves, (gains_db - gains_db.max()).clip(-100))


@dataclass
class Voice:
    """Harmonics of `pitch_hz`: those of `harmonic_gains`, or else all, shaped by `response`."""

    duration_s: float
    pitch_hz: np.ndarray
    envelope: np.ndarray
    harmonic_gains: Sequence[float] = ()
    response: Response | None = None
    noise_gain: float = 0
    subharmonic_depth: float = 0
    jitter: Modulation | None = None
    vibrato: Modulation | None = None
    tremolo: Modulation | None = None


def synthesise_voice(
    sampler: Sampler, voice: Voice, sample_rate: float, length: int, pitch_ratio: float
) -> Array:
    """`length` samples, with an RMS near 1 where the envelope is 1."""
    frequency = resize_curve(voice.pitch_hz * (pitch_ratio / sample_rate), length)
    times_s = np.arange(length, dtype=np.float32) / np.float32(sample_rate)
    if jitter := voice.jitter:
        frequency *= 1 + jitter.depth * sampler.draw_curve(
            length, jitter.rate_hz * float(times_s[-1])
        )
    if vibrato := voice.vibrato:
        turns = vibrato.rate_hz * times_s
        wave = 1 - 2 * (turns % 1) if vibrato.sharpness > 1 else np.sin(2 * np.pi * turns)
        frequency *= 1 + vibrato.depth * wave
    # The phase wraps every second cycle, which keeps the subharmonic continuous.
    cycles = np.cumsum(frequency, dtype=float) / 2
    phase = (4 * np.pi * (cycles - np.floor(cycles))).astype(np.float32)
    if voice.harmonic_gains:
        samples = np.zeros(length, np.float32)
        for number, gain in enumerate(voice.harmonic_gains, 1):
            passband = (50 * (_MAX_FREQUENCY_FRACTION - number * frequency)).clip(0, 1)
            samples += gain * passband * np.sin(number * phase)
    else:
        samples = _synthesise_pulses(phase, int(_MAX_FREQUENCY_FRACTION / frequency.max()))
    if voice.subharmonic_depth:
        samples *= 1 + voice.subharmonic_depth * np.sin(phase / 2)
    if voice.noise_gain:
        samples += voice.noise_gain * sampler.draw_noise(length)
    if voice.response:
        samples = voice.response.apply(samples, sample_rate)
    samples *= resize_curve(voice.envelope, length) / (samples.std() + np.float32(1e-4))
    if tremolo := voice.tremolo:
        pulses = np.abs(np.sin(np.pi * tremolo.rate_hz * times_s)) ** (2 * tremolo.sharpness)
        samples *= 1 - tremolo.depth * (1 - pulses)
    return samples


def _synthesise_pulses(phase: Array, harmonic_count: int) -> Array:
    """The sum of equal harmonics, in closed form, with an RMS of 1."""
    half_phase = (phase % np.float32(2 * np.pi) - np.float32(np.pi)) / 2
    half_phase[np.abs(half_phase) < 1e-6] = 1e-6
    kernel = np.sin((2 * harmonic_count + 1) * half_phase) / np.sin(half_phase)
    pulses: Array = (kernel - 1) / max(2 * harmonic_count, 1) ** 0.5
    return pulses
