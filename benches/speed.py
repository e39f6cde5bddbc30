"""Speed of both contours beside their peers, thread scaling, and memory."""

import subprocess
import sys
import warnings
from functools import partial

import numpy as np
import scipy.signal

import vocalrs
from report import print_table, time_jobs
from support import peers, signals
from support.signals import BIRD, Vector

WINDOWS = [2**i for i in range(3, 10)]


def make_song(seconds: float, snr_db: float = 20) -> Vector:
    """One call after another with no gaps, so that no segment can be skipped as silence."""
    laws = [
        signals.make_frequency_law(signals.FAMILIES[i % len(signals.FAMILIES)], 200 + i)
        for i in range(int(2 * seconds + 1))
    ]
    samples = signals.synthesise_tone(np.concatenate(laws)[: round(seconds * BIRD.rate)], BIRD.rate)
    return signals.add_noise(samples, snr_db).astype(np.float32)


def robust(samples: Vector, jobs: int = 1) -> vocalrs.Contour:
    return vocalrs.instantaneous_frequency(samples, BIRD.rate, step=BIRD.step, jobs=jobs)


def thesis(samples: Vector, jobs: int = 1) -> vocalrs.Contour:
    return vocalrs.instantaneous_frequency(
        samples, BIRD.rate, method="thesis", windows=WINDOWS, jobs=jobs
    )


def default_contour() -> None:
    rows = []
    for seconds in (0.1, 0.5, 5, 60):
        samples = make_song(seconds)
        ours, stft, praat = time_jobs(
            partial(robust, samples),
            partial(peers.track_stft_peak, samples, BIRD.rate, BIRD.step, 128),
            partial(peers.track_praat_pitch, samples, BIRD.rate, BIRD.step, BIRD.low, BIRD.high),
            rounds=3 if seconds > 5 else 25,
        )
        rows.append([seconds, 1e3 * ours, 1e3 * stft, 1e3 * praat, min(stft, praat) / ours])
    print_table(
        "Default contour, one core, ms", ["audio, s", "vocalrs", "STFT", "Praat", "ratio"], rows
    )


def tftb_search(samples: Vector) -> None:
    with warnings.catch_warnings(action="ignore"):
        from tftb.processing import PseudoWignerVilleDistribution

        analytic = scipy.signal.hilbert(samples)
        for window in WINDOWS:
            distribution = PseudoWignerVilleDistribution(
                analytic, n_fbins=2 * window, fwindow=np.ones(window - 1)
            )
            distribution.run()[0].argmax(axis=0)


def thesis_search() -> None:
    # Every interval intersects on a steady tone, so no window can be skipped.
    tone = signals.add_noise(signals.synthesise_tone(np.full(BIRD.rate, 4000.0), BIRD.rate), 20)
    rows = []
    for name, samples in (
        ("steady tone", tone.astype(np.float32)),
        ("mixed calls", make_song(2.5)),
    ):
        times = time_jobs(
            partial(thesis, samples),
            partial(peers.run_hfft_search, samples, WINDOWS),
            partial(peers.run_hfft_only, len(samples), WINDOWS),
        )
        ours, search, alone = 1e9 * np.array(times) / len(samples)
        tftb = 1e9 * time_jobs(partial(tftb_search, samples[:2048]), rounds=2)[0] / 2048
        rows.append([name, ours, search, search / ours, alone, alone / ours, tftb / ours])
    header = ["", "vocalrs", "hfft search", "ratio", "hfft alone", "ratio", "ratio to tftb"]
    print_table("Thesis search, windows 8-512, one core, ns a sample", header, rows)


def threads() -> None:
    rows = []
    for method, seconds in ((robust, 300), (thesis, 20)):
        samples = make_song(seconds)
        one, two = time_jobs(partial(method, samples, 1), partial(method, samples, 2))
        rows.append([method.__name__, seconds, 1e3 * one, 1e3 * two, one / two])
    print_table("Threads, ms", ["method", "audio, s", "one", "two", "ratio"], rows)


def memory() -> None:
    script = (
        "import resource, numpy as np, speed; peak = lambda: resource.getrusage(0).ru_maxrss;"
        "samples = np.tile(speed.song(2.5), {repeats}); before = peak();"
        "speed.{method}(samples); print(1024 * (peak() - before) / len(samples))"
    )
    rows = []
    for method, sizes in (("robust", (24, 240)), ("thesis", (4, 40))):
        for repeats in sizes:
            command = [sys.executable, "-c", script.format(method=method, repeats=repeats)]
            used = subprocess.check_output(command, cwd=sys.path[0])
            rows.append([method, 2.5 * repeats, float(used)])
    print_table("Peak memory", ["method", "audio, s", "bytes a sample"], rows)


if __name__ == "__main__":
    for part in sys.argv[1:] or ("memory", "default_contour", "thesis_search", "threads"):
        globals()[part]()
