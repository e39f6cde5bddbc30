"""Every public function and command, on three sizes and three rates, on one thread.

Arguments pick jobs by name. `VOCALRS_SIMD=avx2` times that path.
"""

import ctypes
import inspect
import multiprocessing
import os
import secrets
import shutil
import signal
import sys
import tempfile
import time
import warnings
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import librosa
import numpy as np
import pandas as pd
import scipy.signal
import soundfile
from threadpoolctl import threadpool_limits

import vocalrs as v
from report import print_table, time_jobs, time_python, time_vocalrs
from support import peers
from vocalrs.ui.cli import main

# Rates, and songs of twelve calls. At 1 kHz a song is a minute of rumbles, and at 500 kHz a buzz.
SCENES = {
    "tiny": (48_000, 2),
    "usual": (48_000, 30),
    "ten times": (48_000, 300),
    "usual, 1 kHz": (1000, 30),
    "usual, 500 kHz": (500_000, 30),
    "usual, FLAC": (48_000, 30),
}
ONE_THREAD = {"jobs": 1}


class Scene:
    """Two recordings that share the songs, and all that jobs start from."""

    def __init__(self, directory: Path, rate: int, songs: int, seed: int, is_flac: bool) -> None:
        self.directory, self.rate, self.calls, parts = directory, rate, [], [[], []]
        self.files = [
            directory / "audio" / name for name in ("20240531_220000.wav", "20240601_030000.wav")
        ]
        for song in range(songs):
            audio, syllables = v.examples.finch_song(seed + song)
            start, time_scale = sum(map(len, parts[song % 2])) / rate, audio.sample_rate / rate
            parts[song % 2].append(audio.samples)
            self.calls += [
                v.Call(
                    self.files[song % 2],
                    start + onset * time_scale,
                    start + offset * time_scale,
                    label,
                    group=str(song),
                )
                for onset, offset, label in syllables
            ]
        self.calls.sort(key=lambda call: call.file)
        for file, songs_in_file in zip(self.files, parts, strict=True):
            v.Audio(np.concatenate(songs_in_file), rate).save(file)
        self.samples = np.concatenate(parts[0] + parts[1])
        v.Audio(self.samples, rate).save("whole.wav")
        for file in [*self.files, "whole.wav"] * is_flac:
            # A file is read by what it holds, so the jobs need no other names.
            soundfile.write(file, soundfile.read(file, dtype="int16")[0], rate, format="FLAC")
        v.save_calls(self.calls, "calls.csv")
        v.save_calls(self.calls[:60:4], "examples.csv")
        self.hits = [
            replace(call, status=("confirmed", "rejected")[i % 3 == 0], label_score=i % 97 / 97)
            for i, call in enumerate(self.calls)
        ]
        v.save_calls(self.hits, "hits.csv")
        self.settings = v.recommend(self.calls[:24])
        self.model, self.detector = v.train(self.calls[:60]), v.train_detector(self.calls)
        self.plain = v.train(self.calls[:60], covariance="diagonal")
        self.contour = v.instantaneous_frequency(self.samples, rate)
        for name in ("model", "detector", "plain"):
            getattr(self, name).save(f"{name}.vocalrs")
        self.contour.save("contour.npz")

    @cached_property
    def frame(self) -> dict[str, int]:
        return self.settings.to_librosa(self.rate)

    def make_directory(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.directory))


def run_listener(s: Scene) -> None:
    listener = v.Listener(s.rate, band=s.settings.band)
    for start in range(0, len(s.samples), 4096):
        listener.process(s.samples[start : start + 4096])


