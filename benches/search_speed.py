"""How fast `search` runs on one core, training included, beside BirdNET, and in how much memory."""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile
from ai_edge_litert.interpreter import Interpreter

import vocalrs
from report import print_table
from support import datasets, searching_metrics

RATE = 44_100


def time_birdnet() -> float:
    """On windows that overlap by half, with no decoding or resampling."""
    network = Interpreter(str(datasets.find_birdnet()), num_threads=1)
    network.allocate_tensors()
    times = []
    for seed in range(20):
        network.set_tensor(0, np.random.default_rng(seed).standard_normal((1, 144_000), np.float32))
        start = time.perf_counter()
        network.invoke()
        times.append(time.perf_counter() - start)
    return 1.5 / min(times)


def write_night(path: Path, minutes: float) -> None:
    clips = vocalrs.find_sources(datasets.DATA / "nips4b-birds")
    with soundfile.SoundFile(path, "w", RATE, 1) as file:
        for clip in clips * 9:
            if file.frames < minutes * 60 * RATE:
                file.write(vocalrs.read_audio(clip).samples)


def time_command(*arguments: object) -> tuple[float, float]:
    """Its seconds, and the most megabytes that any command so far has taken."""
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "vocalrs", *map(str, arguments)], check=True)
    return time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e3


if __name__ == "__main__":
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    directory, examples, rows = (
        Path(tempfile.mkdtemp()),
        searching_metrics.load_bird_tasks()[1].examples,
        [],
    )
    vocalrs.save_calls(examples, directory / "five.csv")
    for minutes, kind in ((10, "wav"), (60, "wav"), (60, "flac"), (180, "wav")):
        write_night(path := directory / f"night.{kind}", minutes)
        seconds, memory = time_command(
            "search", directory / "five.csv", path, "-o", directory / "hits.csv"
        )
        path.unlink()
        speed = 60 * minutes / seconds
        rows.append([f"{minutes} min, {kind}", speed, speed / time_birdnet(), memory])
    print_table("vocalrs search", ["input", "times real time", "times BirdNET", "MB"], rows)
