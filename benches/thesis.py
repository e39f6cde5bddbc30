"""The thesis's Table 3.1, and its three threshold sweeps (section 3.4), with plots."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.signal
from matplotlib.figure import Figure

import vocalrs
from report import OUTPUT_DIRECTORY, print_table
from support import datasets, signals
from support.signals import Vector

RATE = 1000
# Each signal's frequency, and the thesis's errors for the Wigner and mean frequencies.
TABLE_3_1 = {
    "Tone, 44 Hz": (np.full(4000, 44.0), 1.881, 7.294),
    "Ramp, 20-200 Hz": (np.linspace(20, 200, 4000), 5.192, 18.165),
    "Staircase, 40-120 Hz": (np.repeat([40.0, 60, 80, 100, 120], 800), 1.995, 29.909),
}
# The fixed frames are those of the thesis's bunting and elephant trials.
SETS = {
    "bengalese-gy6or6": 0.005,
    "zebrafinch-g402": 0.005,
    "elephant-calltypes": 0.3,
    "elephant-forest": 0.3,
}
CALLS_PER_SET = 10


def compute_mean_frequency(samples: Vector) -> tuple[Vector, Vector]:
    """The spectrogram's centroid, with 128-sample frames that overlap by 96."""
    frequency, time, power = scipy.signal.spectrogram(samples, RATE, "boxcar", 128, 96)
    return time, frequency @ power / power.sum(axis=0)


def report_table_3_1() -> None:
    figure = Figure((12, 3.5), layout="constrained")
    rows = []
    for ax, (name, (truth, *published)) in zip(
        figure.subplots(1, 3), TABLE_3_1.items(), strict=True
    ):
        samples = signals.synthesise_tone(truth, RATE)
        tracks = {"mean frequency": compute_mean_frequency(samples)}
        for method in ("thesis", "robust"):
            contour = vocalrs.instantaneous_frequency(samples, RATE, method=method, step=1 / RATE)
            tracks[method] = contour.time[64:-64], contour.frequency[64:-64]
        errors = []
        for label, (time, frequency) in tracks.items():
            errors.append(np.mean((frequency - truth[np.round(time * RATE).astype(int)]) ** 2))
            ax.plot(time, frequency, label=label, linewidth=1)
        ax.set(title=name, xlabel="Time (s)", ylabel="Frequency (Hz)")
        rows.append([name, str(published[0]), *errors[1:], str(published[1]), errors[0]])
    ax.legend()
    figure.savefig(OUTPUT_DIRECTORY / "table-3.1.png")
    header = ["", "Wigner, published", "thesis", "robust", "mean, published", "mean"]
    print_table("Table 3.1: mean squared error, Hz²", header, rows)


def sweep_option(
    contours: Sequence[vocalrs.Contour],
    option: str,
    values: Sequence[float],
    field: str,
    **fixed: Any,
) -> Vector:
    return np.array(
        [
            [getattr(vocalrs.estimate(c, **{option: v}, **fixed), field) for v in values]
            for c in contours
        ]
    )


def report_sweeps() -> None:
    figure = Figure((12, 2.8 * len(SETS)), layout="constrained")
    rows, defaults = [], []
    for axes, (name, frame) in zip(figure.subplots(len(SETS), 3), SETS.items(), strict=True):
        calls = [
            call
            for call in datasets.sample_calls(name, 3 * CALLS_PER_SET, seed=0)
            if call.duration > 2 * frame
        ]
        contours = [vocalrs.instantaneous_frequency(call, method="thesis") for call in calls]
        contours = [contour for contour in contours if contour.spans][:CALLS_PER_SET]
        trials = [
            ("frame_threshold", (0.5, 0.75, 1, 2), "frame_length", {"overlap_fraction": 0.5}),
            ("overlap_threshold", (1, 2, 3, 6), "frame_overlap", {"frame_length": frame}),
            (
                "state_threshold",
                (3, 6, 15, 30),
                "n_states",
                {"frame_length": frame, "hop": frame / 3},
            ),
        ]
        row = [name]
        for ax, (option, values, field, fixed) in zip(axes, trials, strict=True):
            unit, factor = ("", 1) if field == "n_states" else (" (ms)", 1000)
            results = factor * sweep_option(contours, option, values, field, **fixed)
            ax.plot(values, results.T, marker="o", markersize=3, linewidth=0.8)
            ax.set(title=name, xlabel=option, ylabel=field + unit)
            row.append(", ".join(f"{value:.4g}" for value in np.median(results, axis=0)))
        rows.append(row)
        results = [vocalrs.estimate(contour) for contour in contours]
        answers = [
            (1e3 * x.frame_length, 100 * x.frame_overlap / x.frame_length, x.n_states)
            for x in results
        ]
        defaults.append([name, *np.median(answers, axis=0)])
    figure.savefig(OUTPUT_DIRECTORY / "sweeps.png")
    header = [
        "",
        "frame, ms, at 0.5, 0.75, 1, 2",
        "overlap, ms, at 1, 2, 3, 6",
        "states at 3, 6, 15, 30",
    ]
    print_table("Section 3.4: medians", header, rows)
    print_table(
        "At the default thresholds: medians", ["", "frame, ms", "overlap, %", "states"], defaults
    )


if __name__ == "__main__":
    OUTPUT_DIRECTORY.mkdir(exist_ok=True)
    report_table_3_1()
    report_sweeps()
    print(f"\nThe plots are in {OUTPUT_DIRECTORY}")
