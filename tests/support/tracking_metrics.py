"""How much of a faint call gets a contour, and how much of the background does."""

import csv
from collections import defaultdict

import numpy as np

import vocalrs
from support import signals
from support.datasets import DATA

RATE = 48_000
BACKGROUNDS = {
    "noise": lambda seed: np.random.default_rng(seed).normal(size=2 * RATE),
    "wind": lambda seed: signals.add_noise(signals.make_wind(2 * RATE, RATE, seed), 40, seed),
    "rain": lambda seed: signals.add_noise(signals.make_rain(2 * RATE, RATE, seed), 30, seed),
}


def measure_tracked_fraction(*source: object) -> float:
    try:
        return float(np.isfinite(vocalrs.instantaneous_frequency(*source).frequency).mean())
    except vocalrs.NoCallError:
        return 0.0


def measure_false_fraction(name: str) -> float:
    """The fraction of 20 clips of a simulated background that gets a contour."""
    return np.mean([measure_tracked_fraction(BACKGROUNDS[name](seed), RATE) for seed in range(20)])


def measure_animal_free_fraction() -> float:
    """The same for the clips of `nips4b-birds` that have no animal."""
    labelled = {call.file.name for call in vocalrs.load_calls(DATA / "nips4b-birds" / "labels.csv")}
    clips = [x for x in (DATA / "nips4b-birds").rglob("*.flac") if x.name not in labelled]
    return np.mean([measure_tracked_fraction(clip) for clip in clips])


def score_resynthesised_whistles() -> dict[str, float]:
    """For each SNR, the fraction of the true points that the contour is within 50 cents of."""
    directory = DATA / "whistles-resynthesised"
    points, fractions = defaultdict(list), defaultdict(list)
    for row in csv.DictReader((directory / "contours.csv").read_text().splitlines()):
        points[directory / row["file"]].append((float(row["time_s"]), float(row["frequency_hz"])))
    for call in vocalrs.load_calls(directory / "labels.csv"):
        times_s, expected_hz = np.transpose(points[directory / "audio" / call.file.name][1:-1])
        contour = vocalrs.instantaneous_frequency(call.file)
        octaves = np.log2(np.interp(times_s, contour.time, contour.frequency) / expected_hz)
        fractions[call.group].append(np.mean(np.abs(octaves) < 50 / 1200))
    return {snr: float(np.mean(fractions[snr])) for snr in sorted(fractions)}


def score_real_whistles() -> list[float]:
    """For each whistle, the fraction of it where its whole file's contour is at 5 to 11 kHz."""
    fractions = []
    for call in vocalrs.load_calls(DATA / "pseudorca-whistles" / "labels.csv"):
        contour = vocalrs.instantaneous_frequency(call.file)
        frequency_hz = contour.frequency[contour.points(call.onset, call.offset)]
        fractions.append(float(np.mean((frequency_hz > 5000) & (frequency_hz < 11_000))))
    return fractions


def score_rumble_f0() -> float:
    """The fraction of `elephant-rumbles` whose median F0 is from 8 to 40 Hz."""
    rows = vocalrs.measure(DATA / "elephant-rumbles" / "labels.csv", follow="fundamental")
    return np.mean([8 < (row["median_hz"] or 0) < 40 for row in rows])
