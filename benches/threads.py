"""How the work scales with threads, on synthetic calls. It needs many cores to show much."""

import os
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import vocalrs
from report import print_table, time_jobs

SONGS = 10
COPIES = 80


def main(directory: Path) -> None:
    songs = [vocalrs.examples.finch_song(seed) for seed in range(SONGS)]
    samples, rate = np.concatenate([audio.samples for audio, _ in songs]), songs[0][0].sample_rate
    starts = np.cumsum([0, *(audio.duration for audio, _ in songs)]).tolist()
    files, calls = [directory / f"{i}.wav" for i in range(COPIES)], []
    for file in files:
        vocalrs.Audio(samples, rate).save(file)
        for start, (_, syllables) in zip(starts, songs, strict=False):
            calls += [vocalrs.Call(file, start + a, start + b, label) for a, b, label in syllables]
    model, long = vocalrs.train(calls[:60]), np.tile(samples, 20)
    jobs = {
        "estimate_many": partial(vocalrs.estimate_many, calls),
        "recommend": partial(vocalrs.recommend, calls),
        "measure": partial(vocalrs.measure, calls[:2400]),
        "classify": partial(model.classify, calls),
        "annotate_many": partial(vocalrs.annotate_many, model, files),
        "survey": partial(vocalrs.survey, files),
        "instantaneous_frequency": partial(vocalrs.instantaneous_frequency, long, rate),
    }
    counts, rows = [n for n in (1, 2, 4, 8, 16) if n <= os.process_cpu_count()], []
    for name, job in jobs.items():
        one, *others = time_jobs(*(partial(job, jobs=n) for n in counts), rounds=3)
        rows.append([name, *(one / seconds for seconds in others)])
    print_table("Speed, against one thread", ["threads", *map(str, counts[1:])], rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