Job = Callable[[Scene], object]
FUNCTIONS: dict[str, Job] = {
    "read_audio": lambda s: v.read_audio("whole.wav"),
    "read_blocks": lambda s: deque(v.read_blocks("whole.wav"), 0),
    "find_sources": lambda s: v.find_sources([s.directory / "audio"]),
    "load_calls": lambda s: v.load_calls("calls.csv"),
    "save_calls": lambda s: v.save_calls(s.calls, "copy.csv"),
    "to_pandas": lambda s: v.to_pandas(s.calls),
    "spectrogram": lambda s: v.spectrogram(s.samples, s.rate),
    "instantaneous_frequency": lambda s: v.instantaneous_frequency(s.samples, s.rate, **ONE_THREAD),
    "load_contour": lambda s: v.load_contour("contour.npz"),
    "estimate": lambda s: v.estimate(s.samples, s.rate, **ONE_THREAD),
    "estimate_many": lambda s: v.estimate_many(s.calls, **ONE_THREAD),
    "estimate_rows": lambda s: deque(v.estimate_rows(s.calls, **ONE_THREAD), 0),
    "recommend": lambda s: v.recommend(s.calls, **ONE_THREAD),
    "measure": lambda s: v.measure(s.calls, **ONE_THREAD),
    "measure_rows": lambda s: deque(v.measure_rows(s.calls, **ONE_THREAD), 0),
    "features": lambda s: v.features(
        s.samples, s.rate, settings=s.settings, deltas=0, **ONE_THREAD
    ),
    "write_htk": lambda s: v.write_htk(s.make_directory(), s.calls, **ONE_THREAD),
    "train": lambda s: v.train(s.calls, **ONE_THREAD),
    "load_model": lambda s: v.load_model("model.vocalrs"),
    "Model.classify": lambda s: s.model.classify(s.calls, **ONE_THREAD),
    "Model.annotate": lambda s: s.model.annotate(s.samples, s.rate, **ONE_THREAD),
    "annotate_many": lambda s: v.annotate_many(s.model, s.files, **ONE_THREAD),
    "search": lambda s: v.search("examples.csv", s.files, **ONE_THREAD),
    "embed": lambda s: v.embed(s.calls, **ONE_THREAD),
    "discover": lambda s: v.discover(s.calls, **ONE_THREAD),
    "calibrate": lambda s: v.calibrate(s.hits),
    "activity": lambda s: v.activity(s.calls),
    "syntax": lambda s: v.syntax(s.calls),
    "evaluate": lambda s: v.evaluate(s.calls, **ONE_THREAD),
    "compare": lambda s: v.compare(s.calls, s.calls),
    "tune": lambda s: v.tune(s.calls, **ONE_THREAD),
    "detect": lambda s: v.detect(s.samples, s.rate, **ONE_THREAD),
    "survey": lambda s: v.survey(s.files, model=s.model, **ONE_THREAD),
    "survey_rows": lambda s: deque(v.survey_rows(s.files, **ONE_THREAD), 0),
    "train_detector": lambda s: v.train_detector(s.calls, **ONE_THREAD),
    "evaluate_detector": lambda s: v.evaluate_detector(s.calls, **ONE_THREAD),
    "Detector.detect": lambda s: s.detector.detect(s.samples, s.rate, **ONE_THREAD),
    "listen": lambda s: v.listen(s.samples, s.rate, **ONE_THREAD),
    "listen_to_file": lambda s: v.listen_to_file("whole.wav", output="heard.wav", **ONE_THREAD),
    "Listener": run_listener,
    "write_report": lambda s: v.write_report("report.html", s.calls, **ONE_THREAD),
}
PEERS: dict[str, tuple[str, Job]] = {
    "read_audio": ("soundfile", lambda s: soundfile.read("whole.wav", dtype="float32")),
    "load_calls": ("pandas", lambda s: pd.read_csv("calls.csv")),
    "instantaneous_frequency": (
        "STFT peak",
        lambda s: peers.track_stft_peak(s.samples, s.rate, s.contour.step, 128),
    ),
    "features": (
        "librosa",
        lambda s: librosa.feature.mfcc(y=s.samples, sr=s.rate, n_mfcc=13, n_mels=26, **s.frame),
    ),
    "detect": (
        "scipy",
        lambda s: np.log(
            scipy.signal.spectrogram(s.samples, s.rate, "hann", 256, 128, 512, False)[2] + 1e-20
        ),
    ),
}
COMMANDS = {
    "estimate": "whole.wav",
    "contour": "whole.wav -o out.npz",
    "recommend": "calls.csv",
    "measure": "calls.csv -o out.csv",
    "htk": "calls.csv -o out",
    "train": "calls.csv -o out.vocalrs",
    "classify": "calls.csv -m model.vocalrs -o out.csv",
    "annotate": "whole.wav -m model.vocalrs -o out.csv",
    "search": "examples.csv audio -o out.csv",
    "embed": "calls.csv -o out.npy",
    "discover": "calls.csv -o out.csv",
    "calibrate": "hits.csv",
    "activity": "calls.csv -o out.csv",
    "syntax": "calls.csv",
    "evaluate": "calls.csv",
    "compare": "calls.csv calls.csv",
    "tune": "calls.csv",
    "export": "calls.csv -m plain.vocalrs -o out",
    "detect": "whole.wav -o out.csv",
    "train-detector": "calls.csv -o out.vocalrs",
    "listen": "whole.wav -o out.wav",
    "report": "calls.csv -o out.html",
}
# The demo takes no input, and the pages have scripts of their own.
OTHER_COMMANDS = {"demo", "view", "review"}
SINGLE_THREADED = {"compare", "calibrate", "activity", "syntax"}


