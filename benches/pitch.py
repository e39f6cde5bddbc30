"""F0 against a laryngograph, and the limits of steady meows against Praat's.

Set SWIFTF0_PYTHON to a Python that has swift-f0 0.3, soxr and soundfile, to run that too. The
defaults were chosen on every second recording of each set, from the first on.
"""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import soundfile

import vocalrs
from report import print_table, time_jobs
from support import peers
from support.datasets import DATA, HALVES
from support.pitch_metrics import compute_f0_errors, load_sentences, track_f0

# In Hz. On spectrograms, the highest F0 in `cat-meows` is about 1,050.
MAX_MEOW_F0_HZ = 1150
SWIFTF0 = """
import json, sys, time, soundfile, swift_f0
detector, sounds = swift_f0.SwiftF0(threads=1), [soundfile.read(name) for name in sys.argv[1:]]
times = []
for _ in range(3):
    start = time.perf_counter()
    found = [detector.detect(*sound) for sound in sounds]
    times.append(time.perf_counter() - start)
contours = [(x.timestamps.tolist(), (x.pitch_hz * (x.confidence >= 0.5)).tolist()) for x in found]
print(json.dumps([min(times), contours]))
"""


def track_with_praat(samples: np.ndarray, rate: float) -> tuple[np.ndarray, np.ndarray]:
    return peers.track_praat_pitch(samples, rate, None, 60 / 0.9, 500 / 1.1)


def run_swiftf0(utterances: list) -> tuple[float, list]:
    with tempfile.TemporaryDirectory() as directory:
        names = [Path(directory, f"{i}.wav") for i in range(len(utterances))]
        for name, (samples, rate, _) in zip(names, utterances, strict=True):
            soundfile.write(name, samples, rate, "FLOAT")
        command = [os.environ["SWIFTF0_PYTHON"], "-c", SWIFTF0, *names]
        return json.loads(subprocess.check_output(command))


def check_meow_limits() -> list[bool | None]:
    """For each meow, whether a limit is wild or missing, or `None` if the meow is not steady."""
    calls, are_wrong = vocalrs.load_calls(DATA / "cat-meows" / "labels.csv"), []
    for call, row in zip(calls, vocalrs.measure(calls, follow="fundamental"), strict=True):
        audio = vocalrs.read_audio(call)
        samples = audio.samples.astype(float)
        _, pitch = peers.track_praat_pitch(samples, audio.sample_rate, 0.005, 150 / 0.9, 1500 / 1.1)
        pitch = pitch[pitch > 0]
        if len(pitch) < 60 or np.abs(pitch[1:] / pitch[:-1] - 1).max() > 0.1:
            are_wrong.append(None)
        else:
            low, high = row["min_hz"] or 0, row["max_hz"] or np.inf
            are_wrong.append(bool(low < 0.7 * pitch.min() or high > 1.25 * pitch.max()))
    return are_wrong


def count_high_points() -> list[tuple[int, int]]:
    """For each meow, its voiced points and those over any cat's pitch here, 5 ms apart."""
    calls = vocalrs.load_calls(DATA / "cat-meows" / "labels.csv")
    contours = (vocalrs.instantaneous_frequency(x, follow="fundamental", step=0.005) for x in calls)
    return [(np.sum(x.frequency > 0), np.sum(x.frequency > MAX_MEOW_F0_HZ)) for x in contours]


def main() -> None:
    rows, seconds = [], {}
    for snr in (None, 0):
        utterances = load_sentences(snr)
        trackers = {
            "vocalrs": track_f0,
            "vocalrs, 8 times slower": lambda *sound: track_f0(*sound, 1 / 8),
            "vocalrs, 50 times faster": lambda *sound: track_f0(*sound, 50),
            "Praat": track_with_praat,
        }
        jobs = {
            name: lambda value=value, utterances=utterances: [
                value(*sound[:2]) for sound in utterances
            ]
            for name, value in trackers.items()
        }
        contours = {name: job() for name, job in jobs.items()}
        if snr is None:
            seconds = dict(zip(jobs, time_jobs(*jobs.values(), rounds=3), strict=True))
        if "SWIFTF0_PYTHON" in os.environ:
            took, contours["SwiftF0"] = run_swiftf0(utterances)
            seconds.setdefault("SwiftF0", took)
        for name, value in contours.items():
            halves = [
                compute_f0_errors(utterances[half], value[half])[0] for half in HALVES.values()
            ]
            time = seconds[name] / seconds["vocalrs"]
            rows.append(
                [
                    name,
                    "clean" if snr is None else "0 dB",
                    *compute_f0_errors(utterances, value),
                    *halves,
                    time,
                ]
            )
    header = ["", "", "frame error", "unvoiced given a pitch", "gross", "cents", *HALVES, "time"]
    print_table("F0 of 50 sentences", header, rows)
    are_wrong = check_meow_limits()
    steady = [[x for x in are_wrong[half] if x is not None] for half in HALVES.values()]
    print_table(
        "Steady meows with a wild limit", [*HALVES], [[f"{sum(x)} of {len(x)}" for x in steady]]
    )
    counts = np.array(count_high_points())
    percentages = [100 * counts[half, 1].sum() / counts[half, 0].sum() for half in HALVES.values()]
    print_table("Voiced points of meows on a formant or a hiss, %", [*HALVES], [percentages])


if __name__ == "__main__":
    main()
