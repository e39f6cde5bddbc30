"""Callers: syllables made of voices, in bouts, as one track with the time of each call."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..frontend import AUDIBLE, LOW, ULTRASONIC, Array, Scale
from . import voices
from .sampler import Sampler
from .synthesis import Voice, synthesise_voice

type VoiceSampler = Callable[[Sampler], Voice]

_MAX_CALL_COUNT = 60
_MIN_VOICE_SAMPLES = 8


class Taxon(NamedTuple):
    """How a group of animals calls. Gaps are between calls, and are drawn log-uniformly."""

    scale: Scale
    voice_weights: dict[VoiceSampler, float]
    repeat_gaps_s: tuple[float, float]
    song_gaps_s: tuple[float, float] = (0, 0)
    song_probability: float = 0
    compound_probability: float = 0
    trill_probability: float = 0
    buzz_probability: float = 0


# fmt: off
WILD_BIRD = Taxon(
    AUDIBLE,
    {voices.draw_whistle: 5, voices.draw_tick: 1.8, voices.draw_stack: 1.2, voices.draw_rasp: 0.7},
    (0.05, 2), (0.045, 0.25), song_probability=0.35, compound_probability=0.4,
    trill_probability=0.12,
)
CAGED_BIRD = Taxon(
    AUDIBLE, {voices.draw_stack: 4, voices.draw_whistle: 1},
    (0.02, 0.8), (0.007, 0.07), song_probability=0.85, compound_probability=0.45,
)
MAMMAL = Taxon(
    AUDIBLE, {voices.draw_grunt: 3, voices.draw_hoot: 1.6, voices.draw_rasp: 0.4},
    (0.06, 2.5), (0.06, 0.5), song_probability=0.2, compound_probability=0.12,
    trill_probability=0.06,
)
WHISTLER = Taxon(AUDIBLE, {voices.draw_long_sweep: 1}, (0.15, 3), (0.15, 2), 0.5)
CLICKER = Taxon(AUDIBLE, {voices.draw_click: 1}, (0.06, 0.55))
BAT = Taxon(
    ULTRASONIC,
    {voices.draw_curved_sweep: 3, voices.draw_steep_sweep: 4, voices.draw_constant_tone: 2.2},
    (0.025, 0.2), buzz_probability=0.18,
)
RODENT = Taxon(ULTRASONIC, {voices.draw_squeak: 1}, (0.03, 0.2), (0.03, 0.14), 1, 0.4)
GIANT = Taxon(LOW, {voices.draw_rumble: 3, voices.draw_moan: 2}, (0.7, 14), (0.7, 10), 0.6)
# fmt: on


class Part(NamedTuple):
    start_s: float
    gain: float
    voice: Voice


class Track(NamedTuple):
    """A caller's direct sound, with the start and end sample of each call."""

    samples: Array
    spans: list[tuple[int, int]]


def draw_syllable(sampler: Sampler, taxon: Taxon, draw_voice: VoiceSampler) -> list[Part]:
    """One call: a voice, several voices with no real pause between them, or a fast trill."""
    voice = draw_voice(sampler)
    if sampler.draw_bernoulli(taxon.trill_probability):
        period_s = sampler.uniform(0.012, 0.045)
        voice = replace(voice, duration_s=min(voice.duration_s, period_s * sampler.uniform(0.3, 1)))
        gains = 10 ** (0.15 * sampler.draw_curve(round(sampler.draw_log_uniform(3, 45)), 2))
        return [Part(i * period_s, gain, voice) for i, gain in enumerate(gains.tolist())]
    if not sampler.draw_bernoulli(taxon.compound_probability):
        return [Part(0, 1, voice)]
    parts, start_s = list[Part](), 0.0
    # Parts may be apart by under half of the least gap between calls, or overlap.
    max_gap_s = taxon.song_gaps_s[0] / 2 - 0.005
    for _ in range(sampler.draw_weighted({2: 5, 3: 3, 4: 1})):
        voice = draw_voice(sampler)
        voice.duration_s = min(voice.duration_s, sampler.draw_log_uniform(0.015, 0.15))
        parts.append(Part(start_s, sampler.draw_gain(-20, 0), voice))
        start_s += voice.duration_s + sampler.uniform(-0.3 * voice.duration_s, max_gap_s)
    return parts