def read_memory_mb(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) / 1e3 for line in lines if line.startswith(field))


def measure_memory_and_latency(name: str) -> tuple[float, float]:
    """The MB that the job adds, and the longest that a signal such as Ctrl-C waits, in seconds."""
    # Memory that earlier jobs freed would be used again unseen.
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before, signal_times = read_memory_mb("VmRSS"), [time.perf_counter()]
    signal.signal(signal.SIGALRM, lambda *_: signal_times.append(time.perf_counter()))
    signal.setitimer(signal.ITIMER_REAL, 0.005, 0.005)
    FUNCTIONS[name](scene)
    signal.setitimer(signal.ITIMER_REAL, 0)
    return read_memory_mb("VmHWM") - before, float(
        np.diff([*signal_times, time.perf_counter()]).max()
    )


def time_function(name: str, is_large: bool) -> list[float]:
    """Milliseconds, the ratio to any peer, and for a large scene the memory use and latency."""
    jobs = [FUNCTIONS[name], *PEERS.get(name, ())[1:]]
    ours, *theirs = time_jobs(
        *(lambda job=job: job(scene) for job in jobs), rounds=2 if is_large else 3
    )
    extras = []
    if is_large:
        with multiprocessing.get_context("fork").Pool(1) as child:
            extras = child.apply(measure_memory_and_latency, [name])
    return [1e3 * ours, theirs[0] / ours if theirs else 0.0, *extras]


def time_command(name: str) -> tuple[float, float]:
    shutil.rmtree("out", ignore_errors=True)
    return time_vocalrs(name, *COMMANDS[name].split(), *["-j", 1] * (name not in SINGLE_THREADED))


if __name__ == "__main__":
    public = {name for name in v.__all__ if inspect.isfunction(getattr(v, name))}
    assert public <= FUNCTIONS.keys()
    assert set(main.list_commands(None)) == COMMANDS.keys() | OTHER_COMMANDS
    functions, commands = (
        [x for x in own if x in sys.argv or not sys.argv[1:]] for own in (FUNCTIONS, COMMANDS)
    )
    print(f"Seed {(seed := secrets.randbelow(10**6))}")
    threadpool_limits(1)
    warnings.simplefilter("ignore")
    timed: dict[tuple[str, str], list[float]] = {}
    for label, (rate, songs) in SCENES.items():
        with tempfile.TemporaryDirectory() as directory:
            os.chdir(directory)
            scene = Scene(Path(directory), rate, songs, seed, label.endswith("FLAC"))
            timed |= {(x, label): time_function(x, label == "ten times") for x in functions}
            timed |= {(f"vocalrs {x}", label): list(time_command(x)) for x in commands}
            os.chdir(Path.home())

    def against_peer(name: str) -> str:
        ratios = [timed[name, label][1] for label in SCENES]
        return f"{min(ratios):.2g}-{max(ratios):.2g}x {PEERS[name][0]}" if name in PEERS else ""

    rows = [
        [
            x,
            *(timed[x, label][0] for label in SCENES),
            round(timed[x, "ten times"][2]),
            round(1e3 * timed[x, "ten times"][3]),
            against_peer(x),
        ]
        for x in functions
    ]
    print_table("Functions, ms", ["", *SCENES, "MB", "deaf, ms", "peer"], rows)
    names = [f"vocalrs {x}" for x in commands]
    rows = [
        [x, *(timed[x, label][0] for label in SCENES), round(timed[x, "ten times"][1])]
        for x in names
    ]
    print_table("Commands, s", ["", *SCENES, "MB"], rows)

    starts = {
        "import numpy": ("-c", "import numpy"),
        "import vocalrs": ("-c", "import vocalrs"),
        "vocalrs --help": ("-m", "vocalrs", "--help"),
    }
    best = [min(time_python(*own)[0] for _ in range(9)) for own in starts.values()]
    print_table("Starting, ms", list(starts), [[1e3 * seconds for seconds in best]])
