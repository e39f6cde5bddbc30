"""`estimate_many` beside librosa's cepstra, and how batches scale with threads and size."""

import os
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import librosa
import soundfile

import vocalrs
from report import print_table, time_jobs, time_vocalrs
from support import datasets

GIL_JOB = """
import time, vocalrs
from vocalrs import estimate_many, measure, recommend
calls = vocalrs.load_calls({table!r})
model = vocalrs.train(calls[:200], jobs=1)
def timed():
    end = time.monotonic() + 6
    while time.monotonic() < end:
        {job}(calls, jobs=1)
timed()
"""


def compute_cepstra(calls: list[vocalrs.Call]) -> None:
    rate = soundfile.info(calls[0].file).samplerate
    for call in calls:
        span = {"start": round(call.onset * rate), "stop": round(call.offset * rate)}
        samples, _ = soundfile.read(call.file, dtype="float32", **span)
        librosa.feature.mfcc(y=samples, sr=rate, n_mfcc=13, n_fft=512, hop_length=128, n_mels=26)


def in_python() -> None:
    rows = []
    for name in ("bengalese-bl26", "bengalese-koumura-bird0", "zebrafinch-g402", "fsdd-digits"):
        calls = vocalrs.load_calls(datasets.DATA / name / "labels.csv")
        runs = (partial(vocalrs.estimate_many, calls, jobs=jobs, progress=False) for jobs in (1, 2))
        with warnings.catch_warnings(action="ignore"):
            one, two, peer = time_jobs(*runs, partial(compute_cepstra, calls), rounds=5)
        rows.append([name, len(calls), one, peer, peer / one, two, one / two])
    print_table(
        "Seconds, with reading",
        ["", "calls", "one thread", "librosa", "ratio", "two threads", "ratio"],
        rows,
    )


def under_the_gil() -> None:
    """py-spy samples one thread, and then counts only the samples that hold the GIL."""
    rows, spy = [], Path(sys.executable).with_name("py-spy")
    for job in ("estimate_many", "recommend", "measure", "model.classify"):
        script = GIL_JOB.format(table=str(datasets.DATA / "bengalese-bl26" / "labels.csv"), job=job)
        sample_counts = []
        for flags in (["--gil"], []):
            with tempfile.NamedTemporaryFile("r") as stacks:
                record = [
                    spy,
                    "record",
                    "-r",
                    "500",
                    "-f",
                    "raw",
                    "-o",
                    stacks.name,
                    "--idle",
                    *flags,
                ]
                subprocess.run([*record, "--", sys.executable, "-c", script], capture_output=True)
                sample_counts.append(
                    sum(int(line.split()[-1]) for line in stacks if "timed (" in line)
                )
        rows.append([job, 100 * sample_counts[0] / sample_counts[1]])
    print_table("Time under the GIL", ["", "%"], rows)


def commands() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as directory:
        for verb, output in (
            ("estimate", "out.csv"),
            ("measure", "out.csv"),
            ("recommend", "out.toml"),
        ):
            row: list[object] = [verb]
            for copies in (1, 10):
                vocalrs.save_calls(
                    datasets.load_calls("bengalese-gy6or6") * copies, Path(directory, "calls.csv")
                )
                row += time_vocalrs(
                    verb, Path(directory, "calls.csv"), "-o", Path(directory, output)
                )
            rows.append(row)
    print_table(
        f"Commands on {os.cpu_count()} cores",
        ["", "2,472 calls, s", "MB", "24,720 calls, s", "MB"],
        rows,
    )


if __name__ == "__main__":
    for part in sys.argv[1:] or ("in_python", "under_the_gil", "commands"):
        globals()[part]()
