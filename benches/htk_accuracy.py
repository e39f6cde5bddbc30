"""HTK's accuracy with our settings and with speech defaults. Needs HTK's tools on PATH."""

import tempfile
import warnings
from pathlib import Path

import numpy as np

import vocalrs
from report import print_table
from support import datasets
from support.htk_accuracy_metrics import run_project

SPEECH = vocalrs.Settings(0.025, 0.010, 3)
# Whether each set's labels mark every call in whole recordings.
SETS = {
    "bengalese-gy6or6": True,
    "bengalese-koumura-bird0": False,
    "zebrafinch-g402": True,
    "elephant-calltypes": False,
    "orca-calltypes": False,
    "bat-costarica": True,
    "fsdd-digits": False,
}


def measure_accuracy(
    name: str, continuous: bool, settings: vocalrs.Settings | None, seed: int
) -> tuple[float, int]:
    with tempfile.TemporaryDirectory() as directory, warnings.catch_warnings(action="ignore"):
        vocalrs.write_htk(
            directory,
            datasets.DATA / name / "labels.csv",
            settings=settings,
            continuous=continuous,
            seed=seed,
            progress=False,
        )
        return run_project(Path(directory))


if __name__ == "__main__":
    rows = []
    for name, is_fully_labelled in SETS.items():
        for continuous in (False, True)[: 1 + is_fully_labelled]:
            (ours, tested), (speech, _) = (
                np.mean([measure_accuracy(name, continuous, x, seed) for seed in range(4)], axis=0)
                for x in (None, SPEECH)
            )
            rows.append(
                [name, "continuous" if continuous else "isolated", round(tested), ours, speech]
            )
    print_table(
        "HTK's accuracy, %",
        ["", "mode", "test calls", "our settings", "25 ms, 10 ms, 3 states"],
        rows,
    )