def draw_track(sampler: Sampler, taxon: Taxon, sample_rate: float, length: int) -> Track:
    """A bout, which may start before the track does, and end after it."""
    is_song = sampler.draw_bernoulli(taxon.song_probability)
    draw_voice = sampler.draw_weighted(taxon.voice_weights)
    syllables = [draw_syllable(sampler, taxon, draw_voice)]
    for _ in range(sampler.randint(1, 7) * is_song):
        draw_voice = sampler.choice([draw_voice, sampler.draw_weighted(taxon.voice_weights)])
        syllables.append(draw_syllable(sampler, taxon, draw_voice))
    gains = [10 ** (-1.6 * is_song * sampler.random() ** 2) for _ in syllables]
    gaps_s = taxon.song_gaps_s if is_song else taxon.repeat_gaps_s
    typical_gap_s, time_ratio = sampler.draw_log_uniform(*gaps_s), 1.0
    first_s = syllables[0][0].voice.duration_s
    if first_s < 0.012 and sampler.draw_bernoulli(taxon.buzz_probability):
        typical_gap_s = sampler.draw_log_uniform(0.004, 0.018)
        time_ratio = min(1, typical_gap_s * sampler.uniform(0.1, 0.3) / first_s)
    duration_s, call_count = length / sample_rate, _MAX_CALL_COUNT
    time_s = sampler.uniform(-0.7 * first_s, min(typical_gap_s, 0.7 * duration_s))
    if sampler.draw_bernoulli(0.45):
        time_s, call_count = sampler.uniform(0, 0.8 * duration_s), sampler.randint(1, 9)
    pitch_spread, level_spread_db = sampler.draw_log_uniform(0.004, 0.05), sampler.uniform(0.5, 4)
    drift_db = sampler.gauss(0, 7) / duration_s
    track, index = Track(np.zeros(length, np.float32), []), 0
    while time_s < duration_s and len(track.spans) < call_count:
        level_db = sampler.gauss(drift_db * time_s, level_spread_db)
        gain = gains[index] * 10 ** (level_db / 20)
        ratios = time_ratio * sampler.lognormvariate(0, 0.08), 1 + sampler.gauss(0, pitch_spread)
        time_s = _add_call(sampler, track, sample_rate, syllables[index], time_s, gain, *ratios)
        if is_song and sampler.draw_bernoulli(0.7):
            index, typical_gap_s = (index + 1) % len(syllables), sampler.draw_log_uniform(*gaps_s)
        time_s += typical_gap_s * sampler.lognormvariate(0, 0.13)
    return track


def _add_call(
    sampler: Sampler,
    track: Track,
    sample_rate: float,
    syllable: list[Part],
    onset_s: float,
    gain: float,
    time_ratio: float,
    pitch_ratio: float,
) -> float:
    """Add one rendition of `syllable` to `track`, and return its offset in seconds."""
    track_length, end = len(track.samples), round(onset_s * sample_rate)
    for part in syllable:
        start = round((onset_s + part.start_s * time_ratio) * sample_rate)
        length = round(part.voice.duration_s * time_ratio * sample_rate)
        length = min(max(length, _MIN_VOICE_SAMPLES), 2 * track_length)
        end = max(end, start + length)
        if -length < start < track_length:
            samples = synthesise_voice(sampler, part.voice, sample_rate, length, pitch_ratio)
            visible = samples[max(-start, 0) : track_length - start]
            track.samples[max(start, 0) : start + length] += gain * part.gain * visible
    track.spans.append((round(onset_s * sample_rate), end))
    return end / sample_rate
