"""Detection's speed and memory on 384 kHz WAV files made of the `bat-tadarida` recordings.

Set BATDETECT2_PYTHON to a Python that has batdetect2 1.3.1, to time that too. The large file needs
4.5 GB of temporary disk.
"""

import os
import subprocess
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import scipy.signal
import soundfile

import vocalrs
from report import print_table, time_jobs, time_vocalrs
from support.datasets import DATA

RATE = 384_000
NIGHT_BYTES = 69e9
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
# Its first file is a warm-up, and loading the model is not timed.
BATDETECT2 = """
import sys, time, torch
from batdetect2 import api
torch.set_num_threads(1)
api.process_file(sys.argv[1])
start = time.process_time()
api.process_file(sys.argv[2])
print(time.process_time() - start)
"""


def write_recording(path: Path, samples: np.ndarray, repeats: int = 1) -> Path:
    with soundfile.SoundFile(
        path, "w", RATE, 1, "PCM_16", format="RF64" if repeats > 9 else "WAV"
    ) as file:
        for _ in range(repeats):
            file.write(samples)
    return path


def compute_spectrogram(samples: np.ndarray, frame: int = 384) -> np.ndarray:
    power = scipy.signal.spectrogram(
        samples, RATE, "hann", frame, frame // 2, 2 * frame, detrend=False
    )[2]
    return np.log(power + 1e-20)


def time_peers(directory: Path, samples: np.ndarray) -> None:
    file, seconds = write_recording(directory / "all.wav", samples), len(samples) / RATE
    floats = samples / np.float32(32_768)
    ours, theirs = time_jobs(
        lambda: vocalrs.detect(file, jobs=1), lambda: compute_spectrogram(floats)
    )
    speeds = {"vocalrs": seconds / ours, "scipy": seconds / theirs}
    if python := os.environ.get("BATDETECT2_PYTHON"):
        parts = [write_recording(directory / f"{n}.wav", samples[: n * RATE]) for n in (2, 30)]
        printed = subprocess.check_output(
            [python, "-c", BATDETECT2, *parts], env=os.environ | ONE_THREAD
        )
        speeds["BatDetect2"] = 30 / float(printed.split()[-1])
    rows = [[name, speed, speeds["vocalrs"] / speed] for name, speed in speeds.items()]
    print_table("One core", ["", "times real time", "ours / theirs"], rows)


def time_birds(directory: Path) -> None:
    files = vocalrs.find_sources([DATA / "nips4b-birds" / "audio"])
    samples = scipy.signal.resample_poly(
        np.concatenate([soundfile.read(x)[0] for x in files]), 160, 147
    )
    soundfile.write(file := directory / "birds.wav", samples, 48_000, "PCM_16")
    floats = samples.astype(np.float32)
    ours, theirs = time_jobs(
        lambda: vocalrs.detect(file, jobs=1), lambda: compute_spectrogram(floats, 256)
    )
    row = [len(samples) / 48_000 / ours, theirs / ours]
    print_table("Wild birds at 48 kHz, one core", ["times real time", "ours / scipy's"], [row])


def count_calls(file: Path, jobs: int = 1) -> int:
    return len(vocalrs.detect(file, jobs=jobs))


def time_two_threads(directory: Path, samples: np.ndarray) -> None:
    file = write_recording(directory / "long.wav", samples, 12)
    # Two processes that share nothing show what the machine itself allows.
    with ProcessPoolExecutor(2) as processes:
        one, two, apart = time_jobs(
            *(partial(count_calls, file, n) for n in (1, 2)),
            lambda: list(processes.map(count_calls, [file] * 2)),
            rounds=5,
        )
    header = ["1 thread", "2 threads", "ratio", "ratio of two processes"]
    print_table("17 minutes in Python, s", header, [[one, two, one / two, 2 * one / apart]])


def time_large_inputs(directory: Path, samples: np.ndarray) -> None:
    large = write_recording(directory / "large.wav", samples, 2**32 // samples.nbytes + 2)
    (directory / "passes").mkdir()
    for i in range(1000):
        write_recording(directory / "passes" / f"{i}.wav", samples[i % 80 * RATE :][: 5 * RATE])
    rows = []
    for name, source in (("one file", large), ("1,000 files of 5 s", directory / "passes")):
        size = sum(file.stat().st_size for file in vocalrs.find_sources([source]))
        for jobs in (1, 2, 16):
            outputs = ["-o", directory / "calls.csv", "--summary", directory / "files.csv"]
            runs = [time_vocalrs("detect", source, *outputs, "-j", jobs) for _ in range(2)]
            seconds, memory = min(runs)[0], max(run[1] for run in runs)
            speed, night = size / 2 / RATE / seconds, NIGHT_BYTES / size * seconds / 60
            rows.append([name, size / 2**30, jobs, seconds, speed, memory, night])
    header = ["input", "GiB", "threads", "s", "times real time", "peak MB", "69 GB, minutes"]
    print_table("The command", header, rows)


if __name__ == "__main__":
    files = vocalrs.find_sources([DATA / "bat-tadarida"])
    recorded = np.concatenate([soundfile.read(file, dtype="int16")[0] for file in files])
    with tempfile.TemporaryDirectory() as name:
        time_peers(Path(name), recorded)
        time_birds(Path(name))
        time_two_threads(Path(name), recorded)
        time_large_inputs(Path(name), recorded)
