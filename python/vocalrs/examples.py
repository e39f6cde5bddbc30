"""Synthetic calls, for trying vocalrs without a recording."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from .audio import Audio
from .audio.arrays import ArrayFile
from .calls import Call


def _synthesize_tone(
    frequency_hz: NDArray[np.float64],
    envelope: NDArray[np.float64],
    harmonics: Sequence[float],
    rate: int,
) -> NDArray[np.float64]:
    """A harmonic tone with a peak of 0.5. `frequency_hz` and `envelope` have a value a sample."""
    phase = 2 * np.pi * np.cumsum(frequency_hz) / rate
    tone = envelope * sum(level * np.sin(k * phase) for k, level in enumerate(harmonics, 1))
    return 0.5 * tone / float(np.abs(tone).max())


def _synthesize_call(
    frequency_hz: NDArray[np.float64],
    envelope: NDArray[np.float64],
    harmonics: Sequence[float],
    rate: int,
) -> Audio:
    """A harmonic tone in noise, padded by a quarter of its length on either side."""
    return _add_noise(
        np.pad(_synthesize_tone(frequency_hz, envelope, harmonics, rate), len(frequency_hz) // 4),
        rate,
    )


def _add_noise(samples: NDArray[np.float64], rate: int, seed: int = 0) -> Audio:
    noise = np.random.default_rng(seed).normal(scale=0.004, size=len(samples))
    return Audio((samples + noise).astype(np.float32), rate)


def _compute_positions(duration_s: float, rate: int) -> NDArray[np.float64]:
    """The position of each sample within a call of `duration_s`, from 0 to 1."""
    return np.linspace(0, 1, round(duration_s * rate), dtype=np.float64)


def bird_trill() -> Audio:
    """A rising whistle that breaks into a 60 Hz trill: 0.3 s, at 48 kHz."""
    position = _compute_positions(0.3, 48_000)
    whistle = 3200 + 1800 * np.minimum(position / 0.3, 1)
    trill = 900 * np.sin(2 * np.pi * 18 * np.maximum(position - 0.4, 0))
    return _synthesize_call(whistle + trill, np.sin(np.pi * position) ** 0.4, [1, 0.05], 48_000)


def elephant_rumble(rise: float = 5.0, seconds: float = 4.0) -> Audio:
    """An arch from 14 Hz, `rise` Hz high, whose second harmonic is the strongest, at 4 kHz."""
    position = _compute_positions(seconds, 4000)
    harmonics = [0.3, 1, 0.55, 0.35, 0.25, 0.3, 0.15, 0.08]
    return _synthesize_call(
        14 + rise * np.sin(np.pi * position), np.sin(np.pi * position) ** 0.6, harmonics, 4000
    )


def bat_sweep() -> Audio:
    """A fall from 90 to 45 kHz that levels out, as a pipistrelle's does: 5 ms, at 384 kHz."""
    position = _compute_positions(0.005, 384_000)
    return _synthesize_call(
        45_000 + 45_000 * np.exp(-6 * position), np.sin(np.pi * position) ** 0.7, [1, 0.08], 384_000
    )


def bat_pass(pitch: float = 45_000) -> Audio:
    """Ten such sweeps down to `pitch` Hz, 0.1 s apart, louder mid-pass: 1 s, at 384 kHz."""
    position = _compute_positions(0.005, 384_000)
    phase = 2 * np.pi * np.cumsum(pitch + pitch * np.exp(-6 * position)) / 384_000
    padded_pulse = np.pad(
        np.sin(np.pi * position) ** 0.7 * np.sin(phase), (19_200, 19_200 - len(position))
    )
    samples = np.outer(0.5 * np.sin(np.pi * np.linspace(0.1, 0.9, 10)) ** 2, padded_pulse).ravel()
    return _add_noise(samples, 384_000)


def finch_song(seed: int = 0) -> tuple[Audio, list[tuple[float, float, str]]]:
    """Twelve syllables of four types, with each one's onset, offset and label: 2 s, at 32 kHz."""
    rng, rate = np.random.default_rng(seed), 32_000
    syllable_types: dict[
        str, tuple[float, Callable[[NDArray[np.float64]], NDArray[np.float64]]]
    ] = {
        "rise": (0.06, lambda position: 2500 + 2000 * position),
        "fall": (0.06, lambda position: 5500 - 2500 * position),
        "stack": (0.09, lambda position: 1400 + 100 * np.sin(np.pi * position)),
        "trill": (0.12, lambda position: 3500 + 600 * np.sin(8 * np.pi * position)),
    }
    parts, syllables, sample_count = [np.zeros(rate // 5)], [], rate // 5
    for label in rng.permutation(list(syllable_types) * 3).tolist():
        duration_s, pitch = syllable_types[label]
        position = _compute_positions(duration_s * rng.uniform(0.85, 1.15), rate)
        harmonics = [0.6, 1, 0.7, 0.4] if label == "stack" else [1, 0.1]
        tone = _synthesize_tone(
            pitch(position) * rng.uniform(0.97, 1.03),
            np.sin(np.pi * position) ** 0.3,
            harmonics,
            rate,
        )
        parts += [tone * rng.uniform(0.4, 1), np.zeros(round(rate * rng.uniform(0.03, 0.1)))]
        syllables.append((sample_count / rate, (sample_count + len(tone)) / rate, label))
        sample_count += len(tone) + len(parts[-1])
    return _add_noise(np.concatenate([*parts, parts[0]]), rate, seed), syllables


def finch_calls(*seeds: int) -> list[Call]:
    """The labelled syllables of a `finch_song` for each seed, which are held in memory."""
    calls = []
    for seed in seeds:
        audio, syllables = finch_song(seed)
        file = ArrayFile.from_audio(audio)
        calls += [Call(file, *syllable, group=f"song {seed}") for syllable in syllables]
    return calls
