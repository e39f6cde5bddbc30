"""Contour error on synthetic calls, beside Praat and an STFT peak."""

import numpy as np

from report import print_table
from support import peers, signals
from support.accuracy_metrics import (
    SNRS_DB,
    compute_errors,
    compute_geometric_mean,
    make_stft_tracker,
    make_tracker,
    score_rumble,
)
from support.signals import Scale


def compare_trackers(scale: Scale) -> None:
    by_window = {2**i: compute_errors(make_stft_tracker(scale, 2**i), scale) for i in range(5, 11)}
    best = min(by_window, key=lambda window: compute_geometric_mean(by_window[window])[0])
    results = {
        "vocalrs": compute_errors(make_tracker(scale), scale),
        f"STFT peak, {best} samples": by_window[best],
        "Praat": compute_errors(
            lambda x: peers.track_praat_pitch(x, scale.rate, scale.step, scale.low, scale.high),
            scale,
        ),
    }
    rows = [
        [
            name,
            *(compute_geometric_mean(family)[0] for family in tracker_errors),
            *compute_geometric_mean(tracker_errors),
        ]
        for name, tracker_errors in results.items()
    ]
    peers_best = np.min(
        [compute_geometric_mean(x) for x in (*by_window.values(), results["Praat"])], axis=0
    )
    rows.append(
        ["Ours / best peer", *[""] * 5, *compute_geometric_mean(results["vocalrs"]) / peers_best]
    )
    print_table(f"{scale.name}: mean error in Hz", ["", *signals.FAMILIES, "all", "all, RMS"], rows)


def main() -> None:
    for scale in (signals.BIRD, signals.ELEPHANT, signals.BAT):
        compare_trackers(scale)
    rows = []
    for snr in SNRS_DB:
        percentages = 100 * np.array([score_rumble(seed, snr) for seed in range(100, 140)])
        rows.append([snr, *(f(column) for column in percentages.T for f in (np.mean, np.min))])
    print_table(
        "40 rumbles: % of time on target", ["SNR, dB", "strongest", "worst", "F0", "worst"], rows
    )


if __name__ == "__main__":
    main()
