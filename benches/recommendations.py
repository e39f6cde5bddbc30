"""What `recommend` gives for each labelled set."""

import warnings

import numpy as np

import vocalrs
from report import print_table
from support import datasets
from vocalrs._base.units import format_band, format_time

if __name__ == "__main__":
    rows: list[list[object]] = [["Speech defaults", "", "", "25 ms", "10 ms", 3, "whole"]]
    for name in datasets.LABELLED:
        calls = vocalrs.load_calls(datasets.DATA / name / "labels.csv")
        with warnings.catch_warnings(action="ignore"):
            recommendation = vocalrs.recommend(calls, progress=False)
        times = map(
            format_time,
            (
                np.median([call.duration for call in calls]),
                recommendation.frame_length,
                recommendation.hop,
            ),
        )
        rows.append(
            [
                name,
                f"{recommendation.n_calls:,} of {len(calls):,}",
                *times,
                recommendation.n_states,
                format_band(recommendation.band),
            ]
        )
    print_table(
        "Recommendations", ["", "calls", "median length", "frame", "hop", "states", "band"], rows
    )
