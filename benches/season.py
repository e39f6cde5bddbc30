"""A season's table of a million calls: reading it, its activity and its report."""

import os
import subprocess
import sys
import tempfile
import time
import warnings
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pandas

import vocalrs
from report import print_table
from vocalrs._base.label_checksums import format_label_check

CALLS = 1_000_000
SPECIES = ("PIPPIP", "PIPPYG", "NYCNOC", "MYODAU", "BARBAR")


def write_season(directory: Path, recordings: int) -> Path:
    """As `detect` writes it, for links to one recording at four sites."""
    vocalrs.examples.bat_pass().save(first := directory / ".first.wav")
    survey, rng = vocalrs.survey(first), np.random.default_rng(0)
    times = (
        datetime(2024, 4, 1, 20) + timedelta(days=i // 160, minutes=i // 4 % 40 * 15)
        for i in range(recordings)
    )
    files = [directory / f"site{i % 4}" / f"{x:%Y%m%d_%H%M%S}.wav" for i, x in enumerate(times)]
    for file in files:
        file.parent.mkdir(exist_ok=True)
        os.link(first, file)
    frame = pandas.DataFrame(list(survey)).iloc[np.arange(CALLS) % len(survey)]
    labels = np.repeat(rng.choice(SPECIES, CALLS // 10, p=[0.6, 0.2, 0.1, 0.09, 0.01]), 10)
    onsets = (frame["onset_s"] + rng.uniform(0, 0.001, CALLS)).round(6)
    frame.assign(
        file=np.repeat(list(map(str, files)), CALLS // recordings),
        onset_s=onsets,
        label=labels,
        pass_label=labels,
        label_score=rng.uniform(0.5, 1, CALLS).round(4),
        label_check=pandas.Series(labels)
        .map(lambda x: format_label_check("predicted", x))
        .to_numpy(),
        **{"pass": np.arange(CALLS) % (CALLS // recordings) // 10 + 1},
    ).to_csv(path := directory / "calls.csv", index=False)
    return path


def time_job(job, *arguments) -> float:
    start = time.perf_counter()
    result = job(*arguments)
    taken = time.perf_counter() - start
    del result
    return taken


def run_vocalrs(*arguments) -> None:
    subprocess.run([sys.executable, "-m", "vocalrs", *arguments], check=True, capture_output=True)


def main() -> None:
    rows = []
    for recordings in (1000, 25_000):
        with tempfile.TemporaryDirectory() as name:
            path = write_season(directory := Path(name), recordings)
            jobs = [
                (pandas.read_csv, path),
                (vocalrs.load_calls, path),
                (run_vocalrs, "activity", path, "-o", directory / "nights.csv"),
                (run_vocalrs, "report", path, "-o", directory / "report.html"),
            ]
            rows.append([recordings, *(time_job(*job) for job in jobs)])
    header = ["recordings", "pandas", "load_calls", "vocalrs activity", "vocalrs report"]
    print_table("Seconds for a million calls", header, rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main()
