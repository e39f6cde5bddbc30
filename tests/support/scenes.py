"""Seeded field scenes with known boxes: callers, overlap, echoes, rain, wind and insects.

Each is drawn at a bird's scale. `Scene.at` plays it at a bat's or an elephant's.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import scipy.signal

from support import signals

SHAPES = ("glide", "arch", "warble", "steady")
NOISE_RMS = 0.001


class Box(NamedTuple):
    onset: float
    offset: float
    low_hz: float
    high_hz: float
    label: str


@dataclass
class Scene:
    """White noise, to which each method adds a sound and returns the scene."""

    seed: int
    seconds: float = 10
    rate: float = 48_000
    boxes: list[Box] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.rng = np.random.default_rng(self.seed)
        self.samples = self.rng.normal(0, NOISE_RMS, round(self.seconds * self.rate))

    def caller(
        self,
        pitch: float,
        length: float,
        interval_s: float,
        first: float | None = None,
        *,
        level_db: float = 25,
        harmonics: tuple[float, ...] = (1,),
        shape: str | None = None,
        echo: tuple[float, float] | None = None,
        reverberation: tuple[float, float] | None = None,
    ) -> Scene:
        """`level_db` is over the noise's RMS. An echo has a delay and a drop in dB, and
        reverberation a time constant and a drop."""
        rng, rate, label = self.rng, self.rate, f"caller {len({x.label for x in self.boxes})}"
        shape, depth = shape or rng.choice(SHAPES), rng.choice([-1, 1]) * rng.uniform(0.08, 0.2)
        direct = np.zeros(len(self.samples))
        onset = rng.uniform(0.2, 1) * interval_s if first is None else first
        while onset + 1.2 * length < self.seconds:
            u = np.linspace(0, 1, round(length * rng.uniform(0.85, 1.15) * rate))
            law = {
                "glide": 2 * u - 1,
                "arch": 2 * np.sin(np.pi * u) - 1,
                "warble": 0.5 * np.sin(8 * np.pi * u),
                "steady": 0.1 * u,
            }[shape]
            frequency = pitch * rng.uniform(0.97, 1.03) * (1 + depth * law)
            audible = tuple(
                x for k, x in enumerate(harmonics, 1) if k * frequency.max() < 0.47 * rate
            )
            call = signals.synthesise_tone(frequency, rate, audible) * scipy.signal.windows.tukey(
                len(u), 0.2
            )
            start = round(onset * rate)
            direct[start : start + len(u)] += call * _to_amplitude(level_db + rng.uniform(-2, 2))
            peak_hz = (1 + int(np.argmax(audible))) * frequency
            self.boxes.append(Box(onset, onset + len(u) / rate, *np.sort(peak_hz)[[0, -1]], label))
            onset += interval_s * (rng.uniform(0.85, 1.15) if first is None else 1)
        self.samples += direct
        if echo:
            delay = round(echo[0] * rate)
            self.samples[delay:] += 10 ** (-echo[1] / 20) * direct[:-delay]
        if reverberation:
            time = np.arange(round(6 * reverberation[0] * rate)) / rate
            tail = rng.normal(size=len(time)) * np.exp(-time / reverberation[0])
            tail[: len(tail) // 20] = 0
            tail *= 10 ** (-reverberation[1] / 20) / np.linalg.norm(tail)
            self.samples += scipy.signal.oaconvolve(direct, tail)[: len(direct)]
        return self

    def rain(self, drops: float = 20, level_db: float = 40) -> Scene:
        """So many drops a second, of which the loudest peak at `level_db`."""
        samples = signals.make_rain(len(self.samples), self.rate, self.seed, drops)
        self.samples += _to_amplitude(level_db) * samples
        return self

    def wind(self, level_db: float = 50) -> Scene:
        self.samples += _to_amplitude(level_db) * signals.make_wind(
            len(self.samples), self.rate, self.seed
        )
        return self

    def knocks(self, level_db: float = 45) -> Scene:
        """About one a second: noise that starts at once, and is loudest and longest when low."""
        time = np.arange(round(0.15 * self.rate)) / self.rate
        for start in self.rng.integers(0, len(self.samples) - len(time), round(self.seconds)):
            burst = self.rng.normal(size=len(time)) * np.exp(-time / self.rng.uniform(0.003, 0.02))
            corner = self.rng.uniform(200, 3000)
            thud = scipy.signal.lfilter(*scipy.signal.butter(1, corner, fs=self.rate), burst)
            self.samples[start : start + len(time)] += _to_amplitude(level_db) * thud
        return self

    def hum(self, pitch: float = 50, level_db: float = 30) -> Scene:
        lines = tuple(self.rng.uniform(0.2, 1, 20) / np.arange(1, 21))
        steady = np.full(len(self.samples), float(pitch))
        self.samples += _to_amplitude(level_db) * signals.synthesise_tone(steady, self.rate, lines)
        return self

    def insects(self, pitch: float = 7000, pulses: float = 25, level_db: float = 20) -> Scene:
        """An unbroken trill of so many pulses a second, of a tone or of a band of noise."""
        length, rate = len(self.samples), self.rate
        if self.seed % 2:
            sound = signals.synthesise_tone(np.full(length, float(pitch)), rate)
        else:
            band = scipy.signal.butter(4, (0.9 * pitch, 1.1 * pitch), "band", fs=rate, output="sos")
            sound = scipy.signal.sosfilt(band, self.rng.normal(size=length))
            sound /= sound.std()
        gate = np.sin(2 * np.pi * pulses / rate * np.arange(length)).clip(0)
        self.samples += _to_amplitude(level_db) * sound * gate
        return self

    def at(self, speed: float) -> Scene:
        """The same samples, played so many times as fast."""
        self.rate, self.seconds = self.rate * speed, self.seconds / speed
        self.boxes = [
            Box(a / speed, b / speed, low * speed, high * speed, label)
            for a, b, low, high, label in self.boxes
        ]
        return self


def _to_amplitude(level_db: float) -> float:
    return NOISE_RMS * 10 ** (level_db / 20)


def make_mixed_scene(seed: int) -> Scene:
    """One to three callers in bands of their own, under any of the interferers."""
    scene = Scene(seed, 12)
    rng = scene.rng
    pitches = rng.permutation([rng.uniform(*x) for x in ((250, 900), (1600, 2600), (4500, 6500))])
    for pitch in pitches[: rng.integers(1, 4)]:
        length = rng.uniform(0.05, 0.5) * (2 if pitch < 1000 else 1)
        environment = rng.integers(4)
        scene.caller(
            pitch,
            length,
            length + rng.uniform(0.5, 1.5),
            level_db=rng.uniform(8, 35),
            harmonics=(1, *rng.uniform(0.05, 0.5, rng.choice([0, 0, 1, 3]))),
            echo=(rng.uniform(0.05, 0.3), rng.uniform(10, 18)) if environment == 0 else None,
            reverberation=(rng.uniform(0.03, 0.12), rng.uniform(6, 14))
            if environment == 1
            else None,
        )
    interferers = (
        lambda: scene.rain(level_db=rng.uniform(25, 40)),
        lambda: scene.wind(rng.uniform(35, 50)),
        lambda: scene.knocks(rng.uniform(25, 45)),
        scene.hum,
        lambda: scene.insects(rng.uniform(9000, 12_000), rng.uniform(10, 60)),
    )
    for add in interferers:
        if rng.random() < 0.25:
            add()
    return scene


def make_one_caller(seed: int) -> Scene:
    """At any pitch, with harmonics, and with an echo or reverberation."""
    scene = Scene(seed, 8)
    rng = scene.rng
    pitch = 150 * 50 ** rng.random()
    length = rng.uniform(0.04, 0.4) * (1 + 600 / pitch)
    return scene.caller(
        pitch,
        length,
        length + rng.uniform(0.6, 1.2),
        level_db=rng.uniform(10, 50),
        harmonics=tuple(rng.uniform(0.1, 1, rng.choice([1, 2, 4, 8]))),
        echo=(rng.uniform(0.05, 0.4), rng.uniform(10, 20)) if seed % 6 < 2 else None,
        reverberation=(rng.uniform(0.03, 0.12), rng.uniform(6, 14)) if seed % 6 > 3 else None,
    )


def make_two_callers(seed: int) -> Scene:
    """From half an octave to three apart, and calling across each other."""
    scene = Scene(seed, 8)
    rng = scene.rng
    higher = rng.uniform(2500, 8000)
    for pitch in (higher, higher / 2 ** rng.uniform(0.7, 3)):
        length = rng.uniform(0.08, 0.6)
        scene.caller(pitch, length, length + rng.uniform(0.2, 0.7), level_db=rng.uniform(15, 40))
    return scene


def make_two_bats(seed: int, rate: int = 384_000) -> Scene:
    """Each with its echoes or reverberation, and calling across the other."""
    scene = Scene(seed, 2, rate)
    rng = scene.rng
    for pitch in (rng.uniform(22e3, 30e3), rng.uniform(47e3, 58e3)):
        scene.caller(
            pitch,
            rng.uniform(0.004, 0.015),
            rng.uniform(0.07, 0.15),
            level_db=rng.uniform(15, 40),
            harmonics=(1, rng.uniform(0, 0.2)),
            shape="glide",
            echo=(rng.uniform(0.008, 0.025), rng.uniform(12, 20)) if seed % 4 < 2 else None,
            reverberation=(rng.uniform(0.004, 0.012), rng.uniform(8, 16)),
        )
    return scene


def make_two_low_callers(seed: int) -> Scene:
    """To either side of 1 kHz, where the frames for birds hardly part them."""
    scene = Scene(seed, 8)
    rng = scene.rng
    for pitch in (rng.uniform(450, 900), rng.uniform(1500, 2400)):
        length = rng.uniform(0.15, 0.6)
        scene.caller(pitch, length, length + rng.uniform(0.2, 0.7), level_db=rng.uniform(15, 40))
    return scene
